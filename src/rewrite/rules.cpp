#include "rewrite/rules.h"

#include "ops/movement.h"

namespace ferrule {

Rules portable_rules() { return join({activation_rules(), normalization_rules(), convolution_rules()}); }

Graph simplify(const Graph& graph) { return apply_rules(graph, portable_rules()); }

Value as_vector_along(Value constant, Value x, int axis) {
  if (constant.rank() > x.rank() || !x.dim(axis).is_constant()) return {};
  const Dim count = product(constant.shape());
  const int own_axis = axis - (x.rank() - constant.rank());
  if (count != 1 && (own_axis < 0 || constant.dim(own_axis) != count || count != x.dim(axis))) return {};
  return broadcast_to(reshape(constant, {count}), {x.dim(axis)});
}

bool are_plain_weights(Value weights) {
  if (!weights.node->is_constant || !is_float(weights.dtype())) return false;
  return weights.node->inputs.empty() || are_plain_weights(weights.operand(0));
}

}  // namespace ferrule
