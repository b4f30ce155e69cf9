#include "ops/softmax.h"

#include "ops/activation.h"
#include "ops/reduce.h"

namespace ferrule {

Type Softmax::infer(Builder&, const Values& in) {
  expect_float(in[0]);
  return in[0].type();
}

Value Softmax::lower(Builder&, const Values& in) const {
  const Value x = promoted(in[0]);
  const Value shifted = x - reduce(Reduce::Kind::max, x, {axis});  // Keeps exp() from overflowing.
  const Value terms = exp(shifted);
  if (!logarithm) return cast(terms / sum(terms, {axis}), in[0].dtype());
  // The largest term is 1, and a sum that held it would lose the small terms that make up a confident class's result.
  const Value is_largest = cast(is_equal(shifted, 0), x.dtype());
  const Value others = sum(terms - is_largest, {axis}) + (sum(is_largest, {axis}) - 1);
  return cast(shifted - unary(Unary::Kind::log1p, others), in[0].dtype());
}

Value softmax(Value x, int64_t axis) { return x.builder().add(Softmax{normalize_axis(axis, x.rank())}, {x}); }
Value log_softmax(Value x, int64_t axis) { return x.builder().add(Softmax{normalize_axis(axis, x.rank()), true}, {x}); }

Value log_sum_exp(Value x, const Sizes& axes) {
  const Value real = as_float(x, DType::f64);
  const Value most = reduce(Reduce::Kind::max, real, axes);
  const Value shift = where(unary(Unary::Kind::is_inf, most), 0, most);  // Keeps exp() from overflowing.
  return cast(log(sum(exp(real - shift), axes)) + shift, x.dtype());
}

}  // namespace ferrule
