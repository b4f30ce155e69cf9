#include "ops/detection.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/scatter.h"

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

std::pair<Value, Value> halves(Value boxes) {
  const Values parts = split(boxes, -1, {2, 2});
  return {parts[0], parts[1]};
}

Value corners_around(Value center, Value size) {
  const Value half = size * 0.5;
  return concat({center - half, center + half}, -1);
}

/// The width and the height of each prior.
std::vector<double> prior_sizes(const Priors& priors) {
  constexpr size_t kMostListed = 1024;
  const std::vector<double>& least = priors.least_sizes;
  const std::vector<double>& most = priors.most_sizes;
  expect(most.empty() || most.size() == least.size(), "expected one max_size for each min_size");
  expect(std::max(least.size(), priors.ratios.size()) <= kMostListed, "there are more than {} sizes or ratios",
         kMostListed);
  std::vector<double> ratios = {1};
  for (const double ratio : priors.ratios) {
    if (std::ranges::any_of(ratios, [&](double known) { return std::abs(known - ratio) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (priors.flips) ratios.push_back(1 / ratio);
  }
  const size_t square_follows = priors.squares_first ? 0 : ratios.size() - 1;
  std::vector<double> sizes;
  for (size_t i = 0; i < least.size(); ++i) {
    for (size_t j = 0; j < ratios.size(); ++j) {
      sizes.insert(sizes.end(), {least[i] * std::sqrt(ratios[j]), least[i] / std::sqrt(ratios[j])});
      if (j == square_follows && !most.empty()) sizes.insert(sizes.end(), 2, std::sqrt(least[i] * most[i]));
    }
  }
  return sizes;
}

}  // namespace

Types NonMaxSuppression::infer(Builder& b, const Values& in) const {
  const auto [boxes, scores] = std::pair(in[0], in[1]);
  for (const Value input : in) expect_float(input);
  const std::string complaint = fmt::format("the boxes {} do not suit the scores {}", boxes.type(), scores.type());
  expect(boxes.rank() == 4 && scores.rank() == 3, "{}", complaint);
  b.require_equal(boxes.dim(0), scores.dim(0), complaint);
  b.require_equal_or_one(boxes.dim(1), scores.dim(1), complaint);
  b.require_equal(boxes.dim(2), scores.dim(2), complaint);
  b.require_equal(boxes.dim(3), 4, complaint);
  const Type numbers = {DType::i64, {count}};
  return {
      numbers, numbers, numbers, {scores.dtype(), {count}}, {boxes.dtype(), {count, 4}}, {DType::i64, {scores.dim(0)}}};
}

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

Detections suppress(Value boxes, Value scores, Operand overlap_threshold, Operand score_threshold, NonMaxSuppression op,
                    Operand sigma) {
  op.count = Dim::symbol();
  Values inputs = {boxes.rank() == 3 ? unsqueeze(boxes, {1}) : boxes, scores};
  for (const Operand& scalar : {overlap_threshold, score_threshold, sigma})
    inputs.push_back(reshape(scalar.beside(scores), {}));
  const Values results = boxes.builder().add_node(op, std::move(inputs));
  return {results[0], results[1], results[2], results[3], results[4], results[5]};
}

Value pad_per_image(Value rows, const Detections& detections, const Dim& width, double fill) {
  if (detections.counts.dim(0) == 1) {
    Shape after(rows.rank(), 0);
    after[0] = width - rows.dim(0);
    return unsqueeze(rows.builder().add(Pad{Shape(after.size(), 0), after}, {rows, scalar_like(rows, fill)}), {0});
  }
  const Value firsts = cumulate(Reduce::Kind::sum, detections.counts, 0, {.exclusive = true});
  const Value places = iota(rows.builder(), rows.dim(0)) - gather(firsts, detections.images, 0);
  Shape shape = rows.shape();
  shape[0] = width;
  shape.insert(shape.begin(), detections.counts.dim(0));
  return scatter_nd(full(rows.builder(), rows.dtype(), shape, fill), stack({detections.images, places}, 1), rows);
}

Value centers_to_corners(Value boxes) { return std::apply(corners_around, halves(boxes)); }

Value corners_to_centers(Value boxes, double pixel_offset) {
  const auto [low, high] = halves(boxes);
  const Value size = high - low + pixel_offset;
  return concat({low + size * 0.5, size}, -1);
}

Value ordered_corners(Value boxes) {
  const auto [first, second] = halves(boxes);
  return concat({minimum(first, second), maximum(first, second)}, -1);
}

Value prior_boxes(const Priors& priors, const Dim& rows, const Dim& columns, Value picture, Value step) {
  Builder& b = picture.builder();
  const std::vector<double> sizes = prior_sizes(priors);
  const Value centers = unsqueeze((grid_places(b, step.dtype(), rows, columns) + priors.offset) * step, {2});
  return corners_around(centers, b.constant(make_tensor(step.dtype(), {std::ssize(sizes) / 2, 2}, sizes))) /
         tile(picture, {2});
}

Value grid_places(Builder& b, DType dtype, const Dim& rows, const Dim& columns) {
  const Shape shape = {rows, columns};
  return stack(
      {broadcast_to(iota(b, columns, dtype), shape), broadcast_to(unsqueeze(iota(b, rows, dtype), {1}), shape)}, -1);
}

Value decode_boxes(Value deltas, Value anchors) {
  const auto [shift, growth] = halves(deltas);
  const auto [center, size] = halves(anchors);
  return corners_around(shift * size + center, exp(growth) * size);
}

}  // namespace ferrule
