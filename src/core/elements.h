#pragma once

#include <concepts>
#include <vector>

#include "core/dtype.h"
#include "core/sizes.h"

// Access to the elements of a tensor of any type. Reference code widens its inputs to one of three C++ types, computes
// in that, and narrows the result once; so it is written once for all element types.
namespace ferrule {

template <class T>
concept Wide = std::same_as<T, double> || std::same_as<T, int64_t> || std::same_as<T, uint64_t>;

/// Calls `visit` with a zero of the wide type that holds every value of a numeric type.
template <class Visit>
decltype(auto) visit_wide(DType type, const Visit& visit) {
  if (is_float(type)) return visit(double{});
  if (type == DType::u64) return visit(uint64_t{});
  return visit(int64_t{});
}

/// The same for code that only adds and multiplies: integers of either sign wrap alike in `uint64_t`.
template <class Visit>
decltype(auto) visit_wrapping(DType type, const Visit& visit) {
  return is_float(type) ? visit(double{}) : visit(uint64_t{});
}

/// The elements of a numeric tensor, which need not be aligned.
template <Wide T>
std::vector<T> widen(const Tensor& tensor);

/// The elements of a numeric tensor, broadcast to `shape`.
template <Wide T>
std::vector<T> widen(const Tensor& tensor, const Sizes& shape);

/// Stores one value for each element. Floats round to nearest, and toward zero on the way to integers, which wrap.
template <Wide T>
void narrow(const std::vector<T>& values, const Tensor& tensor);

/// A new tensor that holds the values.
template <Wide T>
Tensor make_tensor(DType dtype, Sizes shape, const std::vector<T>& values) {
  Tensor tensor(dtype, std::move(shape));
  narrow(values, tensor);
  return tensor;
}

/// Copies `count` adjacent elements between tensors of one type, strings and tensors included.
void copy_elements(const Tensor& from, int64_t from_index, const Tensor& to, int64_t to_index, int64_t count = 1);

}  // namespace ferrule
