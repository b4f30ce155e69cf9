#include "serve/batch.h"

#include "core/elements.h"

namespace ferrule::serve {
namespace {

std::vector<Sizes> sample_shapes(const Session& session) {
  constexpr int64_t kOpenSize = 64;
  std::vector<Sizes> shapes;
  for (const TensorInfo& input : session.inputs()) {
    Sizes& sizes = shapes.emplace_back();
    for (const Dimension& dimension : *input.shape) sizes.push_back(dimension.size < 0 ? kOpenSize : dimension.size);
  }
  return shapes;
}

}  // namespace

Batching::Batching(const Session& session, const Options& options, int most_rows)
    : session_(session), most_rows_(most_rows) {
  try {
    expect(most_rows > 1, "batching is off");
    expect(options.precision == "exact", "in fast precision, a row's rounding may depend on the others");
    expect(session.network().file().state.empty(), "it has state");
    const std::optional<Graph> graph = session.network().build();
    expect(graph.has_value(), "its graph depends on the inputs");
    obstacle_ = analysis_.emplace(*graph).obstacle(sample_shapes(session), most_rows);
  } catch (const Error& error) {
    obstacle_ = error.what();
  } catch (const NeedsInputs&) {
    obstacle_ = "its graph depends on the inputs";
  }
  if (obstacle_) analysis_.reset();
}

int64_t Batching::rows_of(const Tensors& inputs) {
  if (!analysis_) return 0;
  const std::vector<TensorInfo>& required = session_.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i >= required.size() && !inputs[i]) continue;
    if (i >= required.size() || !inputs[i] || inputs[i].dtype() != required[i].dtype) return 0;
    if (inputs[i].rank() == 0 || inputs[i].size() == 0 || inputs[i].shape()[0] != inputs[0].shape()[0]) return 0;
  }
  const int64_t rows = inputs[0].shape()[0];
  if (rows >= most_rows_) return 0;

  constexpr size_t kMostVerdicts = 1024;
  const std::vector<Sizes> shapes = row_shapes(inputs);
  const std::lock_guard lock(mutex_);
  auto verdict = verdicts_.find(shapes);
  if (verdict == verdicts_.end()) {
    if (verdicts_.size() == kMostVerdicts) verdicts_.clear();
    verdict = verdicts_.emplace(shapes, !analysis_->obstacle(shapes, most_rows_)).first;
  }
  return verdict->second ? rows : 0;
}

std::vector<Sizes> row_shapes(const Tensors& tensors) {
  std::vector<Sizes> shapes;
  for (const Tensor& tensor : tensors) {
    if (tensor) shapes.emplace_back(tensor.shape()).at(0) = 1;
  }
  return shapes;
}

Tensor join_rows(const Tensors& parts) {
  Sizes shape = parts[0].shape();
  for (size_t i = 1; i < parts.size(); ++i) shape[0] += parts[i].shape()[0];
  Tensor whole(parts[0].dtype(), shape);
  int64_t offset = 0;
  for (const Tensor& part : parts) {
    copy_elements(part, 0, whole, offset, part.size());
    offset += part.size();
  }
  return whole;
}

Tensor take_rows(const Tensor& whole, int64_t first, int64_t count, int64_t total) {
  expect(whole.rank() > 0 && whole.shape()[0] % total == 0, "an output cannot be split into {} rows", total);
  Sizes shape = whole.shape();
  shape[0] = shape[0] / total * count;
  Tensor part(whole.dtype(), shape);
  copy_elements(whole, whole.size() / total * first, part, 0, part.size());
  return part;
}

}  // namespace ferrule::serve
