#include "core/sizes.h"

#include <algorithm>
#include <numeric>

#include "core/memory.h"

namespace ferrule {

int64_t product(std::span<const int64_t> sizes) {
  // The other sizes of an empty array are checked too, since its strides are made from them.
  int64_t total = 1;
  bool empty = false;
  for (const int64_t size : sizes) {
    expect(size >= 0, "a size is negative: {}", size);
    empty |= size == 0;
    total = checked_mul(total, std::max<int64_t>(size, 1));
  }
  return empty ? 0 : total;
}

Sizes broadcast_strides(const Sizes& sizes, size_t rank) {
  Sizes strides = dense_strides(sizes);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - sizes.size(), 0);
  return strides;
}

int normalize_axis(int64_t axis, int rank) {
  expect(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes axis_range(int begin, int end) {
  Axes axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Axes inverse(const Axes& permutation) {
  Axes result(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) result[permutation[i]] = static_cast<int>(i);
  return result;
}

Sizes offsets(const Sizes& sizes, const Sizes& strides) {
  MemoryBudget::add_scratch(static_cast<double>(product(sizes)) * sizeof(int64_t));
  Sizes result;
  result.reserve(product(sizes));
  for_each_offset(sizes, strides, [&](int64_t offset) { result.push_back(offset); });
  return result;
}

}  // namespace ferrule
