#include "ops/axis_lists.h"

#include "ops/rearrange.h"

namespace ferrule {

Value transpose_axes(Value x, const Sizes& axes) {
  Axes permutation;
  for (const int64_t axis : axes) permutation.push_back(normalize_axis(axis, x.rank()));
  return transpose(x, std::move(permutation));
}

Value reverse_axes(Value x, const Sizes& axes) {
  for (const int64_t axis : axes) x = reverse(x, axis);
  return x;
}

Value roll_axes(Value x, const Sizes& axes, const Shape& shifts) {
  expect(shifts.size() == axes.size(), "the shifts {} do not suit the axes {}", shifts, axes);
  for (size_t i = 0; i < axes.size(); ++i) x = roll(x, axes[i], shifts[i]);
  return x;
}

}  // namespace ferrule
