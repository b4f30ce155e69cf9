#include "ops/normalize.h"

#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace ferrule {

Type LayerNorm::infer(Builder& b, const Values& in) {
  expect_float(in[0]);
  for (const Value vector : {in[1], in[2]}) {
    expect_same_dtype(in[0], vector);
    expect(vector.rank() == 1, "expected a vector, got {}", vector.type());
    b.require_equal(vector.dim(0), in[0].dim(-1), "the scale or offset does not match the normalised axis");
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

}  // namespace ferrule
