#include <algorithm>

#include "core/text.h"
#include "tasks/heads.h"

namespace ferrule::tasks {
namespace {

double area_of(const Box& box) { return std::max(0.0, box.right - box.left) * std::max(0.0, box.bottom - box.top); }

double overlap_of(const Box& a, const Box& b) {
  const double shared = area_of(
      {std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right), std::min(a.bottom, b.bottom)});
  return shared / (area_of(a) + area_of(b) - shared);
}

std::vector<std::string> head_names() {
  std::vector<std::string> names;
  for (const Head& head : heads()) names.emplace_back(head.name);
  return names;
}

class Detector final : public SingleStageTask {
 public:
  using SingleStageTask::SingleStageTask;

 private:
  Prediction interpret(const Outputs& outputs, const Placement& placement) const override {
    const Head* head = head_ != nullptr ? head_ : recognize_head(outputs);
    if (head == nullptr) {
      throw SettingError(fmt::format("the outputs {} do not show how to read them: give --head, one of {}",
                                     to_string(outputs), join(head_names())));
    }
    Candidates candidates =
        with_context([&] { return fmt::format("the head {} cannot read {}", head->name, to_string(outputs)); },
                     [&] { return head->decode(outputs, placement.input, threshold_); });
    const bool is_picked = candidates.classes == 0;
    if (!is_picked) stage_.expect_labels_for(candidates.classes);
    sort_by_score(candidates.findings);

    Prediction prediction;
    std::vector<std::pair<int64_t, Box>> kept;
    for (Finding& finding : candidates.findings) {
      if (prediction.findings.size() == top_) break;
      const Box box = finding.box.value_or(Box());
      const auto hides = [&](const auto& other) {
        return other.first == finding.index && overlap_of(other.second, box) > overlap_;
      };
      if (!is_picked && std::ranges::any_of(kept, hides)) continue;
      const Point first = placement.to_source({box.left, box.top});
      const Point last = placement.to_source({box.right, box.bottom});
      if (first.x >= last.x || first.y >= last.y) continue;  // It lies in the border.
      kept.emplace_back(finding.index, box);
      finding.box = Box{first.x, first.y, last.x, last.y};
      for (Point& point : finding.points) point = placement.to_source(point);
      finding.label = stage_.label(finding.index);
      prediction.findings.push_back(std::move(finding));
    }
    return prediction;
  }

  const Head* head_ = stage_.settings.has("head") ? &heads()[stage_.settings.choice("head", head_names())] : nullptr;
  size_t top_ = static_cast<size_t>(stage_.settings.number("top", 300, 1, 1e9));
  double threshold_ = stage_.settings.number("threshold", 0.5, 0, 1);
  double overlap_ = stage_.settings.number("overlap", 0.45, 0, 1);
};

}  // namespace

std::unique_ptr<Task> detector(Stage stage) { return std::make_unique<Detector>(std::move(stage)); }

}  // namespace ferrule::tasks
