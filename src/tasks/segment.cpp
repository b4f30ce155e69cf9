#include <algorithm>
#include <cmath>

#include "tasks/stage.h"

namespace ferrule::tasks {
namespace {

/// The two cells of a map between which a pixel of the picture lies.
struct Between {
  int64_t first, second;
  float share;  ///< Of the second.
  bool is_seen;
};

std::vector<Between> locate(int64_t source, int64_t resized, int64_t offset, int64_t input, int64_t cells) {
  std::vector<Between> places;
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  for (int64_t i = 0; i < source; ++i) {
    const double place = ((real(i) + 0.5) * real(resized) / real(source) + real(offset)) / real(input);
    const double cell = std::clamp(place * real(cells) - 0.5, 0.0, real(cells - 1));
    const auto first = static_cast<int64_t>(cell);
    places.push_back(
        {first, std::min(first + 1, cells - 1), static_cast<float>(cell - real(first)), place >= 0 && place <= 1});
  }
  return places;
}

/// A map of scores for each class, of one score for the foreground, or of the classes themselves.
class ClassMap {
 public:
  Extent extent;
  int64_t channels;

  ClassMap(const Output& output, bool channels_last, double threshold)
      : values_(output.values()), holds_classes_(output.is_integer) {
    const bool is_last = output.tensor.rank() == 4 && channels_last;
    extent = is_last ? Extent{output.size(-2), output.size(-3)} : Extent{output.size(-1), output.size(-2)};
    channels = output.size(is_last ? -1 : -3);
    const int64_t area = extent.width * extent.height;
    expect(output.tensor.rank() >= 3 && area > 1 && channels > 0 && output.tensor.size() == area * channels &&
               (channels == 1 || !holds_classes_),
           "expected a map of scores or classes, got {}", to_string(Outputs{output}));
    cell_step_ = is_last ? channels : 1;
    channel_step_ = is_last ? 1 : area;
    const bool holds_logits = std::any_of(values_, values_ + area, [](float x) { return x < 0 || x > 1; });
    cut_ = static_cast<float>(holds_logits ? std::log(threshold / (1 - threshold)) : threshold);
    for (int64_t cell = 0; cell < area; ++cell) winners_.push_back(decide([&](int64_t c) { return at(cell, c); }));
  }

  /// Scores are interpolated, and classes are those of the nearest cell.
  int32_t class_at(const Between& x, const Between& y) const {
    const int64_t cells[] = {y.first * extent.width + x.first, y.first * extent.width + x.second,
                             y.second * extent.width + x.first, y.second * extent.width + x.second};
    // A class that wins in all four cells also wins between them.
    const bool is_agreed = std::ranges::all_of(cells, [&](int64_t c) { return winners_[c] == winners_[cells[0]]; });
    if (is_agreed || holds_classes_) return winners_[cells[(y.share < 0.5F ? 0 : 2) + (x.share < 0.5F ? 0 : 1)]];
    return decide([&](int64_t c) {
      return std::lerp(std::lerp(at(cells[0], c), at(cells[1], c), x.share),
                       std::lerp(at(cells[2], c), at(cells[3], c), x.share), y.share);
    });
  }

 private:
  float at(int64_t cell, int64_t channel) const { return values_[cell * cell_step_ + channel * channel_step_]; }

  template <class Score>
  int32_t decide(const Score& score) const {
    float most = score(0);
    if (holds_classes_) return static_cast<int32_t>(std::clamp(most, -1.0F, 1e9F));
    if (channels == 1) return most > cut_ ? 1 : 0;
    int32_t best = 0;
    for (int32_t c = 1; c < channels; ++c) {
      const float value = score(c);
      best = value > most ? c : best;
      most = std::max(most, value);
    }
    return best;
  }

  const float* values_;
  bool holds_classes_;
  int64_t cell_step_, channel_step_;
  float cut_;
  std::vector<int32_t> winners_;
};

class Segmenter final : public SingleStageTask {
 public:
  using SingleStageTask::SingleStageTask;

 private:
  Prediction interpret(const Outputs& outputs, const Placement& at) const override {
    const ClassMap map(outputs[0], preparation_.channels_last, threshold_);
    if (!outputs[0].is_integer) stage_.expect_labels_for(std::max<int64_t>(2, map.channels));
    const auto columns = locate(at.source.width, at.resized.width, at.left, at.input.width, map.extent.width);
    const auto rows = locate(at.source.height, at.resized.height, at.top, at.input.height, map.extent.height);

    Prediction prediction{.mask = Tensor(DType::i32, {at.source.height, at.source.width})};
    int32_t* pixel = prediction.mask.elements<int32_t>().data();
    struct Region {
      int64_t pixels = 0;
      Box box = {HUGE_VAL, HUGE_VAL, 0, 0};
    };
    std::map<int32_t, Region> regions;
    for (size_t y = 0; y < rows.size(); ++y) {
      for (size_t x = 0; x < columns.size(); ++x, ++pixel) {
        *pixel = rows[y].is_seen && columns[x].is_seen ? map.class_at(columns[x], rows[y]) : -1;
        if (*pixel < 0) continue;
        auto& [pixels, box] = regions[*pixel];
        const Point place{static_cast<double>(x), static_cast<double>(y)};
        ++pixels;
        box = {std::min(box.left, place.x), std::min(box.top, place.y), std::max(box.right, place.x + 1), place.y + 1};
      }
    }
    for (const auto& [index, region] : regions) {
      const double share = static_cast<double>(region.pixels) / static_cast<double>(prediction.mask.size());
      prediction.findings.push_back({index, stage_.label(index), share, region.box});
    }
    sort_by_score(prediction.findings);
    return prediction;
  }

  double threshold_ = stage_.settings.number("threshold", 0.5, 0, 1);
};

}  // namespace

std::unique_ptr<Task> segmenter(Stage stage) { return std::make_unique<Segmenter>(std::move(stage)); }

}  // namespace ferrule::tasks
