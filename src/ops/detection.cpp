#include "ops/detection.h"

#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/scatter.h"

namespace ferrule {
namespace {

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
