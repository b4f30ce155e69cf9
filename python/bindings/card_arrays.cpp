#include "card_arrays.h"

#include <nanobind/ndarray.h>

#include "core/dtype.h"

namespace ferrule::python {
namespace {

using namespace nb::literals;

constexpr int kCuda = nb::device::cuda::value;
constexpr int kLegacyStream = 1;

struct CardArray {
  Tensor tensor;
};

std::optional<nb::dlpack::dtype> dlpack_type(DType dtype) {
  using enum nb::dlpack::dtype_code;
  if (!is_numeric(dtype) || (dtype != DType::boolean && bits_of(dtype) < (is_float(dtype) ? 16 : 8))) return {};
  const auto whole = is_signed_integer(dtype) ? Int : is_integer(dtype) ? UInt : Bool;
  const auto code = dtype == DType::bf16 ? Bfloat : is_float(dtype) ? Float : whole;
  return nb::dlpack::dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_of(nb::dlpack::dtype type) {
  for (auto dtype = DType::f32; is_numeric(dtype); dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    if (dlpack_type(dtype) == type) return dtype;
  }
  fail("an array of DLPack's type {}, of {} bits, cannot be used", type.code, type.bits);
}

/// The elements are complete, so any stream may read them at once.
nb::object to_capsule(const CardArray& array, const nb::kwargs& options) {
  if (options.contains("copy") && options["copy"].is(nb::bool_(true)))
    throw nb::buffer_error("copy=True is not offered");
  const Tensor& tensor = array.tensor;
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return nb::cast(
      nb::ndarray<>(tensor.data(), shape.size(), shape.data(), owner, nullptr, *dlpack_type(tensor.dtype()), kCuda, 0),
      nb::rv_policy::reference);
}

}  // namespace

bool is_on_card(nb::handle value) {
  return nb::hasattr(value, "__dlpack_device__") &&
         nb::int_(value.attr("__dlpack_device__")()[0]).equal(nb::int_(kCuda));
}

Tensor to_card_tensor(nb::handle value, std::vector<nb::object>& keep) {
  nb::ndarray<nb::ro> array;
  expect(nb::try_cast(value.attr("__dlpack__")("stream"_a = kLegacyStream), array), "__dlpack__ gave no DLPack array");
  expect(array.device_id() == 0, "the array is on GPU {}, and the model on GPU 0", array.device_id());
  const Sizes shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const Sizes strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size() && array.size() > 0; ++axis) {
    expect(shape[axis] == 1 || array.stride(axis) == strides[axis], "an array on the GPU must be C-contiguous");
  }
  keep.push_back(nb::capsule(new auto(array), [](void* held) noexcept { delete static_cast<decltype(array)*>(held); }));
  return Tensor::borrow(dtype_of(array.dtype()), shape, array.data());
}

nb::object to_card_array(Tensor tensor, cuda::Backend& backend) {
  if (!dlpack_type(tensor.dtype())) return to_python(backend.to_host(tensor));
  return nb::cast(CardArray{std::move(tensor)});
}

void bind_card_array(nb::module_& module) {
  const auto shape = [](const CardArray& array) {
    nb::list sizes;
    for (const int64_t size : array.tensor.shape()) sizes.append(size);
    return nb::tuple(sizes);
  };
  nb::class_<CardArray>(module, "CardArray", "An output that lies on the GPU, for any library's `from_dlpack`.")
      .def_prop_ro("shape", shape)
      .def_prop_ro("dtype", [](const CardArray& array) { return to_python(array.tensor.dtype()); })
      .def("__dlpack__", to_capsule)
      .def("__dlpack_device__", [](const CardArray&) { return nb::make_tuple(kCuda, 0); });
}

}  // namespace ferrule::python
