#include <algorithm>

#include "backends/cpu/fused.h"
#include "backends/cpu/fusion.h"

namespace ferrule::cpu {
namespace {

/// Inside a chain every value is a float, so only these types can pass from one link to the next.
bool is_held_exactly(DType type) { return type == DType::f32 || type == DType::boolean; }

bool can_be_link(const Node& node) {
  if (node.results.size() != 1) return false;
  const DType out = node.type().dtype;
  if (node.op.as<Cast>()) {
    const DType in = node.inputs[0].dtype();
    if (in == DType::f32) return simd::from_floats(out, nullptr, nullptr, 0);
    return is_held_exactly(out) && simd::to_floats(in, nullptr, nullptr, 0);
  }
  const auto* binary = node.op.as<Binary>();
  const bool counts_booleans =
      out == DType::boolean && ((binary != nullptr && binary->kind < Binary::Kind::min) ||
                                (node.op.as<Unary>() && node.op.as<Unary>()->kind == Unary::Kind::neg));
  return !counts_booleans && std::ranges::all_of(node.inputs, is_held_exactly, &Value::dtype) && operation_of(node.op);
}

/// The node as a chain, with the chains of the `absorbed` inputs in front of it.
std::pair<Chain, Values> merge(const Node& node, const Values& absorbed) {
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
  chain.links.push_back({node.op, {}});
  for (const Value input : node.inputs) chain.links.back().operands.push_back(number(input));
  return {std::move(chain), std::move(inputs)};
}

}  // namespace

Value chained(Builder& b, const Node& node) {
  if (!can_be_link(node)) return {};
  Values absorbed;
  for (const Value input : node.inputs) {
    const bool is_own = result_of(input).readers <= std::ranges::count(node.inputs, input);
    // A smaller input would be computed again for each element that it is broadcast to.
    if (!input.as<Chain>() || !is_own || input.shape() != node.type().shape || !is_held_exactly(input.dtype()))
      continue;
    if (std::ranges::count(absorbed, input) > 0) continue;
    absorbed.push_back(input);
    const auto [chain, inputs] = merge(node, absorbed);
    if (inputs.size() > Chain::kMostInputs || chain.links.size() > Chain::kMostLinks) absorbed.pop_back();
  }
  auto [chain, inputs] = merge(node, absorbed);
  return b.add(std::move(chain), std::move(inputs));
}

}  // namespace ferrule::cpu
