#include "ops/border.h"

#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/range.h"

namespace ferrule {

Type Extend::infer(Builder& b, const Values& in) const {
  Type type = in[0].type();
  for (int axis = 0; axis < type.rank(); ++axis) {
    const Dim added = before[axis] + after[axis];
    b.require_at_least(type.shape[axis], min(added, 1), "an empty axis has no elements to pad with");
    type.shape[axis] = type.shape[axis] + added;
  }
  return type;
}

Value Extend::lower(Builder& b, const Values& in) const {
  Value x = in[0];
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const Dim size = x.dim(axis);
    const auto margin = [&](const Dim& start, const Dim& count) {
      return gather(x, fold_positions(b.add(Iota{count}, {b.size(start), b.size(1)}), size, border), axis);
    };
    Values parts = {x};
    if (before[axis] != 0) parts.insert(parts.begin(), margin(-before[axis], before[axis]));
    if (after[axis] != 0) parts.push_back(margin(size, after[axis]));
    x = concat(parts, axis);
  }
  return x;
}

Value extend(Value x, const Shape& before, const Shape& after, Border border) {
  expect(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(), "the padding {}, {} does not suit {}", before,
         after, x.type());
  Extend op{border, {}, {}};
  for (int axis = 0; axis < x.rank(); ++axis) {
    op.before.push_back(max(before[axis], 0));
    op.after.push_back(max(after[axis], 0));
    const Dim start = op.before[axis] - before[axis];
    x = narrow(x, axis, start, x.dim(axis) - start - (op.after[axis] - after[axis]));
  }
  return x.builder().add(op, {x});
}

Value fold_positions(Value positions, const Dim& size, Border border) {
  Builder& b = positions.builder();
  if (border == Border::edge) return minimum(maximum(positions, 0), b.size(size - 1));
  const Dim period = max(border == Border::wrap ? size : border == Border::symmetric ? 2 * size : 2 * size - 2, 1);
  const Value phase = binary(Binary::Kind::mod, positions, b.size(period));
  if (border == Border::wrap) return phase;
  return minimum(phase, b.size(border == Border::symmetric ? period - 1 : period) - phase);
}

}  // namespace ferrule
