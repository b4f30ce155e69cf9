#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

namespace ferrule::onnx {
namespace {

Value negative_log_likelihood(NodeReader& n, Value log_probabilities) {
  const Value x = promoted(log_probabilities);
  const Value labels = cast(n.input(1), DType::i64);
  const Value ignored =
      n.has("ignore_index") ? is_equal(labels, n.b.size(n.integer("ignore_index"))) : n.b.scalar(DType::boolean, 0);
  const Value classes = where(ignored, 0, labels);
  const Value weights = where(
      ignored, 0, n.has_input(2) ? gather(promoted(n.input(2)), classes, 0) : full(n.b, x.dtype(), labels.shape(), 1));
  Value loss = where(ignored, 0, -squeeze(gather_elements(x, unsqueeze(classes, {1}), 1), {1}) * weights);

  enum Reduction : uint8_t { kMean, kSum, kNone };
  const int reduction = n.choice("reduction", {"mean", "sum", "none"});
  const auto total = [](Value all) { return reduce(Reduce::Kind::sum, all, axes_from(all, 0), false); };
  if (reduction != kNone) loss = total(loss);
  return cast(reduction == kMean ? loss / total(weights) : loss, n.input(0).dtype());
}

Values softmax_cross_entropy(NodeReader& n) {
  const Value log_probabilities = log_softmax(promoted(n.input(0)), 1);
  return {negative_log_likelihood(n, log_probabilities), cast(log_probabilities, n.input(0).dtype())};
}

constexpr Row kRows[] = {
    {"NegativeLogLikelihoodLoss", 12, [](NodeReader& n) { return negative_log_likelihood(n, n.input(0)); }},
    {"SoftmaxCrossEntropyLoss", 12, softmax_cross_entropy},
};

}  // namespace

Rows loss_rows() { return kRows; }

}  // namespace ferrule::onnx
