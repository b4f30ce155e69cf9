#include "ops/elementwise.h"

#include <cmath>

#include "core/elements.h"
#include "ir/eval.h"

namespace ferrule {

Shape broadcast_shapes(Builder& b, const Shape& first, const Shape& second) {
  if (first.size() < second.size()) return broadcast_shapes(b, second, first);
  Shape result = first;
  const size_t lead = first.size() - second.size();
  for (size_t axis = 0; axis < second.size(); ++axis) {
    const Dim& x = first[lead + axis];
    const Dim& y = second[axis];
    result[lead + axis] = broadcast(x, y);
    if (x == y || x == 1 || y == 1) continue;
    const std::string complaint = fmt::format("the shapes {} and {} do not broadcast", first, second);
    for (const Dim& size : {x, y}) b.require_equal_or_one(size, result[lead + axis], complaint);
  }
  return result;
}

void expect_float(Value x) { expect(is_float(x.dtype()), "expected floating-point numbers, got {}", x.type()); }

void expect_same_dtype(Value x, Value y) {
  expect(x.dtype() == y.dtype(), "element types differ: {} and {}", x.type(), y.type());
}

void require_shape(Value x, const Shape& shape, std::string_view what) {
  if (x.shape() == shape) return;
  const std::string complaint = fmt::format("{} should have the shape {}, not {}", what, shape, x.shape());
  expect(x.shape().size() == shape.size(), "{}", complaint);
  for (int axis = 0; axis < x.rank(); ++axis) x.builder().require_equal(x.dim(axis), shape[axis], complaint);
}

std::vector<Shape> known_operands(const Values& in, const Type& out) {
  if (!is_signed_integer(out.dtype) && out.dtype != DType::boolean) return {};
  if (!is_constant(out.shape) || product(out.shape).value() > kMostSizeValues) return {};
  std::vector<Shape> operands;
  for (const Value input : in) {
    const std::optional<Shape> elements = known_elements(input);
    if (!elements) return {};
    Shape& operand = operands.emplace_back();
    for_each_offset(to_sizes(out.shape), broadcast_strides(to_sizes(input.shape()), out.shape.size()),
                    [&](int64_t at) { operand.push_back((*elements)[at]); });
  }
  return operands;
}

Type Select::infer(Builder& b, const Values& in) {
  expect(in[0].dtype() == DType::boolean, "the condition must be boolean, got {}", in[0].type());
  expect_same_dtype(in[1], in[2]);
  return in[1].type().with(broadcast_shapes(b, in[0].shape(), broadcast_shapes(b, in[1].shape(), in[2].shape())));
}

void Select::eval(Eval& e) {
  const Tensor& out = e.output();
  const Sizes condition = widen<int64_t>(e.input(0), out.shape());
  for (const int side : {1, 2}) {
    int64_t i = 0;
    for_each_offset(out.shape(), broadcast_strides(e.input(side).shape(), out.rank()), [&](int64_t at) {
      if (condition[i] == 2 - side) copy_elements(e.input(side), at, out, i);
      ++i;
    });
  }
}

Value Select::simplify(Builder& b, const Values& in, const Type& out) {
  if (const auto condition = scalar_of(in[0])) {
    if (const Value chosen = in[*condition != 0 ? 1 : 2]; chosen.type() == out) return chosen;
  }
  std::vector<Shape> known = known_operands(in, out);
  if (known.empty()) return {};
  for (size_t i = 0; i < known[0].size(); ++i) known[0][i] = select(known[0][i], known[1][i], known[2][i]);
  return b.sizes(known[0], to_sizes(out.shape), out.dtype);
}

Type Cast::infer(Builder&, const Values& in) const {
  expect(to == in[0].dtype() || (is_numeric(to) && is_numeric(in[0].dtype())), "cannot cast {} to {}", in[0].type(),
         to);
  return to == in[0].dtype() ? in[0].type() : in[0].type().with(to);
}

void Cast::eval(Eval& e) {
  visit_wide(e.input(0).dtype(), [&]<class T>(T) { narrow(widen<T>(e.input(0)), e.output()); });
}

Value Cast::simplify(Builder& b, const Values& in, const Type& out) const {
  if (in[0].dtype() == to) return in[0];
  std::vector<Shape> known = known_operands(in, out);
  if (known.empty()) return {};
  for (Dim& element : known[0]) {
    if (to == DType::boolean) {
      element = 1 - equal(element, 0);
    } else if (to != DType::i64) {
      // A narrower type would wrap, which a formula does not.
      if (element.highest() < lowest_of(to) || element.lowest() > highest_of(to)) return {};
      b.require_at_least(std::llround(highest_of(to)), max(element, -1 - element), "a size does not fit its type");
    }
  }
  return b.sizes(known[0], to_sizes(out.shape), to);
}

Value Operand::beside(Operand other) const { return node_ != nullptr ? value() : scalar_like(other.value(), number_); }

Value where(Value condition, Operand yes, Operand no) {
  return condition.builder().add(Select{}, {condition, yes.beside(no), no.beside(yes)});
}

Value cast(Value x, DType to) { return x.dtype() == to ? x : x.builder().add(Cast{to}, {x}); }

}  // namespace ferrule
