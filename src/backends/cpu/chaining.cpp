#include <algorithm>
#include <numeric>

#include "backends/cpu/fusion.h"
#include "backends/cpu/passes.h"
#include "ops/normalize.h"

namespace ferrule::cpu {
namespace {

/// A node's inputs, with any scales and zero points shaped to broadcast.
Values operands_of(const Node& node) {
  Values operands = node.inputs;
  const auto* quantize = node.op.as<Quantize>();
  const auto* dequantize = node.op.as<Dequantize>();
  if ((quantize == nullptr && dequantize == nullptr) || operands[1].rank() == 0) return operands;
  const int axis = (quantize != nullptr ? quantize->granularity : dequantize->granularity).axis;
  for (Value& parameter : std::span(operands).subspan(1)) parameter = along(parameter, operands[0], axis);
  return operands;
}

/// The node as a chain, with the chains of the `absorbed` inputs in front of it.
std::pair<Chain, Values> merge(const Node& node, const Values& operands, const Values& absorbed) {
  Values inputs;
  const auto note_input = [&](Value value) {
    if (std::ranges::count(inputs, value) == 0) inputs.push_back(value);
  };
  for (const Value input : operands) {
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
  chain.links.push_back({node.op, node.type().dtype, {}});
  for (const Value input : operands) chain.links.back().operands.push_back(number(input));
  return {std::move(chain), std::move(inputs)};
}

}  // namespace

bool can_link(const Node& node) {
  if (node.results.size() != 1 || node.inputs.empty() || node.inputs.size() > 3) return false;
  Chain::Link link{node.op, node.type().dtype, std::vector<size_t>(node.inputs.size())};
  std::iota(link.operands.begin(), link.operands.end(), 0);
  return !passes_of({&link, 1}, node.inputs).empty();
}

Value chained(Builder& b, const Node& node) {
  if (!can_link(node)) return {};
  const Values operands = operands_of(node);
  Values absorbed;
  for (const Value input : operands) {
    const bool is_own = result_of(input).readers <= std::ranges::count(node.inputs, input);
    // A smaller input would be computed again for each element that it is broadcast to.
    if (!input.as<Chain>() || !is_own || input.shape() != node.type().shape) continue;
    if (std::ranges::count(absorbed, input) > 0) continue;
    absorbed.push_back(input);
    const auto [chain, inputs] = merge(node, operands, absorbed);
    if (inputs.size() > Chain::kMostInputs || chain.links.size() > Chain::kMostLinks) absorbed.pop_back();
  }
  auto [chain, inputs] = merge(node, operands, absorbed);
  return b.add(std::move(chain), std::move(inputs));
}

}  // namespace ferrule::cpu
