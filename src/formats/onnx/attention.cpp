#include "formats/onnx/attention.h"

#include <cmath>

#include "ops/activation.h"
#include "ops/heads.h"
#include "ops/movement.h"
#include "ops/softmax.h"

namespace ferrule::onnx {

double scale_of(NodeReader& n, Value queries) {
  const double scale = n.number("scale", 0);
  return scale != 0 ? scale : 1 / std::sqrt(queries.dim(-1).value());
}

Value plus(Value x, Value y) { return x && y ? x + y : x ? x : y; }

Value bias_where(Value visible, Value queries, double hidden) {
  return where(visible, scalar_like(queries, 0), hidden);
}

AttentionSteps AttentionSteps::of(Value queries, Value keys, Value values, Value bias, double scale, double softcap,
                                  Value sinks) {
  AttentionSteps steps;
  steps.scores = matmul_heads(promoted(queries), transpose_matrices(promoted(keys))) * scale;
  steps.capped = softcap > 0 ? tanh(steps.scores / softcap) * softcap : steps.scores;
  steps.biased = bias ? steps.capped + promoted(bias) : steps.capped;
  Value all = steps.biased;
  if (sinks) {
    Shape column = all.shape();
    column.back() = 1;
    all = concat({all, broadcast_to(reshape(promoted(sinks), {product(sinks.shape()), 1, 1}), column)}, -1);
  }
  steps.weights = narrow(softmax(all, -1), -1, 0, steps.biased.dim(-1));
  if (bias) steps.weights = where(is_equal(steps.biased, -HUGE_VAL), 0, steps.weights);
  steps.output = cast(matmul_heads(steps.weights, cast(values, steps.weights.dtype())), queries.dtype());
  return steps;
}

}  // namespace ferrule::onnx
