#include "core/elements.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "core/convert.h"
#include "core/memory.h"
#include "core/minifloat.h"

namespace ferrule {
namespace {

/// Calls `visit` with a zero of the C++ type in which elements are stored.
template <class Visit>
void visit_storage(DType type, const Visit& visit) {
  expect(is_numeric(type), "expected numbers, got {}", type);
  if (type == DType::f32) return visit(float{});
  if (type == DType::f64) return visit(double{});
  const bool is_signed = is_signed_integer(type);
  switch (size_of(type)) {
    case 1: return is_signed ? visit(int8_t{}) : visit(uint8_t{});
    case 2: return is_signed ? visit(int16_t{}) : visit(uint16_t{});
    case 4: return is_signed ? visit(int32_t{}) : visit(uint32_t{});
    default: return is_signed ? visit(int64_t{}) : visit(uint64_t{});
  }
}

template <Wide T>
std::vector<T> scratch(int64_t count) {
  MemoryBudget::add_scratch(static_cast<double>(count) * sizeof(T));
  return std::vector<T>(count);
}

bool is_minifloat(DType type) { return is_float(type) && bits_of(type) <= 16; }

}  // namespace

template <Wide T>
std::vector<T> widen(const Tensor& tensor) {
  const DType type = tensor.dtype();
  std::vector<T> values = scratch<T>(tensor.size());
  visit_storage(type, [&, data = tensor.data()]<class Stored>(Stored stored) {
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&stored, data + i * sizeof stored, sizeof stored);
      values[i] = convert<T>(stored);
    }
  });
  if (is_minifloat(type)) {
    const Minifloat format = Minifloat::of(type);
    for (T& value : values) value = convert<T>(format.decode(static_cast<uint32_t>(value)));
  } else if (type == DType::boolean) {
    for (T& value : values) value = value != 0;
  } else if (const int spare = 8 - bits_of(type); spare > 0 && is_signed_integer(type)) {
    for (T& value : values) value = static_cast<T>(static_cast<int8_t>(static_cast<int64_t>(value) << spare) >> spare);
  }
  return values;
}

template <Wide T>
std::vector<T> widen(const Tensor& tensor, const Sizes& shape) {
  std::vector<T> values = widen<T>(tensor);
  if (tensor.size() == product(shape)) return values;
  std::vector<T> result = scratch<T>(product(shape));
  T* next = result.data();
  for_each_offset(shape, broadcast_strides(tensor.shape(), shape.size()), [&](int64_t at) { *next++ = values[at]; });
  return result;
}

template <Wide T>
void narrow(const std::vector<T>& values, const Tensor& tensor) {
  const DType type = tensor.dtype();
  expect(std::ssize(values) == tensor.size(), "{} values do not fill the shape {}", values.size(), tensor.shape());
  visit_storage(type, [&]<class Stored>(Stored) {
    const auto store = [&](const auto& encode) {
      std::transform(values.begin(), values.end(), tensor.elements<Stored>().begin(), encode);
    };
    if constexpr (sizeof(Stored) <= 2) {
      if (type == DType::boolean) return store([](T value) { return value != 0; });
      if (is_minifloat(type)) return store([format = Minifloat::of(type)](T value) { return format.encode(value); });
      if (const int bits = bits_of(type); bits < 8) {
        return store([bits](T value) { return convert<uint8_t>(value) & ((1 << bits) - 1); });
      }
    }
    store([](T value) { return convert<Stored>(value); });
  });
}

void copy_elements(const Tensor& from, int64_t from_index, const Tensor& to, int64_t to_index, int64_t count) {
  if (from.dtype() == DType::string) {
    std::copy_n(from.elements<std::string>().begin() + from_index, count,
                to.elements<std::string>().begin() + to_index);
  } else if (is_container(from.dtype())) {
    std::copy_n(from.elements<Tensor>().begin() + from_index, count, to.elements<Tensor>().begin() + to_index);
  } else {
    const auto width = static_cast<int64_t>(size_of(from.dtype()));
    std::copy_n(from.data() + from_index * width, count * width, to.data() + to_index * width);
  }
}

template std::vector<double> widen(const Tensor&);
template std::vector<int64_t> widen(const Tensor&);
template std::vector<uint64_t> widen(const Tensor&);
template std::vector<double> widen(const Tensor&, const Sizes&);
template std::vector<int64_t> widen(const Tensor&, const Sizes&);
template std::vector<uint64_t> widen(const Tensor&, const Sizes&);
template void narrow(const std::vector<double>&, const Tensor&);
template void narrow(const std::vector<int64_t>&, const Tensor&);
template void narrow(const std::vector<uint64_t>&, const Tensor&);

}  // namespace ferrule
