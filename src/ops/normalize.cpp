#include "ops/normalize.h"

#include <cmath>

#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/whole.h"

namespace ferrule {

Type LayerNorm::infer(Builder&, const Values& in) {
  expect_float(in[0]);
  for (const Value vector : {in[1], in[2]}) {
    expect_same_dtype(in[0], vector);
    require_shape(vector, {in[0].dim(-1)}, "the scale and the offset");
  }
  return in[0].type();
}

Value LayerNorm::lower(Builder&, const Values& in) const {
  Value x = promoted(in[0]);
  if (centered) x = x - mean(x, {-1});
  return cast(x / sqrt(mean(x * x, {-1}) + epsilon), in[0].dtype()) * in[1] + in[2];
}

Value layer_norm(Value x, int64_t first_axis, Value scale, Value offset, const LayerNorm& op) {
  const int first = normalize_axis(first_axis, x.rank());
  const Shape tail(x.shape().begin() + first, x.shape().end());
  const auto is_inner = [&](Value factor) { return !factor || factor.rank() <= std::ssize(tail); };
  if (!is_inner(scale) || !is_inner(offset)) {
    Value y = layer_norm(x, first, {}, {}, op);
    if (scale) y = y * scale;
    return offset ? y + offset : y;
  }
  const auto as_vector = [&](Value factor, double absent) {
    return reshape(broadcast_to(factor ? factor : scalar_like(x, absent), tail), {product(tail)});
  };
  const Value rows = flatten(x, first, x.rank());
  return reshape(x.builder().add(op, {rows, as_vector(scale, 1), as_vector(offset, 0)}), x.shape());
}

Value along(Value vector, Value x, int64_t axis) {
  Shape shape(x.rank() - normalize_axis(axis, x.rank()), 1);
  shape[0] = product(vector.shape());
  x.builder().require_equal_or_one(shape[0], x.dim(axis), "a vector does not match its axis");
  return reshape(vector, std::move(shape));
}

Value batch_norm(Value x, int64_t axis, Value scale, Value offset, Value mean, Value variance, double epsilon) {
  const Value wide = promoted(x);
  const auto widened = [&](Value vector) { return along(cast(vector, wide.dtype()), x, axis); };
  const Value factor = widened(scale) / sqrt(widened(variance) + epsilon);
  return cast(wide * factor + (widened(offset) - widened(mean) * factor), x.dtype());
}

Value standardize(Value x, const Sizes& axes, double epsilon) {
  if (!axes.empty() && axes == axes_from(x, axes[0])) return layer_norm(x, axes[0], {}, {}, {epsilon});
  const Value centered = promoted(x) - mean(promoted(x), axes);
  return cast(centered / sqrt(mean(centered * centered, axes) + epsilon), x.dtype());
}

Value GroupNorm::lower(Builder&, const Values& in) const {
  const Value y = group_norm(in[0], axis, groups, in[1], {}, epsilon);
  return y + along(in[2], y, axis);
}

Value group_norm(Value x, int64_t channel_axis, const Dim& groups, Value scale, Value offset, double epsilon) {
  const int axis = normalize_axis(channel_axis, x.rank());
  if (scale && offset) return x.builder().add(GroupNorm{{}, axis, groups, epsilon}, {x, scale, offset});
  expect(axis > 0 && groups.highest() > 0, "cannot normalise axis {} of {} in {} groups", axis, x.type(), groups);
  const Dim width = floor_div(x.dim(axis), groups);
  x.builder().require_equal(width * groups, x.dim(axis), "the groups do not divide the channels");
  const std::span shape = x.shape();
  const Dim before = product(shape.subspan(1, axis - 1));
  const Value grouped = reshape(x, {x.dim(0), before, groups, width * product(shape.subspan(axis + 1))});
  Value y = reshape(standardize(grouped, before == 1 ? Sizes{3} : Sizes{1, 3}, epsilon), x.shape());
  if (scale) y = y * along(scale, x, axis);
  return offset ? y + along(offset, x, axis) : y;
}

Value lp_norm(Value x, const Sizes& axes, double p) {
  if (std::isinf(p)) return reduce(p > 0 ? Reduce::Kind::max : Reduce::Kind::min, abs(x), axes);
  if (p == 0) return sum(cast(~is_equal(x, 0), x.dtype()), axes);
  const Value wide = promoted(x);
  return cast(p == 2 ? sqrt(sum(wide * wide, axes)) : power(sum(power(abs(wide), p), axes), 1 / p), x.dtype());
}

Value local_response_norm(Value x, int64_t axis, int64_t size, double bias, double alpha, double beta) {
  expect(size > 0, "cannot normalise over {} neighbours", size);
  return x.builder().add(ResponseNorm{{}, normalize_axis(axis, x.rank()), size, bias, alpha, beta}, {x});
}

Value ResponseNorm::lower(Builder&, const Values& in) const {
  const Value x = in[0];
  const Value wide = promoted(x);
  const Value lanes = flatten(flatten(wide * wide, axis + 1, x.rank()), 0, axis);
  const Window window = {{size}, {1}, {1}, {(size - 1) / 2}, {size / 2}, true};
  const Value sums = reshape(pool(lanes, {Pool::Kind::sum, window}), x.shape());
  return cast(wide * power(sums * alpha + bias, -beta), x.dtype());
}

}  // namespace ferrule
