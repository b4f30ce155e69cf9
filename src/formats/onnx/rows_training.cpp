#include "formats/onnx/table.h"
#include "ops/elementwise.h"

// The optimisers' steps. Each takes the rate, the step's number, and then lists of equal length: the tensors, their
// gradients, and what it accumulates. It gives the new tensors and accumulators, list after list.
namespace ferrule::onnx {
namespace {

/// Takes the rate, the step's number, a tensor, its regularised gradient and its accumulators.
using Step = Values (*)(NodeReader&, Value rate, Value number, const Values& tensors);

Values optimize(NodeReader& n, size_t lists, Step step) {
  const Values inputs = n.inputs(2);
  const size_t count = inputs.size() / lists;
  expect(count > 0 && count * lists == inputs.size(), "expected {} lists of tensors of equal length", lists);
  Values results(count * (lists - 1));
  for (size_t i = 0; i < count; ++i) {
    Values tensors;
    for (size_t list = 0; list < lists; ++list) tensors.push_back(cast(inputs[list * count + i], DType::f64));
    tensors[1] = tensors[1] + tensors[0] * n.number("norm_coefficient", 0);
    const Values next = step(n, cast(n.input(0), DType::f64), cast(n.input(1), DType::f64), tensors);
    for (size_t list = 0; list < next.size(); ++list) results[list * count + i] = cast(next[list], inputs[i].dtype());
  }
  return results;
}

Values adagrad(NodeReader& n, Value rate, Value number, const Values& tensors) {
  const Value gradient = tensors[1];
  const Value squares = tensors[2] + gradient * gradient;
  rate = rate / (1 + number * n.number("decay_factor", 0));
  return {tensors[0] - rate * gradient / (sqrt(squares) + n.number("epsilon", 1e-6F)), squares};
}

Values adam(NodeReader& n, Value rate, Value number, const Values& tensors) {
  const double alpha = n.number("alpha", 0.9F);
  const double beta = n.number("beta", 0.999F);
  const Value gradient = tensors[1];
  const Value average = alpha * tensors[2] + (1 - alpha) * gradient;
  const Value squares = beta * tensors[3] + (1 - beta) * gradient * gradient;
  rate = where(is_less(0, number), rate * sqrt(1 - power(beta, number)) / (1 - power(alpha, number)), rate);
  const Value moved = tensors[0] - rate * average / (sqrt(squares) + n.number("epsilon", 1e-6F));
  return {(1 - n.number("norm_coefficient_post", 0)) * moved, average, squares};
}

Values momentum(NodeReader& n, Value rate, Value number, const Values& tensors) {
  const double alpha = n.number("alpha");
  const Value gradient = tensors[1];
  const Value velocity = alpha * tensors[2] + where(is_less(0, number), n.number("beta") * gradient, gradient);
  const bool looks_ahead = n.choice("mode", {"standard", "nesterov"}) == 1;
  return {tensors[0] - rate * (looks_ahead ? gradient + alpha * velocity : velocity), velocity};
}

constexpr Row kRows[] = {
    {"ai.onnx.preview.training.Adagrad", 1, [](NodeReader& n) { return optimize(n, 3, adagrad); }},
    {"ai.onnx.preview.training.Adam", 1, [](NodeReader& n) { return optimize(n, 4, adam); }},
    {"ai.onnx.preview.training.Momentum", 1, [](NodeReader& n) { return optimize(n, 3, momentum); }},
};

}  // namespace

Rows training_rows() { return kRows; }

}  // namespace ferrule::onnx
