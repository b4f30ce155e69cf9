// Greedy non-maximum suppression.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/detection.h"

namespace ferrule {
namespace {

// Overlaps are computed in float32, as the formats' runtimes do, so that those at the threshold fall alike.
using Box = std::array<float, 4>;

constexpr int64_t kBlock = 16;

/// The boxes that were kept, in blocks that the compiler makes vector code of.
class KeptBoxes {
 public:
  explicit KeptBoxes(float offset) : offset_(offset) {}

  void add(const Box& box, size_t place) {
    if (place % kBlock == 0) blocks_.emplace_back();
    for (size_t i = 0; i < box.size(); ++i) blocks_.back()[i][place % kBlock] = box[i];
    blocks_.back()[kArea][place % kBlock] = area(box);
  }

  /// The intersections over union with the boxes of the block that holds this place.
  std::array<float, kBlock> overlaps(const Box& a, size_t place) const {
    const Block& b = blocks_[place / kBlock];
    const float own = area(a);
    std::array<float, kBlock> result = {};
    for (int64_t i = 0; i < kBlock; ++i) {
      const float width = least(a[2], b[2][i]) - most(a[0], b[0][i]);
      const float height = least(a[3], b[3][i]) - most(a[1], b[1][i]);
      const float shared = (width + offset_) * (height + offset_);
      const auto mask = -static_cast<int32_t>((width >= 0) & (height >= 0) & (shared > 0));
      result[i] = std::bit_cast<float>(std::bit_cast<int32_t>(shared / (own + b[kArea][i] - shared)) & mask);
    }
    return result;
  }

 private:
  static constexpr size_t kArea = 4;
  using Block = std::array<std::array<float, kBlock>, kArea + 1>;

  static float least(float x, float y) { return y < x ? y : x; }
  static float most(float x, float y) { return x < y ? y : x; }
  float area(const Box& box) const { return (box[2] - box[0] + offset_) * (box[3] - box[1] + offset_); }

  float offset_;
  std::vector<Block> blocks_;
};

/// The elements of a float tensor. Those of float32 are read where they lie, which may be unaligned.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor) : data_(tensor.data()) {
    if (tensor.dtype() != DType::f32) widened_ = widen<double>(tensor);
  }

  double operator[](int64_t i) const { return widened_.empty() ? single(i) : widened_[i]; }

  /// A quick test that a whole block is below a bound.
  bool are_below(int64_t first, float bound) const {
    if (!widened_.empty()) return false;
    int below = 0;
    for (int64_t i = 0; i < kBlock; ++i) below += single(first + i) < bound;
    return below == kBlock;
  }

 private:
  float single(int64_t i) const {
    float x = 0;
    std::memcpy(&x, data_ + i * sizeof x, sizeof x);
    return x;
  }

  const std::byte* data_;
  std::vector<double> widened_;
};

struct Candidate {
  double score;
  int64_t label;
  int64_t index;
  size_t compared = 0;  ///< With so many of the kept boxes.
};

bool is_better(const Candidate& a, const Candidate& b) {
  return a.score != b.score ? a.score > b.score : std::tie(a.label, a.index) < std::tie(b.label, b.index);
}

void keep_best(std::vector<Candidate>& candidates, int64_t count) {
  if (std::ssize(candidates) <= count) return;
  std::nth_element(candidates.begin(), candidates.begin() + count, candidates.end(), is_better);
  candidates.resize(count);
}

struct Suppressor {
  const NonMaxSuppression& op;
  float overlap_threshold;
  double score_threshold;
  double sigma;

  bool passes(double score) const {
    return score > score_threshold || (op.keeps_threshold_score && score == score_threshold);
  }

  /// Those of a class's scores, which start at `first`, that pass.
  std::vector<Candidate> collect(const Numbers& scores, int64_t first, int64_t boxes, int64_t label) const {
    const float bound = std::nextafter(static_cast<float>(score_threshold), -HUGE_VALF);
    std::vector<Candidate> candidates;
    for (int64_t block = 0; block < boxes; block += kBlock) {
      if (block + kBlock <= boxes && scores.are_below(first + block, bound)) continue;
      for (int64_t index = block; index < std::min(block + kBlock, boxes); ++index) {
        if (passes(scores[first + index])) candidates.push_back({scores[first + index], label, index});
      }
    }
    return candidates;
  }

  /// Compares a candidate with the kept boxes that it has not met, which may lower its score.
  bool survives(Candidate& candidate, const Box& box, const KeptBoxes& kept, size_t count, float threshold) const {
    for (size_t& met = candidate.compared; met < count;) {
      const std::array<float, kBlock> overlaps = kept.overlaps(box, met);
      int above = 0;
      for (const float overlap : overlaps) above += overlap > threshold;
      const size_t end = std::min<size_t>((met / kBlock + 1) * kBlock, count);
      if (above == 0 && !(sigma > 0)) met = end;
      for (; met < end; ++met) {
        const float overlap = overlaps[met % kBlock];
        if (sigma > 0) candidate.score *= std::exp(-0.5 * overlap * overlap / sigma);
        if (overlap > threshold || !passes(candidate.score)) return false;
      }
    }
    return true;
  }

  /// A candidate whose score has decayed goes back on the heap, and later meets only the boxes that were kept since.
  std::vector<Candidate> select(std::vector<Candidate> heap, int64_t most, const Numbers& corners,
                                int64_t first) const {
    const auto is_worse = [](const Candidate& a, const Candidate& b) { return is_better(b, a); };
    std::ranges::make_heap(heap, is_worse);
    std::vector<Candidate> kept;
    KeptBoxes boxes(static_cast<float>(op.pixel_offset));
    float threshold = overlap_threshold;
    while (!heap.empty() && std::ssize(kept) < most) {
      std::ranges::pop_heap(heap, is_worse);
      Candidate& next = heap.back();
      const double score = next.score;
      Box box = {};
      for (int64_t i = 0; i < 4; ++i) box[i] = static_cast<float>(corners[first + 4 * next.index + i]);
      if (survives(next, box, boxes, kept.size(), threshold)) {
        if (next.score != score) {
          std::ranges::push_heap(heap, is_worse);
          continue;
        }
        boxes.add(box, kept.size());
        kept.push_back(next);
        if (op.eta < 1 && threshold > 0.5F) threshold *= static_cast<float>(op.eta);
      }
      heap.pop_back();
    }
    return kept;
  }
};

}  // namespace

void NonMaxSuppression::eval(Eval& e) const {
  const Numbers corners(e.input(0));
  const Numbers scores(e.input(1));
  const auto scalar = [&](int i) { return widen<double>(e.input(i))[0]; };
  const auto limit = [&](const Dim& most) { return std::max<int64_t>(e(most), 0); };
  const Suppressor suppressor{*this, static_cast<float>(scalar(2)), scalar(3), scalar(4)};
  const int64_t box_sets = e.input(0).shape()[1];
  const int64_t classes = e.input(1).size() == 0 ? 0 : e.input(1).shape()[1];
  const int64_t boxes = e.input(1).shape()[2];
  const std::span counts = e.output(5).elements<int64_t>();
  std::array<std::vector<double>, 5> results;
  for (int64_t image = 0; image < std::ssize(counts); ++image) {
    const auto first_corner = [&](int64_t label) { return (image * box_sets + label % box_sets) * boxes * 4; };
    std::vector<Candidate> kept;
    for (int64_t label = 0; label < classes; ++label) {
      if (label == background) continue;
      if (e.context.poll) e.context.poll();
      std::vector<Candidate> candidates = suppressor.collect(scores, (image * classes + label) * boxes, boxes, label);
      keep_best(candidates, limit(most_candidates));
      for (const Candidate& found :
           suppressor.select(std::move(candidates), limit(most_per_class), corners, first_corner(label)))
        kept.push_back(found);
    }
    keep_best(kept, limit(most_per_image));
    std::ranges::sort(kept, [&](const Candidate& a, const Candidate& b) {
      return by_score || a.label == b.label ? is_better(a, b) : a.label < b.label;
    });
    counts[image] = std::ssize(kept);
    for (const Candidate& found : kept) {
      results[0].push_back(static_cast<double>(image));
      results[1].push_back(static_cast<double>(found.label));
      results[2].push_back(static_cast<double>(found.index));
      results[3].push_back(found.score);
      for (int64_t i = 0; i < 4; ++i) results[4].push_back(corners[first_corner(found.label) + 4 * found.index + i]);
    }
  }
  e.define(count, std::ssize(results[0]));
  for (size_t i = 0; i < results.size(); ++i) narrow(results[i], e.output(i));
}

}  // namespace ferrule
