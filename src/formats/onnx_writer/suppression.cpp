#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "formats/onnx_writer/node_writer.h"
#include "ir/interpreter.h"
#include "ops/detection.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/sort.h"

// ONNX's NonMaxSuppression lists (image, class, box) triples. All else that ours does is spelled out around it.
namespace ferrule::onnx_writer {
namespace {

bool is_never_negative(Value x, int depth = 6) {
  if (x.node->is_constant)
    return std::ranges::all_of(widen<double>(evaluate(x)), [](double element) { return element >= 0; });
  if (depth > 0 && x.as<Binary>() && x.as<Binary>()->kind == Binary::Kind::mul)
    return is_never_negative(x.operand(0), depth - 1) && is_never_negative(x.operand(1), depth - 1);
  return x.as<Unary>() && x.as<Unary>()->kind == Unary::Kind::exp;
}

/// Whether the boxes come from `ordered_corners`, or from `decode_boxes` with sound anchors.
bool are_ordered(Value boxes) {
  using enum Binary::Kind;
  if (boxes.as<Reshape>()) boxes = boxes.operand(0);
  if (!boxes.as<Concat>() || boxes.node->inputs.size() != 2 || boxes.operand(0).dim(-1) != 2 || boxes.dim(-1) != 4)
    return false;
  const Value low = boxes.operand(0);
  const Value high = boxes.operand(1);
  if (low.node->inputs != high.node->inputs) return false;
  return (is_binary(low, min) && is_binary(high, max)) ||
         (is_binary(low, sub) && is_binary(high, add) && is_never_negative(low.operand(1)));
}

/// For such boxes, what `ordered_corners` was given, if that made them.
Value before_ordering(Value boxes) {
  const Value low = (boxes.as<Reshape>() ? boxes.operand(0) : boxes).operand(0);
  const Value half = low.operand(0);
  if (!is_binary(low, Binary::Kind::min) || half.node != low.operand(1).node) return {};
  const auto* split = half.as<OnnxNode>();
  const bool is_cut_in_two = split != nullptr && split->type == "Split" && split->results.size() == 2 &&
                             half != low.operand(1) && half.dim(-1) == 2 && half.operand(0).dim(-1) == 4;
  return is_cut_in_two ? half.operand(0) : Value();
}

/// Corners for ONNX, which sorts the ends of a box where we take an inverted one to be empty.
Value plain_corners(Value boxes, double pixel_offset) {
  const bool is_plain = pixel_offset == 0 && are_ordered(boxes);
  const Value unordered = is_plain ? before_ordering(boxes) : Value();
  boxes = cast(flatten(unordered ? reshape(unordered, boxes.shape()) : boxes, 0, 2), DType::f32);
  if (is_plain) return boxes;
  const Value low = narrow(boxes, -1, 0, 2);
  const Value high = narrow(boxes, -1, 2, 2);
  return concat({low, maximum(pixel_offset == 0 ? high : high + pixel_offset, low)}, -1);
}

/// The scores, with -inf for the boxes that are no candidates.
Value candidate_scores(const NodeWriter& w, const NonMaxSuppression& op) {
  Value scores = cast(w[1], DType::f32);
  if (op.background >= 0)
    scores = where(is_equal(positions(scores, 1), static_cast<double>(op.background)), -HUGE_VAL, scores);
  const Dim candidates =
      op.most_candidates.lowest() >= Dim::kLimit ? scores.dim(2) : clamp(op.most_candidates, 0, scores.dim(2));
  if (candidates == scores.dim(2)) return scores;
  const auto [best, places] = top_k(scores, 2, candidates);
  return w.emit_as(scores.type(), "ScatterElements", {full(w.b, DType::f32, scores.shape(), -HUGE_VAL), places, best},
                   {{"axis", 2}});
}

Value score_threshold(const NodeWriter& w, const NonMaxSuppression& op) {
  const Value threshold = cast(w[3], DType::f32);
  if (!op.keeps_threshold_score) return threshold;
  if (const auto known = scalar_of(threshold))
    return scalar_like(threshold, std::nextafter(static_cast<float>(*known), -HUGE_VALF));
  return threshold - maximum(abs(threshold) * 0x1p-23, 0x1p-126);
}

Value count_by_image(Value images, const Dim& batch) {
  Builder& b = images.builder();
  if (batch == 1) return b.sizes({images.dim(0)});
  return reduce(Reduce::Kind::sum, as_int64(is_equal(unsqueeze(images, {1}), iota(b, batch))), {0}, false);
}

/// The rows of the triples that stay, in their final order.
Value best_rows(const NonMaxSuppression& op, Value images, Value scores, const Dim& batch) {
  const bool is_limited = op.most_per_image.lowest() < Dim::kLimit;
  const Dim& found = images.dim(0);
  Value rows = top_k(scores, 0, batch == 1 && is_limited ? clamp(op.most_per_image, 0, found) : found).indices;
  if (batch != 1) {
    rows = gather(rows, sort(gather(images, rows, 0), 0).indices, 0);
    const Value firsts = cumulate(Reduce::Kind::sum, count_by_image(images, batch), 0, {.exclusive = true});
    const Value places = iota(rows.builder(), found) - gather(firsts, images, 0);
    if (is_limited) rows = compress(rows, is_less(places, size_like(places, op.most_per_image)), 0);
  }
  return op.by_score ? rows : sort(rows, 0).values;
}

Values write_suppression(const NodeWriter& w, const NonMaxSuppression& op) {
  expect(scalar_of(w[4]) == 0, "there is no soft non-maximum suppression");
  expect(op.eta >= 1, "there is no non-maximum suppression with an adaptive threshold");
  const Dim& batch = w[1].dim(0);
  const Dim& classes = w[1].dim(1);
  const bool shares_boxes = w[0].dim(1) == 1;
  const Value boxes = shares_boxes ? w[0] : broadcast_to(w[0], {batch, classes, w[0].dim(2), 4});
  Value scores = candidate_scores(w, op);
  if (!shares_boxes) scores = unsqueeze(flatten(scores, 0, 2), {1});  // Each class becomes an image.
  Value triples = w.emit_as({DType::i64, {Dim::symbol(), 3}}, "NonMaxSuppression",
                            {plain_corners(boxes, op.pixel_offset), scores,
                             w.b.size(min(min(op.most_per_class, op.most_per_image), INT32_MAX)),
                             cast(w[2], DType::f32), score_threshold(w, op)});
  const auto column = [&](int i) { return gather(triples, w.b.size(i), 1); };
  if (!shares_boxes) {
    const Value count = w.b.size(classes);
    triples = stack({column(0) / count, binary(Binary::Kind::mod, column(0), count), column(2)}, 1);
  }
  const auto look_up = [&](Value table, Value coordinates, Shape item) {
    item.insert(item.begin(), triples.dim(0));
    return w.emit_as(table.type().with(item), "GatherND", {table, coordinates});
  };
  if (classes != 1 && (op.by_score || op.most_per_image.lowest() < Dim::kLimit)) {
    triples = gather(triples, best_rows(op, column(0), look_up(w[1], triples, {}), batch), 0);
  }
  const Value kept = !shares_boxes ? look_up(boxes, triples, {4})
                     : batch == 1  ? gather(flatten(boxes, 0, 3), column(2), 0)
                                   : look_up(flatten(boxes, 0, 2), gather(triples, w.list({0, 2}), 1), {4});
  return {column(0), column(1), column(2), look_up(w[1], triples, {}), kept, count_by_image(column(0), batch)};
}

constexpr Row kRows[] = {idiom<NonMaxSuppression, write_suppression>(), row<NonMaxSuppression, write_suppression>()};

}  // namespace

std::span<const Row> suppression_rows() { return kRows; }

}  // namespace ferrule::onnx_writer
