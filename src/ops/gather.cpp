#include "ops/gather.h"

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/movement.h"

namespace ferrule {

Type Gather::infer(Builder&, const Values& in) const {
  expect(is_integer(in[1].dtype()), "indices must be integers, got {}", in[1].type());
  Shape shape = in[0].shape();
  shape.insert(shape.erase(shape.begin() + axis), in[1].shape().begin(), in[1].shape().end());
  return in[0].type().with(std::move(shape));
}

void Gather::eval(Eval& e) const {
  const std::span shape = e.input(0).shape();
  const Tensor& out = e.output();
  Sizes indices = widen<int64_t>(e.input(1));
  for (int64_t& index : indices) index = checked_index(index, shape[axis]);
  const int64_t inner = product(shape.subspan(axis + 1));
  for (int64_t outer = 0, done = 0; done < out.size(); ++outer) {
    for (const int64_t index : indices) {
      copy_elements(e.input(0), (outer * shape[axis] + index) * inner, out, done, inner);
      done += inner;
    }
  }
}

Value Gather::simplify(Builder& b, const Values& in, const Type& out) const {
  return move_known_elements(b, *this, in, 1, out);
}

Value gather(Value x, Value indices, int64_t axis) {
  return x.builder().add(Gather{normalize_axis(axis, x.rank())}, {x, indices});
}

}  // namespace ferrule
