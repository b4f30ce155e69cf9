#include "plan/layout.h"

#include <algorithm>
#include <cstdlib>

namespace ferrule::plan {

Layout Layout::coalesced() const {
  Layout merged{offset, {}, {}};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    if (!merged.sizes.empty() && merged.strides.back() == strides[axis] * sizes[axis]) {
      merged.sizes.back() *= sizes[axis];
      merged.strides.back() = strides[axis];
    } else {
      merged.sizes.push_back(sizes[axis]);
      merged.strides.push_back(strides[axis]);
    }
  }
  return merged;
}

bool are_dense(const Sizes& sizes, const Sizes& strides) {
  int64_t expected = 1;
  for (size_t axis = sizes.size(); axis-- > 0; expected *= sizes[axis]) {
    if (sizes[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

std::optional<Layout> compose(const Layout& base, const Layout& selection) {
  if (base.is_dense()) return Layout{base.offset + selection.offset, selection.sizes, selection.strides};

  // The selection's offsets are numbers whose digits are indices into the base. Each axis of the selection must count
  // in one digit, and all together must never carry into another.
  const Layout digits = base.coalesced();
  const Sizes weights = dense_strides(digits.sizes);
  Layout result{base.offset, {}, {}};
  Sizes lowest(weights.size());
  for (size_t d = 0; d < weights.size(); ++d) {
    lowest[d] = selection.offset / weights[d] % digits.sizes[d];
    result.offset += lowest[d] * digits.strides[d];
  }
  Sizes highest = lowest;
  const Layout picked = selection.coalesced();
  for (size_t axis = picked.sizes.size(); axis-- > 0;) {
    for (int64_t size = picked.sizes[axis], stride = picked.strides[axis]; size > 1;) {
      size_t d = 0;
      while (d + 1 < weights.size() && weights[d] > std::abs(stride)) ++d;
      if (stride % weights[d] != 0) return std::nullopt;
      const int64_t step = stride / weights[d];
      const bool wraps = std::abs(step) * (size - 1) >= digits.sizes[d];
      const int64_t count = wraps ? digits.sizes[d] / std::abs(step) : size;
      if (wraps && (count < 2 || digits.sizes[d] % step != 0 || size % count != 0)) return std::nullopt;
      (step > 0 ? highest : lowest)[d] += step * (count - 1);
      if (lowest[d] < 0 || highest[d] >= digits.sizes[d]) return std::nullopt;
      result.sizes.insert(result.sizes.begin(), count);
      result.strides.insert(result.strides.begin(), step * digits.strides[d]);
      size /= count;
      stride *= count;
    }
  }
  return result;
}

std::optional<Sizes> strides_for(const Layout& layout, const Sizes& shape) {
  if (layout.is_dense()) return dense_strides(shape);
  Layout rest = layout.coalesced();
  Sizes strides(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) {
      strides[axis] = axis + 1 < shape.size() ? strides[axis + 1] * shape[axis + 1] : 1;
      continue;
    }
    if (rest.sizes.back() % shape[axis] != 0) return std::nullopt;
    strides[axis] = rest.strides.back();
    rest.strides.back() *= shape[axis];
    if ((rest.sizes.back() /= shape[axis]) == 1) {
      rest.sizes.pop_back();
      rest.strides.pop_back();
    }
  }
  return strides;
}

std::optional<Layout> destination_of(const Layout& from, const Layout& to, int64_t count) {
  if (from.offset != 0 || product(from.sizes) != count) return std::nullopt;
  Axes order = axis_range(0, static_cast<int>(from.sizes.size()));
  std::ranges::sort(order, std::greater(), [&](int axis) { return from.strides[axis]; });
  if (!Layout{0, permute(from.sizes, order), permute(from.strides, order)}.is_dense()) return std::nullopt;
  return Layout{to.offset, permute(to.sizes, order), permute(to.strides, order)};
}

}  // namespace ferrule::plan
