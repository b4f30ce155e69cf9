#include "ops/nonzero.h"

#include <algorithm>

#include "ir/eval.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"

namespace ferrule {

Type NonZero::infer(Builder&, const Values& in) const {
  expect(in[0].dtype() == DType::boolean && in[0].rank() == 1, "expected a boolean vector, got {}", in[0].type());
  return {DType::i64, {count}};
}

void NonZero::eval(Eval& e) const {
  const std::span flags = e.input(0).elements<const uint8_t>();
  e.define(count, std::ssize(flags) - std::ranges::count(flags, 0));
  const std::span found = e.output().elements<int64_t>();
  // Each position is written, and stays if it is true, since a branch would often be mispredicted.
  for (size_t i = 0, next = 0; i < flags.size() && next < found.size(); next += flags[i++] != 0 ? 1 : 0) {
    found[next] = static_cast<int64_t>(i);
  }
}

Value nonzero_offsets(Value x) {
  Builder& b = x.builder();
  if (x.dtype() == DType::string) x = ~is_equal(x, zero_like(x));
  return b.add(NonZero{Dim::symbol()}, {flatten(cast(x, DType::boolean), 0, x.rank())});
}

Value nonzero(Value x) {
  Builder& b = x.builder();
  const Value offsets = unsqueeze(nonzero_offsets(x), {1});
  if (x.rank() == 1) return offsets;
  return binary(Binary::Kind::rem, offsets / b.sizes(dense_strides(x.shape())), b.sizes(x.shape()));
}

Value compress(Value x, Value condition, int64_t axis) {
  expect(condition.rank() == 1, "the condition must be a vector, got {}", condition.type());
  return gather(x, nonzero_offsets(condition), axis);
}

}  // namespace ferrule
