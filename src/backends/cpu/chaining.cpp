#include <algorithm>

#include "backends/cpu/fused.h"
#include "backends/cpu/fusion.h"

namespace ferrule::cpu {
namespace {

/// The node as a chain, with the chains of the `absorbed` inputs in front of it.
std::pair<Chain, Values> merge(const Node& node, const simd::Operation& operation, const Values& absorbed) {
  Values inputs;
  const auto note_input = [&](Value value) {
    if (std::ranges::count(inputs, value) == 0) inputs.push_back(value);
  };
  for (const Value input : node.inputs) {
    std::ranges::count(absorbed, input) > 0 ? void(std::ranges::for_each(input.node->inputs, note_input))
                                            : note_input(input);
  }
  Chain chain{node.type(), {}};
  Values numbered = inputs;  // By operand number. The inner results of an absorbed chain have no value.
  const auto number = [&](Value value) -> size_t { return std::ranges::find(numbered, value) - numbered.begin(); };
  for (const Value part : absorbed) {
    const size_t own_inputs = part.node->inputs.size();
    const size_t first_link = numbered.size();
    for (Chain::Link link : part.as<Chain>()->links) {
      for (size_t& operand : link.operands) {
        operand = operand < own_inputs ? number(part.operand(operand)) : first_link + operand - own_inputs;
      }
      chain.links.push_back(std::move(link));
      numbered.emplace_back();
    }
    numbered.back() = part;
  }
  chain.links.push_back({node.op, operation, {}});
  for (const Value input : node.inputs) chain.links.back().operands.push_back(number(input));
  return {std::move(chain), std::move(inputs)};
}

}  // namespace

std::optional<simd::Operation> link_operation(const Node& node) {
  const auto can_load = [](Value input) { return simd::to_lanes(input.dtype(), nullptr, nullptr, 0); };
  if (node.results.size() != 1 || node.inputs.empty() || !std::ranges::all_of(node.inputs, can_load))
    return std::nullopt;
  if (!simd::from_lanes(node.type().dtype, nullptr, nullptr, 0)) return std::nullopt;
  const bool quantizes = node.op.as<Quantize>() || node.op.as<Dequantize>();
  if (quantizes && (node.inputs.size() < 3 || node.inputs[1].type() != Type{DType::f32, {}})) return std::nullopt;
  return operation_of(node.op, node.inputs[0].dtype());
}

Value chained(Builder& b, const Node& node) {
  const std::optional<simd::Operation> operation = link_operation(node);
  if (!operation) return {};
  Values absorbed;
  for (const Value input : node.inputs) {
    const bool is_own = result_of(input).readers <= std::ranges::count(node.inputs, input);
    // A smaller input would be computed again for each element that it is broadcast to.
    if (!input.as<Chain>() || !is_own || input.shape() != node.type().shape) continue;
    if (std::ranges::count(absorbed, input) > 0) continue;
    absorbed.push_back(input);
    const auto [chain, inputs] = merge(node, *operation, absorbed);
    if (inputs.size() > Chain::kMostInputs || chain.links.size() > Chain::kMostLinks) absorbed.pop_back();
  }
  auto [chain, inputs] = merge(node, *operation, absorbed);
  return b.add(std::move(chain), std::move(inputs));
}

}  // namespace ferrule::cpu
