#include "ops/copy.h"

#include <algorithm>
#include <numeric>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/elementwise.h"
#include "ops/items.h"

namespace ferrule {

Type joined(const Values& in, Shape shape) {
  Type type = {in[0].dtype(), std::move(shape)};
  for (const Value input : in) {
    expect_same_dtype(in[0], input);
    type.item = common_item(type.item, input.type().item);
  }
  return type;
}

Type Copy::infer(Builder&, const Values& in) const { return joined(in, shape); }

void Copy::eval(Eval& e) const {
  const Tensor& out = e.output();
  for (size_t i = 0; i < regions.size(); ++i) {
    Sizes sizes = e(regions[i].sizes);
    Sizes from = e(regions[i].from.strides);
    Sizes to = e(regions[i].to.strides);
    if (product(sizes) == 0) continue;
    int64_t run = 1;  // Trailing axes that are adjacent on both sides go in one piece.
    while (!sizes.empty() && (sizes.back() == 1 || (from.back() == run && to.back() == run))) {
      run *= sizes.back();
      for (Sizes* list : {&sizes, &from, &to}) list->pop_back();
    }
    const int64_t source = e(regions[i].from.offset);
    const int64_t target = e(regions[i].to.offset);
    Sizes index(sizes.size());
    do {
      copy_elements(e.input(i), std::inner_product(index.begin(), index.end(), from.begin(), source), out,
                    std::inner_product(index.begin(), index.end(), to.begin(), target), run);
    } while (next_index(index, sizes));
  }
}

Value Copy::simplify(Builder& b, const Values& in, const Type& out) const {
  return uses_symbols() ? Value() : move_known_elements(b, *this, in, in.size(), out);
}

bool Copy::uses_symbols() const {
  return !std::ranges::all_of(regions, [](const Region& region) {
    return is_constant(region.sizes) && is_constant(region.from.strides) && is_constant(region.to.strides) &&
           region.from.offset.is_constant() && region.to.offset.is_constant();
  });
}

std::string Copy::attributes() const {
  std::string text;
  for (const auto& [sizes, from, to] : regions) {
    text += fmt::format("{}{} {}+{} to {}+{}", text.empty() ? "" : "; ", sizes, from.offset, from.strides, to.offset,
                        to.strides);
  }
  return text;
}

Type Reshape::infer(Builder& b, const Values& in) const {
  const Dim before = product(in[0].shape());
  const Dim after = product(shape);
  if (before != after) b.require_equal(before, after, fmt::format("cannot reshape {} to {}", in[0].type(), shape));
  return in[0].type().with(shape);
}

void Reshape::eval(Eval& e) { e.yield(0, e.input(0).reshaped(e(e.node.type().shape))); }

Value Reshape::simplify(Builder& b, const Values& in, const Type& out) const {
  if (in[0].shape() == shape) return in[0];
  if (in[0].as<Reshape>()) return b.add(*this, {in[0].operand(0)});
  const Tensor* tensor = constant_of(in[0]);
  if (tensor != nullptr && is_constant(shape) && !out.item) return b.constant(tensor->reshaped(to_sizes(shape)));
  return move_known_elements(b, *this, in, 1, out);
}

Value move_known_elements(Builder& b, const Op& op, const Values& in, size_t data_inputs, const Type& out) {
  if (!is_constant(out.shape) || product(out.shape).value() > kMostSizeValues) return {};
  Shape formulas;
  Tensors arguments;
  for (const Value input : in) {
    const std::optional<Shape> elements = known_elements(input);
    if (!elements || (arguments.size() >= data_inputs && !is_constant(*elements))) return {};
    Sizes numbers;
    for (const Dim& element : *elements) {
      numbers.push_back(arguments.size() < data_inputs ? std::ssize(formulas) : element.value());
      formulas.push_back(element);
    }
    arguments.push_back(make_tensor(DType::i64, to_sizes(input.shape()), numbers));
  }
  Context context;
  Tensors positions;
  Eval::run(Node{op, in, {Result{out.with(DType::i64)}}, {}, {}}, arguments, positions, context);
  Shape moved;
  for (const int64_t position : positions[0].elements<int64_t>()) moved.push_back(formulas[position]);
  return b.sizes(moved, positions[0].shape(), out.dtype);
}

}  // namespace ferrule
