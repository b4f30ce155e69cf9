#include "ops/bitcast.h"

#include <algorithm>

#include "ir/eval.h"
#include "ops/elementwise.h"

namespace ferrule {

Type Bitcast::infer(Builder& b, const Values& in) const {
  const DType from = in[0].dtype();
  const bool fits = bits_of(from) == bits_of(to) || std::min(bits_of(from), bits_of(to)) >= 8;
  expect(is_numeric(from) && is_numeric(to) && fits, "cannot read the bits of {} as {}", in[0].type(), to);
  Shape shape = in[0].shape();
  if (bits_of(from) > bits_of(to)) shape.emplace_back(bits_of(from) / bits_of(to));
  if (bits_of(from) < bits_of(to)) {
    b.require_equal(in[0].dim(-1), bits_of(to) / bits_of(from), "the last axis does not fill one wider element");
    shape.pop_back();
  }
  return {to, std::move(shape)};
}

void Bitcast::eval(Eval& e) { std::copy_n(e.input(0).data(), e.input(0).bytes(), e.output().data()); }

Value bitcast(Value x, DType to) {
  // A boolean is a byte that must hold 0 or 1.
  if (x.dtype() == DType::boolean) x = cast(x, DType::u8);
  const DType stored = to == DType::boolean ? DType::u8 : to;
  return cast(x.dtype() == stored ? x : x.builder().add(Bitcast{stored}, {x}), to);
}

}  // namespace ferrule
