#pragma once

#include <span>

#include "core/check.h"
#include "ferrule/tensor.h"

namespace ferrule {

using Axes = std::vector<int>;

/// The most axes that a value may have.
constexpr int kMaxRank = 32;

/// The number of elements. Fails on a negative size or an overflow.
int64_t product(std::span<const int64_t> sizes);

/// Division that rounds down or up, for either sign.
constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return -floor_div(-a, b); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// The strides of a row-major array, in elements.
template <class Size>
std::vector<Size> dense_strides(const std::vector<Size>& sizes) {
  std::vector<Size> strides(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * sizes[axis - 1];
  return strides;
}

/// The strides that read a row-major array as if it were broadcast to a higher rank.
Sizes broadcast_strides(const Sizes& sizes, size_t rank);

/// Turns an axis that may count from the end into one that counts from the start, or fails.
int normalize_axis(int64_t axis, int rank);

/// The axes from `begin` up to, not including, `end`.
Axes axis_range(int begin, int end);

Axes inverse(const Axes& permutation);

/// Item i of the result is item `permutation[i]` of the list.
template <class T>
std::vector<T> permute(const std::vector<T>& list, const Axes& permutation) {
  std::vector<T> result;
  result.reserve(permutation.size());
  for (const int axis : permutation) result.push_back(list[axis]);
  return result;
}

/// Steps a row-major index. Returns false when it has wrapped round to zero.
inline bool next_index(std::span<int64_t> index, std::span<const int64_t> sizes) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < sizes[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// Calls `visit(offset)` for each index of `sizes` in row-major order, where the offset is index · strides.
template <class Visit>
void for_each_offset(const Sizes& sizes, const Sizes& strides, const Visit& visit) {
  if (product(sizes) == 0) return;
  const int64_t count = sizes.empty() ? 1 : sizes.back();
  const int64_t step = sizes.empty() ? 0 : strides.back();
  Sizes index(sizes.empty() ? 0 : sizes.size() - 1);
  do {
    int64_t offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
    for (int64_t i = 0; i < count; ++i) visit(offset + i * step);
  } while (next_index(index, sizes));
}

/// The offsets that `for_each_offset` visits.
Sizes offsets(const Sizes& sizes, const Sizes& strides);

}  // namespace ferrule
