#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <cstring>

#include "core/dtype.h"
#include "core/sizes.h"

namespace ferrule::python {
namespace {

// A smaller output is copied into NumPy's own memory, which is quicker than giving the array an owner.
constexpr size_t kLargestCopied = 1024;
constexpr int kDense = NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED;

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }
Sizes shape_of(PyArrayObject* array) { return {PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array)}; }

bool is_in_numpy(DType dtype) {
  return dtype <= DType::f16 || (!is_float(dtype) && bits_of(dtype) >= 8) || dtype == DType::boolean;
}

/// A new reference to the descriptor, as NumPy's functions want it.
PyArray_Descr* descriptor(DType dtype) {
  static std::array<nb::handle, static_cast<size_t>(DType::string) + 1> known;
  nb::handle& entry = known.at(static_cast<size_t>(dtype));
  if (!entry) {
    if (!is_in_numpy(dtype)) nb::module_::import_("ml_dtypes");
    const std::string_view name = dtype == DType::string ? "object" : name_of(dtype);
    entry = nb::module_::import_("numpy").attr("dtype")(to_python(name)).release();
  }
  return reinterpret_cast<PyArray_Descr*>(entry.inc_ref().ptr());
}

DType dtype_of(PyArrayObject* array) {
  using enum DType;
  constexpr std::array kBuiltIn = {boolean, i8, u8, i16, u16, i32, u32, i64, u64, i64, u64, f32, f64};
  static_assert(NPY_DOUBLE == kBuiltIn.size() - 1 && sizeof(long) == sizeof(int64_t));
  const int number = PyArray_TYPE(array);
  if (number >= 0 && number <= NPY_DOUBLE) return kBuiltIn[number];
  if (number == NPY_HALF) return f16;
  const char kind = PyArray_DESCR(array)->kind;
  if (kind == 'O' || kind == 'U' || kind == 'S' || kind == 'T') return string;
  const std::string name = to_text(nb::handle(reinterpret_cast<PyObject*>(PyArray_DESCR(array))).attr("name"));
  const std::optional<DType> dtype = dtype_named(name);
  expect(dtype && is_numeric(*dtype), "an array of {} cannot be used", name);
  return *dtype;
}

nb::object convert(nb::handle value, PyArray_Descr* wanted) {
  return checked(PyArray_FromAny(value.ptr(), wanted, 0, 0, kDense, nullptr));
}

Tensor to_strings(nb::handle value) {
  const nb::object objects = convert(value, descriptor(DType::string));
  Tensor tensor(DType::string, shape_of(as_array(objects)));
  auto* const* items = static_cast<PyObject**>(PyArray_DATA(as_array(objects)));
  for (std::string& text : tensor.elements<std::string>()) text = to_text(*items++);
  return tensor;
}

/// An array of what is none. Python's own numbers take the expected type, unless that would drop a fraction.
nb::object to_array(nb::handle value, std::optional<DType> expected) {
  nb::object array = convert(value, nullptr);
  const bool is_untyped = PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()) || PyLong_Check(value.ptr()) ||
                          PyFloat_CheckExact(value.ptr());
  if (!is_untyped || !expected || !is_numeric(*expected)) return array;
  const DType found = dtype_of(as_array(array));
  const bool keeps_values = is_float(*expected) || (is_integer(*expected) && !is_float(found));
  if (PyArray_SIZE(as_array(array)) > 0 && !(is_numeric(found) && keeps_values)) return array;
  return convert(value, descriptor(*expected));
}

Tensor to_container(nb::handle value, const TensorInfo& expected, std::vector<nb::object>& keep) {
  nb::list items;
  if (expected.dtype == DType::sequence) {
    items = nb::list(value);
  } else if (!value.is_none()) {
    items.append(value);
  }
  Tensor container(*expected.dtype, {static_cast<int64_t>(items.size())});
  for (size_t i = 0; i < items.size(); ++i) {
    const TensorInfo guess = {.dtype = nb::isinstance<nb::list>(items[i]) && expected.dtype == DType::optional
                                           ? std::optional(DType::sequence)
                                           : std::nullopt};
    container.elements<Tensor>()[i] = to_tensor(items[i], expected.item ? *expected.item : guess, keep);
  }
  return container;
}

nb::object new_array(const Tensor& tensor, void* data) {
  return checked(PyArray_NewFromDescr(&PyArray_Type, descriptor(tensor.dtype()), tensor.rank(), tensor.shape().data(),
                                      nullptr, data, data != nullptr ? NPY_ARRAY_CARRAY : 0, nullptr));
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

nb::str to_python(std::string_view text) {
  return nb::borrow<nb::str>(checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape")));
}

std::string to_text(nb::handle text) {
  if (PyUnicode_Check(text.ptr())) {
    return to_text(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  }
  expect(PyBytes_Check(text.ptr()), "expected text, got {}", Py_TYPE(text.ptr())->tp_name);
  return {PyBytes_AS_STRING(text.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(text.ptr()))};
}

nb::object to_python(DType dtype) {
  if (is_container(dtype)) return to_python(name_of(dtype));
  return nb::steal(reinterpret_cast<PyObject*>(descriptor(dtype)));
}

nb::object to_python(Tensor tensor) {
  if (is_container(tensor.dtype())) {
    nb::list items;
    for (const Tensor& item : tensor.elements<Tensor>()) items.append(item ? to_python(item) : nb::none());
    if (tensor.dtype() == DType::sequence) return items;
    return tensor.size() > 0 ? nb::object(items[0]) : nb::none();
  }
  if (tensor.dtype() == DType::string) {
    nb::object array = new_array(tensor, nullptr);
    auto** items = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
    for (const std::string& text : tensor.elements<std::string>()) {
      Py_XDECREF(std::exchange(*items++, to_python(text).release().ptr()));
    }
    return array;
  }
  if (const size_t bytes = tensor.bytes(); bytes <= kLargestCopied) {
    nb::object array = new_array(tensor, nullptr);
    if (bytes > 0) std::memcpy(PyArray_DATA(as_array(array)), tensor.data(), bytes);
    return array;
  }
  nb::object array = new_array(tensor, tensor.data());
  nb::capsule owner(new Tensor(std::move(tensor)), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  PyArray_SetBaseObject(as_array(array), owner.release().ptr());
  return array;
}

Tensor to_tensor(nb::handle value, const TensorInfo& expected, std::vector<nb::object>& keep) {
  const bool is_list = PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
  if (expected.dtype == DType::optional || (expected.dtype == DType::sequence && is_list)) {
    return to_container(value, expected, keep);
  }
  if (value.is_none()) return {};
  const bool is_array = PyArray_Check(value.ptr());
  if (!is_array && expected.dtype == DType::string) return to_strings(value);
  nb::object array = is_array ? nb::borrow(value) : to_array(value, expected.dtype);
  const DType dtype = dtype_of(as_array(array));
  if (dtype == DType::string) {
    expect(expected.dtype.value_or(dtype) == dtype, "expected {}, got text or other Python objects", *expected.dtype);
    return to_strings(array);
  }
  if (!PyArray_ISCARRAY_RO(as_array(array))) array = convert(array, descriptor(dtype));
  PyArrayObject* dense = as_array(keep.emplace_back(std::move(array)));
  return Tensor::borrow(dtype, shape_of(dense), PyArray_DATA(dense));
}

Tensor to_buffer(nb::handle value) {
  expect(PyArray_Check(value.ptr()), "expected an array, got {}", Py_TYPE(value.ptr())->tp_name);
  PyArrayObject* array = as_array(value);
  const DType dtype = dtype_of(array);
  expect(is_numeric(dtype) && PyArray_ISCARRAY(array),
         "expected an array of numbers that is writable, C-contiguous, aligned and in native byte order");
  return Tensor::borrow(dtype, shape_of(array), PyArray_DATA(array));
}

}  // namespace ferrule::python
