#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "backends/c/function.h"
#include "core/elements.h"
#include "ir/rewriter.h"
#include "ops/activation.h"
#include "ops/copy.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "rewrite/layout.h"
#include "rewrite/rules.h"

namespace ferrule::c {
namespace {

bool is_byte(DType dtype) { return dtype == DType::i8 || dtype == DType::u8; }

/// A softmax from bytes to bytes with no floats: the exponential of each possible distance from the largest input is in
/// a table. Its 30 bits are finer than the float32 that it stands for.
Value integer_softmax(Value result, Value probabilities, Value real, double beta) {
  const Value x = real.operand(0);
  const Softmax& op = *probabilities.as<Softmax>();
  const auto zero_point = result.node->inputs.size() > 2 ? scalar_of(result.operand(2)) : 0;
  const double unit = scalar_of(real.operand(1)).value_or(0) * beta;
  const double levels = 1 / scalar_of(result.operand(1)).value_or(0);
  if (op.logarithm || !is_byte(x.dtype()) || !is_byte(result.dtype()) || !result.as<Quantize>()->ties_away ||
      !zero_point || !(unit > 0) || levels != 256)
    return {};
  std::vector<double> table(256);
  for (int i = 0; i < 256; ++i) table[i] = std::round(0x1p30 * std::exp(-unit * i));
  const Value distance = cast(reduce(Reduce::Kind::max, x, {op.axis}), DType::i32) - cast(x, DType::i32);
  const Value terms = gather(x.builder().constant(make_tensor(DType::i64, {256}, table)), distance, 0);
  const Value total = sum(terms, {op.axis});
  const Value steps = (terms * (2 * levels) + total) / (total + total);
  return cast(clamp(steps + *zero_point, lowest_of(result.dtype()), highest_of(result.dtype())), result.dtype());
}

Rules softmax_rules() {
  using namespace patterns;
  const Pattern real = made_by<Dequantize>({});
  const Pattern beta = any_scalar();
  const Pattern probabilities = made_by<Softmax>({real * beta | real});
  const Pattern result = made_by<Quantize>({probabilities});
  return {{"integer-softmax", result,
           [=](const Match& m) { return integer_softmax(m[result], m[probabilities], m[real], m.number(beta, 1)); }}};
}

/// Makes a function of dequantised bytes a look-up in a table of its 256 quantised results.
Values tabulate(Builder& b, Node& node) {
  if (node.is_constant || !node.op.as<Quantize>()) return {};
  const auto is_scalar = [](Value input) { return input.node->is_constant && input.rank() == 0; };
  std::vector<const Node*> chain;
  Value x = {&node};
  while (chain.empty() || !chain.back()->op.as<Dequantize>()) {
    const Values& in = x.node->inputs;
    const bool is_link = chain.empty() || x.as<Unary>() || x.as<Binary>() || x.as<Activation>() || x.as<Dequantize>();
    if (!is_link || std::ranges::count_if(in, is_scalar) + 1 != std::ssize(in)) return {};
    chain.push_back(x.node);
    x = *std::ranges::find_if_not(in, is_scalar);
  }
  if (!is_byte(x.dtype()) || !is_scalar(chain.back()->inputs[1])) return {};
  std::vector<double> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);  // Signed ones wrap, and a negative index counts from the end.
  Value table = b.constant(make_tensor(x.dtype(), {256}, bytes));
  for (const Node* link : std::views::reverse(chain)) {
    Values in = link->inputs;
    *std::ranges::find_if_not(in, is_scalar) = table;
    table = b.add(link->op, in);
  }
  return {gather(table, cast(x, DType::i32), 0)};
}

/// Rearranges narrow integers before they are widened, so that the wide ones need never be stored.
Values move_before_widening(Builder& b, Node& node) {
  if (node.is_constant) return {};
  const bool rearranges = node.op.as<Transpose>() || node.op.as<Reshape>();
  if (const auto centered = rearranges ? as_centered(node.inputs[0]) : std::nullopt) {
    const Value moved = cast(b.add(node.op, {centered->integers}), node.type().dtype);
    return {centered->zero_point == 0 ? moved : moved - static_cast<double>(centered->zero_point)};
  }
  return {};
}

}  // namespace

Graph prepare(const Graph& graph) {
  Graph result = apply_rules(apply_rules(graph, softmax_rules()), quantization_rules());
  result = lower(rewrite(result, tabulate), [](const Node& node) {
    const Op& op = node.op;
    return node.is_constant || op.as<Transpose>() || op.as<Slice>() || op.as<Concat>() || op.as<Broadcast>() ||
           op.as<Pad>();
  });
  result = rewrite(with_layout(apply_rules(result, convolution_rules()), true), move_before_widening);
  return lower(result, [](const Node& node) { return node.is_constant; });
}

}  // namespace ferrule::c
