#include "rewrite/tabulate.h"

#include <map>
#include <numeric>

#include "core/elements.h"
#include "ops/gather.h"
#include "ops/movement.h"

namespace ferrule {
namespace {

/// Builds a value again from the values that stand for its operands, which `made` holds by node.
Value rebuild(Value value, std::map<const Node*, Value>& made) {
  if (const auto found = made.find(value.node); found != made.end()) return found->second;
  if (value.node->is_constant) return reshape(value, {});
  Values inputs = value.node->inputs;
  for (Value& input : std::span(inputs).subspan(value.as<Gather>() ? 1 : 0)) input = rebuild(input, made);
  return made[value.node] = value.builder().add(value.node->op, inputs);
}

}  // namespace

Value for_every_byte(Value formula, Value bytes) {
  std::vector<double> all(256);
  std::iota(all.begin(), all.end(), 0);  // Signed ones wrap.
  std::map<const Node*, Value> made = {{bytes.node, bytes.builder().constant(make_tensor(bytes.dtype(), {256}, all))}};
  return rebuild(formula, made);
}

}  // namespace ferrule
