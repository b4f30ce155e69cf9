#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "tasks/stage.h"

namespace ferrule::tasks {
namespace {

/// Scores that are not all from 0 to 1 are logits.
std::vector<double> to_probabilities(std::vector<double> scores) {
  expect(std::ranges::none_of(scores, [](double score) { return std::isnan(score); }), "the model's scores are NaN");
  const auto [least, most] = std::ranges::minmax(scores);
  if (least >= 0 && most <= 1 + 1e-3) return scores;
  if (scores.size() == 1) return {1 / (1 + std::exp(-most))};
  double sum = 0;
  for (double& score : scores) sum += score = score == most ? 1 : std::exp(score - most);
  for (double& score : scores) score /= sum;
  return scores;
}

class Classifier final : public SingleStageTask {
 public:
  using SingleStageTask::SingleStageTask;

 private:
  Prediction interpret(const Outputs& outputs, const Placement& /*placement*/) const override {
    const Tensor& scores = outputs[0].tensor;
    expect(outputs.size() == 1 && !outputs[0].is_integer && scores.size() > 0 &&
               std::ranges::count(scores.shape(), scores.size()) > 0,
           "a classifier has one output, with a score for each class, but this has {}; --output chooses one",
           to_string(outputs));
    stage_.expect_labels_for(scores.size());
    Prediction prediction;
    const std::vector<double> probabilities = to_probabilities(widen<double>(scores));
    for (int64_t i = 0; i < scores.size(); ++i) {
      if (probabilities[i] >= threshold_) prediction.findings.push_back({.index = i, .score = probabilities[i]});
    }
    sort_by_score(prediction.findings);
    prediction.findings.resize(std::min(top_, prediction.findings.size()));
    for (Finding& finding : prediction.findings) finding.label = stage_.label(finding.index);
    return prediction;
  }

  size_t top_ = static_cast<size_t>(stage_.settings.number("top", 5, 1, 1e9));
  double threshold_ = stage_.settings.number("threshold", 0, 0, 1);
};

}  // namespace

std::unique_ptr<Task> classifier(Stage stage) { return std::make_unique<Classifier>(std::move(stage)); }

}  // namespace ferrule::tasks
