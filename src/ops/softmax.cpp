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
  const Value total = sum(exp(shifted), {axis});
  return cast(logarithm ? shifted - log(total) : exp(shifted) / total, in[0].dtype());
}

Value softmax(Value x, int64_t axis) { return x.builder().add(Softmax{normalize_axis(axis, x.rank())}, {x}); }
Value log_softmax(Value x, int64_t axis) { return x.builder().add(Softmax{normalize_axis(axis, x.rank()), true}, {x}); }

}  // namespace ferrule
