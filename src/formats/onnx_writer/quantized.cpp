#include "ops/quantized.h"

#include <algorithm>

#include "core/elements.h"
#include "formats/onnx_writer/network.h"
#include "formats/spread_pixels.h"
#include "ops/activation.h"
#include "ops/conv_transpose.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace ferrule::onnx_writer {
namespace {

constexpr DTypes kFloat8 = {DType::f8e4m3fn, DType::f8e4m3fnuz, DType::f8e5m2, DType::f8e5m2fnuz};

/// Whether some opset's QuantizeLinear makes the type.
bool is_quantized_type(DType dtype) { return bits_of(dtype) <= (is_float(dtype) ? 8 : 16) && dtype != DType::f8e8m0; }

/// Fails rather than give up the quantised form in an opset that lacks it.
AttributeList parameter_attributes(const NodeWriter& w, DType quantized, const Granularity& granularity) {
  expect(bits_of(quantized) != 16 || w.opset >= 21, "there is no quantisation to {}", quantized);
  if (w[1].rank() == 0) return {};
  expect(w.opset >= 13, "there is no quantisation by channel");
  if (granularity.block == 0) return {{"axis", granularity.axis}};
  expect(w.opset >= 21, "there is no quantisation by blocks");
  return {{"axis", granularity.axis}, {"block_size", granularity.block}};
}

Value write_quantize(const NodeWriter& w, const Quantize& op) {
  const DType real = w[0].dtype();
  if (!is_quantized_type(op.to) || (real != DType::f32 && (real != DType::f16 || w.opset < 19))) return {};
  AttributeList attributes = parameter_attributes(w, op.to, op.granularity);
  if (!op.saturate && kFloat8.has(op.to)) attributes.emplace_back("saturate", 0);
  const Value zero_point = w.node.inputs.size() > 2 ? w[2] : full(w.b, op.to, w[1].shape(), 0);
  return w.emit("QuantizeLinear", {w[0], cast(w[1], real), zero_point}, std::move(attributes));
}

Value write_dequantize(const NodeWriter& w, const Dequantize& op) {
  const DType quantized = w[0].dtype();
  const Value zero_point = w.node.inputs.size() > 2 ? w[2] : Value();
  if (op.to == DType::f64 || (!is_quantized_type(quantized) && quantized != DType::i32)) return {};
  const DType real = w.opset >= 19 && op.to == DType::f16 && w[1].dtype() == op.to ? op.to : DType::f32;
  if (quantized == DType::i32 && zero_point && !is_all_zeros(zero_point)) return {};  // ONNX allows it no other.
  return cast(w.emit_as(w[0].type().with(real), "DequantizeLinear", {w[0], cast(w[1], real), zero_point},
                        parameter_attributes(w, quantized, op.granularity)),
              op.to);
}

/// One rounding in double precision, which is within a step of either rule.
Value write_requantize(const NodeWriter& w, const Requantize& op) {
  const DType real = op.rounding == Rounding::float_product && bits_of(op.to) <= 16 ? DType::f32 : DType::f64;
  const Value factors = w.b.constant(make_tensor(real, {std::ssize(op.factors)}, op.factors));
  Value y = round(cast(w[0], real) * (op.factors.size() == 1 ? reshape(factors, {}) : along(factors, w[0], op.axis)));
  if (op.zero_point != 0) y = y + static_cast<double>(op.zero_point);
  return cast(clamp(y, static_cast<double>(op.low), static_cast<double>(op.high)), op.to);
}

/// The operands, with any that are narrower than a byte widened to one.
Values as_bytes(Values inputs) {
  for (Value& input : inputs) input = cast(input, input.dtype() == DType::u8 ? DType::u8 : DType::i8);
  return inputs;
}

Value write_integer_conv(const NodeWriter& w, const IntegerConv& op) {
  if (op.conv.window.channels_last) {
    IntegerConv turned = op;
    turned.conv.window.channels_last = false;
    return move_axis(w.b.add(turned, {move_axis(w[0], -1, 1), w[1], w[2], w[3]}), 1, -1);
  }
  return emit_conv(w, "ConvInteger", op.conv, as_bytes(w.node.inputs), w[2]);
}

Value write_integer_matmul(const NodeWriter& w, const IntegerMatMul&) {
  Values inputs = as_bytes(w.node.inputs);
  if (product(inputs[2].shape()) != 1) return {};
  inputs[2] = reshape(inputs[2], {});
  if (product(inputs[3].shape()) != (inputs[3].rank() == 0 ? 1 : inputs[3].dim(-1))) return {};
  inputs[3] = reshape(inputs[3], product(inputs[3].shape()) == 1 ? Shape() : Shape{inputs[3].dim(-1)});
  return inputs[3].rank() == 0 || inputs[1].rank() == 2 ? w.emit("MatMulInteger", inputs) : Value();
}

/// Parts that are brought to one quantisation are joined first, and quantised once.
Value join_then_quantize(const NodeWriter& w, const Concat& op) {
  const auto is_quantizer = [](Value part) {
    return sole<Quantize>(part) != nullptr && part.node->inputs.size() == 3 && scalar_of(part.operand(1)) > 0 &&
           scalar_of(part.operand(2)) && part.operand(0).dtype() == DType::f32;
  };
  if (!kBytes.has(w[0].dtype()) ||
      2 * std::ranges::count_if(w.node.inputs, is_quantizer) <= std::ssize(w.node.inputs) + 1)
    return {};
  const Node& first = *std::ranges::find_if(w.node.inputs, is_quantizer)->node;
  Values inputs = first.inputs;
  Values parts;
  for (const Value part : w.node.inputs) {
    const bool is_alike = is_quantizer(part) && *part.as<Quantize>() == *first.op.as<Quantize>() &&
                          scalar_of(part.operand(1)) == scalar_of(inputs[1]) &&
                          scalar_of(part.operand(2)) == scalar_of(inputs[2]);
    parts.push_back(is_alike ? part.operand(0) : dequantize(part, inputs[1], inputs[2]));
  }
  inputs[0] = concat(parts, op.axis);
  return w.b.add(first.op, inputs);
}

/// What TFLite's QUANTIZE makes of bytes: a change of their scale and zero point.
Value requantize_bytes(const NodeWriter& w, const Requantize& op) {
  const bool is_shifted = is_binary(w[0], Binary::Kind::sub);
  const std::optional<double> zero_point = is_shifted ? scalar_of(w[0].operand(1)) : 0;
  const Value wide = is_shifted ? w[0].operand(0) : w[0];
  if (!zero_point || !wide.as<Cast>() || op.factors.size() != 1 || !kBytes.has(op.to)) return {};
  const Value x = wide.operand(0);
  const auto holds = [](DType dtype, double number) {
    return number >= lowest_of(dtype) && number <= highest_of(dtype);
  };
  if (!kBytes.has(x.dtype()) || !holds(x.dtype(), *zero_point) || !holds(op.to, static_cast<double>(op.zero_point)) ||
      holds(op.to, static_cast<double>(op.low - 1)) || holds(op.to, static_cast<double>(op.high + 1)))
    return {};
  const Value steps = dequantize(x, {{static_cast<float>(op.factors[0])}, {static_cast<int64_t>(*zero_point)}});
  return quantize(steps, op.to, {{1}, {op.zero_point}});
}

/// A quantised convolution of `SpreadPixels`, once it is spelled with floats, as the transposed one that it is.
Value transposed_convolution(Builder& b, const Node& node) {
  const auto* op = node.op.as<Conv>();
  const auto* spread =
      op != nullptr && node.inputs[0].as<Dequantize>() ? node.inputs[0].operand(0).as<SpreadPixels>() : nullptr;
  if (spread == nullptr || !node.inputs[1].as<Dequantize>()) return {};
  Window window = op->window;
  window.strides = spread->strides;
  Values picture = node.inputs[0].node->inputs;
  picture[0] = picture[0].operand(0);
  Values weights = node.inputs[1].node->inputs;
  for (int i = 0; i < window.rank(); ++i) {
    window.before[i] = window.extent(i) - 1 - window.before[i];
    window.after[i] = window.extent(i) - 1 - window.after[i];
    weights[0] = reverse(weights[0], 2 + i);
  }
  weights[0] = move_axis(weights[0], 0, 1);
  Dequantize by_output = *node.inputs[1].as<Dequantize>();
  by_output.granularity.axis = 1;
  return conv_transpose(b.add(node.inputs[0].node->op, picture), b.add(by_output, weights),
                        node.inputs.size() > 2 ? node.inputs[2] : Value(), window);
}

/// Where an axis is after a transpose or a reshape, if it stays whole.
std::optional<int> moved_axis(const Node& node, int axis) {
  if (const auto* transpose = node.op.as<Transpose>()) return inverse(transpose->permutation)[axis];
  const std::span before = node.inputs[0].shape();
  const std::span after = node.type().shape;
  for (int moved = 0; node.op.as<Reshape>() != nullptr && moved < std::ssize(after); ++moved) {
    if (after[moved] == before[axis] && product(after.first(moved)) == product(before.first(axis))) return moved;
  }
  return std::nullopt;
}

constexpr Row kRows[] = {
    idiom<Requantize, requantize_bytes>(),
    idiom<Concat, join_then_quantize>(),
    row<Quantize, write_quantize>(),
    row<Dequantize, write_dequantize>(),
    row<Requantize, write_requantize>(),
    row<IntegerConv, write_integer_conv>(),
    row<IntegerMatMul, write_integer_matmul>(),
};

}  // namespace

std::span<const Row> quantized_rows() { return kRows; }

Values spell_quantized(Builder& b, Node& node) {
  if (const Value transposed = transposed_convolution(b, node)) return {transposed};
  const Value spelled = spell_with_floats(node.op, node.inputs);
  return spelled ? Values{spelled} : Values();
}

Values move_integers(Builder& b, Node& node) {
  const auto moves = [](const Node& step) { return step.op.as<Transpose>() || step.op.as<Reshape>(); };
  if (node.op.as<Quantize>() && node.inputs[1].rank() == 0 && moves(*node.inputs[0].node)) {
    Values inputs = node.inputs;
    inputs[0] = inputs[0].operand(0);
    return {b.add(node.inputs[0].node->op, {b.add(node.op, inputs)})};
  }
  const Dequantize* source =
      moves(node) || (node.is_constant && node.op.as<Slice>()) ? node.inputs[0].as<Dequantize>() : nullptr;
  if (source == nullptr || source->granularity.block > 0) return {};
  Dequantize op = *source;
  Values inputs = node.inputs[0].node->inputs;
  if (!node.is_constant && !kMovable.has(inputs[0].dtype())) return {};
  if (inputs[1].rank() > 0) {
    const std::optional<int> axis = moved_axis(node, op.granularity.axis);
    if (!axis) return {};
    op.granularity.axis = *axis;
  }
  inputs[0] = b.add(node.op, {inputs[0]});
  return {b.add(op, inputs)};
}

}  // namespace ferrule::onnx_writer
