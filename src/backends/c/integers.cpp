#include "backends/c/integers.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "backends/c/fusion.h"
#include "backends/c/soft.h"
#include "core/elements.h"
#include "ops/activation.h"
#include "ops/copy.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/quantized.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "rewrite/tabulate.h"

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

bool is_number(Value value) { return value.node->is_constant && value.rank() == 0; }

/// Whether a value is float32 from integers of 8 or 16 bits, by one scale.
bool is_simply_dequantized(Value value) {
  return value.as<Dequantize>() && !value.node->is_constant && value.dtype() == DType::f32 &&
         is_integer(value.operand(0).dtype()) && size_of(value.operand(0).dtype()) <= 2 &&
         std::all_of(value.node->inputs.begin() + 1, value.node->inputs.end(),
                     [](Value x) { return scalar_of(x).has_value(); });
}

double zero_point_of(const Node& node) { return node.inputs.size() > 2 ? *scalar_of(node.inputs[2]) : 0; }

/// The nodes of an elementwise formula in which nothing varies but one tensor of dequantised bytes.
struct Formula {
  Value bytes = {};
  std::set<const Node*> nodes = {};

  bool add(Value value) {
    constexpr size_t kMostNodes = 64;
    if (is_number(value) || !nodes.insert(value.node).second) return true;
    const bool dequantizes = is_simply_dequantized(value) && is_byte(value.operand(0).dtype());
    if (const Value source = dequantizes ? value.operand(0) : table_index(value)) {
      const Value before = std::exchange(bytes, source);
      return !before || before == source;
    }
    const bool is_link = value.as<Unary>() || value.as<Binary>() || value.as<Select>() || value.as<Cast>();
    return is_link && nodes.size() <= kMostNodes &&
           std::ranges::all_of(value.node->inputs, [&](Value input) { return add(input); });
  }
};

/// How many of a node's first inputs it only moves the elements of.
size_t moved_inputs(Value x) {
  if (x.as<Concat>() || x.as<Pad>()) return x.node->inputs.size();
  return x.as<Reshape>() || x.as<Transpose>() || x.as<Broadcast>() || x.as<Slice>() || x.as<Gather>() ? 1 : 0;
}

/// What a `Quantize` node makes of another value, if there is a better way than to apply it last.
Value quantized_early(const Node& quantize, Value x, int depth) {
  const auto applied_to = [&](Value real) {
    Values in = quantize.inputs;
    in[0] = real;
    return real.builder().add(quantize.op, in);
  };
  if (x.node->is_constant || depth == 0) return {};
  if (is_simply_dequantized(x) && x.operand(0).dtype() == quantize.type().dtype &&
      scalar_of(x.operand(1)) == scalar_of(quantize.inputs[1]) && scalar_of(x.operand(1)) > 0 &&
      zero_point_of(*x.node) == zero_point_of(quantize))
    return x.operand(0);
  if (Formula formula; formula.add(x) && formula.bytes)
    return gather(applied_to(for_every_byte(x, formula.bytes)), cast(formula.bytes, DType::i32), 0);

  Values in = x.node->inputs;
  Values early(moved_inputs(x));
  for (size_t i = 0; i < early.size(); ++i) early[i] = quantized_early(quantize, in[i], depth - 1);
  if (early.size() < 2 && (early.empty() || !early[0])) return {};
  for (size_t i = 0; i < early.size(); ++i) in[i] = early[i] ? early[i] : applied_to(in[i]);
  return x.builder().add(x.node->op, in);
}

/// The int32 that a float is, if it is dequantised with a scale of one.
Value whole_number(Value x) {
  const bool is_whole = x.as<Cast>() && x.dtype() == DType::f32 && as_centered(x.operand(0));
  return is_whole ? x.operand(0) : Value();
}

bool adds_up(const Op& op) {
  return (op.as<Reduce>() && op.as<Reduce>()->kind == Reduce::Kind::sum) ||
         (op.as<Pool>() && op.as<Pool>()->kind == Pool::Kind::sum);
}

/// A view of an input takes no memory, and nor does a widened value until it is moved.
bool is_better_moved_first(const Op& move, Value x) {
  return is_widened(x) || (move.as<Transpose>() && is_simple_quantize(*x.node) && x.operand(0).as<Input>());
}

Value moved_first(const Op& move, Value x) {
  if (!is_better_moved_first(move, x)) return x.builder().add(move, {x});
  if (table_index(x)) return gather(x.operand(0), moved_first(move, x.operand(1)), 0);
  Values in = {moved_first(move, x.operand(0))};
  for (const Value number : std::span(x.node->inputs).subspan(1)) in.push_back(reshape(number, {}));
  return x.builder().add(x.node->op, in);
}

}  // namespace

Rules softmax_rules() {
  using namespace patterns;
  const Pattern real = made_by<Dequantize>({});
  const Pattern beta = any_scalar();
  const Pattern probabilities = made_by<Softmax>({real * beta | real});
  const Pattern result = made_by<Quantize>({probabilities});
  return {{"integer-softmax", result,
           [=](const Match& m) { return integer_softmax(m[result], m[probabilities], m[real], m.number(beta, 1)); }}};
}

Values quantize_early(Builder&, Node& node) {
  constexpr int kDeepest = 6;
  const Value result = is_simple_quantize(node) ? quantized_early(node, node.inputs[0], kDeepest) : Value();
  return result ? Values{result} : Values();
}

Values tabulate_curves(Builder&, Node& node) {
  if (node.is_constant || (!node.op.as<Unary>() && !node.op.as<Binary>() && !node.op.as<Select>())) return {};
  Formula formula;
  if (node.type().dtype != DType::f32 || !formula.add({&node}) || !formula.bytes) return {};
  const bool is_costly = node.op.as<Unary>() && node.op.as<Unary>()->kind >= Unary::Kind::exp;
  const bool has_table =
      std::ranges::any_of(node.inputs, [](Value input) { return static_cast<bool>(table_index(input)); });
  if (!is_costly && !has_table && (formula.nodes.size() < 4 || product(node.type().shape).highest() < 256)) return {};
  return {gather(for_every_byte({&node}, formula.bytes), cast(formula.bytes, DType::i32), 0)};
}

Values stay_narrow(Builder& b, Node& node) {
  if (node.is_constant || node.inputs.empty()) return {};
  const Value x = node.inputs[0];
  if (node.op.as<Dequantize>() && is_simply_dequantized({&node}))
    return {cast(centered(x, {{1}, {std::llround(zero_point_of(node))}}, DType::i32), DType::f32) *
            *scalar_of(node.inputs[1])};
  if (adds_up(node.op) && whole_number(x)) {
    const Dim count = node.op.as<Pool>() ? product(node.op.as<Pool>()->window.kernel)
                                         : product(permute(x.shape(), node.op.as<Reduce>()->axes));
    const int bits = bits_of(as_centered(whole_number(x))->integers.dtype());
    if (count.highest() <= std::ldexp(1, 31 - bits) - 1) return {cast(b.add(node.op, {whole_number(x)}), DType::f32)};
  }
  const bool rearranges = node.op.as<Transpose>() || node.op.as<Reshape>();
  return rearranges && is_better_moved_first(node.op, x) ? Values{moved_first(node.op, x)} : Values();
}

bool is_byte_sum(const Node& node) {
  const auto* op = node.op.as<QuantizedBinary>();
  if (op == nullptr || op->kind != Binary::Kind::add || op->result.rounding != Rounding::float_product) return false;
  const auto [low, high] = std::minmax({op->first.scales[0], op->second.scales[0], op->result.quantization.scales[0]});
  // The kernel's multipliers must fit, and its floats must neither overflow nor lose digits.
  return is_byte(node.inputs[0].dtype()) && high < 100 * op->result.quantization.scales[0] && low > 1e-30 &&
         high < 1e30;
}

}  // namespace ferrule::c
