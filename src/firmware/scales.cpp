#include "firmware/scales.h"

#include "ops/copy.h"
#include "ops/movement.h"
#include "ops/quantized.h"

namespace ferrule {
namespace {

/// Whether a node's result is in the units of its first input.
bool keeps_units(const Node& node) {
  const Op& op = node.op;
  return op.as<Reshape>() || op.as<Transpose>() || op.as<Slice>() || op.as<Pad>();
}

/// The one scale and zero point that a `Quantize` or a `Dequantize` takes.
std::optional<Quantization> parameters_of(const Node& node) {
  const std::optional<double> scale = scalar_of(node.inputs[1]);
  const std::optional<double> zero_point = node.inputs.size() > 2 ? scalar_of(node.inputs[2]) : 0;
  if (!scale || !zero_point) return std::nullopt;
  return Quantization{{static_cast<float>(*scale)}, {static_cast<int64_t>(*zero_point)}};
}

}  // namespace

std::optional<Quantization> input_quantization(const Graph& graph, Value input) {
  if (!is_integer(input.dtype())) return std::nullopt;
  ValueMap<uint8_t> is_input(graph);
  is_input[input] = 1;
  for (const auto& node : graph.nodes) {
    const Op& op = node->op;
    if (op.as<QuantizedBinary>() && is_input[node->inputs[1]] != 0) return op.as<QuantizedBinary>()->second;
    if (node->inputs.empty() || is_input[node->inputs[0]] == 0) continue;
    if (keeps_units(*node)) is_input[Value{node.get()}] = 1;
    if (op.as<Dequantize>()) return parameters_of(*node);
    if (op.as<QuantizedConv>()) return op.as<QuantizedConv>()->input;
    if (op.as<QuantizedMatMul>()) return op.as<QuantizedMatMul>()->input;
    if (op.as<QuantizedPool>()) return op.as<QuantizedPool>()->input;
    if (op.as<QuantizedBinary>()) return op.as<QuantizedBinary>()->first;
  }
  return std::nullopt;
}

std::optional<Quantization> output_quantization(Value output) {
  if (!is_integer(output.dtype())) return std::nullopt;
  while (keeps_units(*output.node)) output = output.operand(0);
  if (output.as<Quantize>()) return parameters_of(*output.node);
  if (const auto* op = output.as<QuantizedConv>()) return op->result.quantization;
  if (const auto* op = output.as<QuantizedMatMul>()) return op->result.quantization;
  if (const auto* op = output.as<QuantizedPool>()) return op->result.quantization;
  if (const auto* op = output.as<QuantizedBinary>()) return op->result.quantization;
  return std::nullopt;
}

}  // namespace ferrule
