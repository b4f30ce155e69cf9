#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/quantized.h"
#include "ops/resize.h"
#include "rewrite/rules.h"

namespace ferrule {
namespace {

/// The constant scales and zero points of a `Quantize` or `Dequantize` that has no blocks.
std::optional<Quantization> parameters_of(const Node& node, const Granularity& granularity) {
  const std::span parameters = std::span(node.inputs).subspan(1);
  const bool are_known = std::ranges::all_of(parameters, [](Value value) { return value.node->is_constant; });
  if (!are_known || granularity.block != 0 || parameters[0].dtype() != DType::f32) return std::nullopt;
  const std::vector<double> scales = widen<double>(evaluate(parameters[0]));
  if (scales.empty() || !std::ranges::all_of(scales, [](double scale) { return scale > 0 && std::isfinite(scale); }))
    return std::nullopt;
  Quantization found{{scales.begin(), scales.end()}, {0}, granularity.axis};
  if (parameters.size() > 1) found.zero_points = widen<int64_t>(evaluate(parameters[1]));
  return found;
}

struct Integers {
  Value value;
  Quantization quantization;
};

/// The integers that a float32 value stands for, also through the moves that weights are given.
std::optional<Integers> integers_of(Value value) {
  if (const auto* op = value.as<Dequantize>()) {
    if (op->to != DType::f32 || !is_integer(value.operand(0).dtype())) return std::nullopt;
    std::optional<Quantization> quantization = parameters_of(*value.node, op->granularity);
    return quantization ? std::optional<Integers>({value.operand(0), std::move(*quantization)}) : std::nullopt;
  }
  const auto* transpose = value.as<Transpose>();
  std::optional<Integers> found =
      transpose != nullptr && value.node->is_constant ? integers_of(value.operand(0)) : std::nullopt;
  if (found) {
    found->value = value.builder().add(*transpose, {found->value});
    found->quantization.axis = inverse(transpose->permutation)[found->quantization.axis];
  }
  return found;
}

/// A bias as integers whose unit is that of the sums, or no value if it has another.
Value bias_in_units(Value bias, const Quantization& sums) {
  const std::optional<Integers> found = integers_of(bias);
  if (!found || found->value.dtype() != DType::i32 || bias.rank() != 1) return {};
  const auto at = [](const auto& list, size_t i) { return list[list.size() == 1 ? 0 : i]; };
  const Quantization& own = found->quantization;
  if (own.scales.size() > 1 && sums.scales.size() > 1 && own.scales.size() != sums.scales.size()) return {};
  for (size_t i = 0; i < std::max(own.scales.size(), sums.scales.size()); ++i) {
    if (std::abs(at(own.scales, i) - at(sums.scales, i)) > 1e-6 * at(sums.scales, i)) return {};
  }
  return centered(found->value, own, DType::i32);
}

Value multiply_integers(Value result) {
  const Values& in = result.node->inputs;
  const auto* convolution = result.as<Conv>();
  const std::optional<Integers> x = integers_of(in[0]);
  const std::optional<Integers> weights = x && in[1].node->is_constant ? integers_of(in[1]) : std::nullopt;
  if (!weights || bits_of(x->value.dtype()) != 8 || bits_of(weights->value.dtype()) > 8 ||
      !x->quantization.is_per_tensor())
    return {};
  const int output_axis = convolution != nullptr ? 0 : in[1].rank() - 1;
  if (!weights->quantization.is_per_tensor() && weights->quantization.axis != output_axis) return {};
  if (product(in[1].shape()).value() > (INT32_MAX >> 16) * in[1].dim(output_axis).value())
    return {};  // A sum could wrap.

  Quantization units{weights->quantization.scales,
                     {0},
                     convolution != nullptr ? convolution->window.channel_axis() : result.rank() - 1};
  for (float& scale : units.scales) scale *= x->quantization.scales[0];
  Values operands = {centered(x->value, x->quantization, DType::i32),
                     centered(weights->value, weights->quantization, DType::i32)};
  if (const Value bias = in.size() > 2 ? bias_in_units(in[2], units) : Value()) operands.push_back(bias);
  const Value sums = dequantize(result.builder().add(result.node->op, operands), units);
  return operands.size() == in.size() ? sums : sums + along(in[2], sums, units.axis);
}

/// Dequantised int32 sums, with no zero point.
std::optional<Integers> sums_of(Value value) {
  std::optional<Integers> found = integers_of(value);
  const bool suits = found && found->value.dtype() == DType::i32 &&
                     std::ranges::all_of(found->quantization.zero_points, std::logical_not());
  return suits ? found : std::nullopt;
}

Value add_bias(Value real_sums, Value real_bias) {
  const std::optional<Integers> sums = sums_of(real_sums);
  if (!sums || !sums->value.as<MatMul>()) return {};
  if (!sums->quantization.is_per_tensor() && sums->quantization.axis != real_sums.rank() - 1) return {};
  const Value bias = bias_in_units(real_bias, sums->quantization);
  return bias && bias.dim(0) == real_sums.dim(-1) ? dequantize(sums->value + bias, sums->quantization) : Value();
}

/// What a `Quantize` of 16 bits or fewer makes, with any clamp before it as a range of integers.
std::optional<QuantizedResult> result_of_quantizing(Value result, Value clamped) {
  const Quantize& op = *result.as<Quantize>();
  if (!is_integer(op.to) || bits_of(op.to) > 16 || op.ties_away) return std::nullopt;
  const std::optional<Quantization> wanted = parameters_of(*result.node, op.granularity);
  if (!wanted || !wanted->is_per_tensor()) return std::nullopt;
  const Activation limits =
      clamped ? *clamped.as<Activation>() : Activation{Activation::Kind::clamp, -HUGE_VAL, HUGE_VAL};
  if (!(limits.alpha <= limits.beta)) return std::nullopt;
  const auto in_steps = [&](double bound) {
    const double steps =
        std::nearbyint(static_cast<float>(bound) / wanted->scales[0]) + static_cast<double>(wanted->zero_points[0]);
    return std::llround(std::clamp(steps, lowest_of(op.to), highest_of(op.to)));
  };
  return QuantizedResult{op.to, *wanted, Rounding::float_product, in_steps(limits.alpha), in_steps(limits.beta)};
}

Value combine_integers(Value total, const std::optional<QuantizedResult>& result) {
  const std::optional<Integers> x = result ? integers_of(total.operand(0)) : std::nullopt;
  const std::optional<Integers> y = x ? integers_of(total.operand(1)) : std::nullopt;
  if (!y || !x->quantization.is_per_tensor() || !y->quantization.is_per_tensor()) return {};
  if (x->value.dtype() != result->dtype || y->value.dtype() != result->dtype) return {};
  const QuantizedBinary op{total.as<Binary>()->kind, x->quantization, y->quantization, *result};
  if (op.kind == Binary::Kind::mul && (bits_of(result->dtype) != 8 || !(op.product_step().factors[0] < 1))) return {};
  return total.builder().add(op, {x->value, y->value});
}

Value quantize_again(Value real, const std::optional<QuantizedResult>& result) {
  const std::optional<Integers> from = result ? integers_of(real) : std::nullopt;
  if (!from) return {};
  const Quantization& wanted = result->quantization;
  if (from->value.dtype() == result->dtype && from->quantization.scales == wanted.scales &&
      from->quantization.zero_points == wanted.zero_points) {
    return clamp(from->value, static_cast<double>(result->low), static_cast<double>(result->high));
  }
  if (!sums_of(real)) return {};
  std::vector<double> factors;
  for (const float scale : from->quantization.scales) factors.push_back(scale / wanted.scales[0]);
  return std::ranges::max(factors) < 0x1p31
             ? requantize(from->value, result->from_sums(factors, from->quantization.axis))
             : Value();
}

/// Whatever only picks elements can pick the integers.
Value pick_integers(Value result) {
  const Value real = result.operand(0);
  const std::optional<Integers> x = integers_of(real);
  if (!x || !x->quantization.is_per_tensor() || bits_of(x->value.dtype()) != 8) return {};
  return dequantize(result.builder().add(result.node->op, {x->value}), x->quantization);
}

/// Rounds the parts of a concatenation of dequantised bytes before they are joined, so that no floats are moved.
Value quantize_parts(Value result) {
  const Values& in = result.node->inputs;
  const auto is_bytes = [](Value part) { return part.as<Dequantize>() && bits_of(part.operand(0).dtype()) == 8; };
  if (in[1].rank() != 0 || !std::ranges::all_of(in[0].node->inputs, is_bytes)) return {};
  Values parts = in[0].node->inputs;
  for (Value& part : parts) {
    Values operands = in;
    operands[0] = part;
    part = result.builder().add(result.node->op, operands);
  }
  return result.builder().add(in[0].node->op, parts);
}

}  // namespace

Rules quantization_rules() {
  using namespace patterns;
  // It is not looked into, so others may read it too.
  const Pattern real = made_by<Dequantize>({});
  const Pattern bias = any_constant();
  const Pattern convolution = made_by<Conv>({real});
  const Pattern multiplied = made_by<MatMul>({real});
  const Pattern other = made_by<Dequantize>({});
  const Pattern total = (real + other) | (real * other);
  const Pattern unrounded = real | total;
  const Pattern clamped =
      made_by<Activation>({unrounded}, [](const Activation& op) { return op.kind == Activation::Kind::clamp; });
  const Pattern quantized = made_by<Quantize>({unrounded | clamped});
  const Pattern joined = made_by<Quantize>({made_by<Concat>({})});
  const Pattern picked(
      [](Value value) {
        const auto* pool = value.as<Pool>();
        const auto* resize = value.as<Resize>();
        if (resize != nullptr) return resize->filter.kind == Filter::Kind::nearest && value.node->inputs.size() == 1;
        return value.as<Reshape>() || value.as<Transpose>() || value.as<Slice>() ||
               (pool != nullptr && pool->kind == Pool::Kind::max);
      },
      {real});

  return {
      {"convolve-integers", convolution, [=](const Match& m) { return multiply_integers(m[convolution]); }},
      {"multiply-integers", multiplied, [=](const Match& m) { return multiply_integers(m[multiplied]); }},
      {"add-integer-bias", real + bias, [=](const Match& m) { return add_bias(m[real], m[bias]); }},
      {"quantize-again", quantized,
       [=](const Match& m) {
         const std::optional<QuantizedResult> result = result_of_quantizing(m[quantized], m[clamped]);
         return m[total] ? combine_integers(m[total], result) : quantize_again(m[real], result);
       }},
      {"quantize-parts", joined, [=](const Match& m) { return quantize_parts(m[joined]); }},
      {"pick-integers", picked, [=](const Match& m) { return pick_integers(m[picked]); }},
  };
}

}  // namespace ferrule
