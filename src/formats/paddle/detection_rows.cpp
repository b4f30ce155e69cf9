// The heads of SSD, YOLO and R-CNN detectors. Boxes are corners (x1, y1, x2, y2).
#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "formats/paddle/node_reader.h"
#include "ops/activation.h"
#include "ops/detection.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/range.h"
#include "ops/roi.h"
#include "ops/scatter.h"
#include "ops/sort.h"

namespace ferrule::paddle {
namespace {

using Numbers = Attributes::Numbers;

Value vector_like(Value x, const Numbers& numbers) {
  return x.builder().constant(make_tensor(x.dtype(), {std::ssize(numbers)}, numbers));
}

/// The column and the row of each place of a feature map [batch, channels, rows, columns], as [rows, columns, 2].
Value cells_of(Value map) {
  expect(map.rank() == 4, "{} is not a feature map", map.type());
  return grid_places(map.builder(), map.dtype(), map.dim(2), map.dim(3));
}

Value width_and_height(Value map) { return cast(map.builder().sizes({map.dim(3), map.dim(2)}), map.dtype()); }

Value yolo_box(NodeReader& n) {
  Value x = n.input();
  const Value cells = cells_of(x);
  const Value grid = width_and_height(x);
  const Value anchors = reshape_with_rest(vector_like(x, n.numbers("anchors")), {-1, 1, 1, 2});
  const Dim& count = anchors.dim(0);
  const int64_t classes = n.integer("class_num");
  const Shape places = {x.dim(0), count, x.dim(2), x.dim(3)};
  const double overlap_weight = n.number("iou_aware_factor", 0.5);
  Value overlap;
  if (n.flag("iou_aware")) {
    overlap = unsqueeze(sigmoid(narrow(x, 1, 0, count)), {-1});
    x = slice(x, 1, count, Dim::kLimit);
  }
  x = move_axis(reshape(x, {places[0], count, Dim(classes) + 5, places[2], places[3]}), 2, -1);
  const Values parts = split(x, -1, {2, 2, 1, classes});
  Value confidence = sigmoid(parts[2]);
  if (overlap) confidence = power(confidence, 1 - overlap_weight) * power(overlap, overlap_weight);

  const Value picture = unsqueeze(reverse(cast(n.input("ImgSize"), x.dtype()), 1), {1, 2, 3});
  const double spread = n.number("scale_x_y", 1);
  const Value center = (sigmoid(parts[0]) * spread + (cells - (spread - 1) / 2)) * (picture / grid);
  const Value half = exp(parts[1]) * (anchors * picture / (grid * (2 * n.number("downsample_ratio", 32))));
  Values corners = {center - half, center + half};
  if (n.flag("clip_bbox", true)) corners = {relu(corners[0]), minimum(corners[1], picture - 1)};
  const Value is_weak = is_less(confidence, n.number("conf_thresh", 0.01));
  n.set("Scores", flatten(sigmoid(parts[3]) * where(is_weak, 0, confidence), 1, 4));
  return flatten(where(is_weak, 0, concat(corners, -1)), 1, 4);
}

Value prior_box(NodeReader& n) {
  const Value map = n.input("Input");
  const Value picture = cast(width_and_height(n.input("Image")), map.dtype());
  const Numbers steps = {n.number("step_w", 0), n.number("step_h", 0)};
  const Value step = steps[0] == 0 || steps[1] == 0 ? picture / width_and_height(map) : vector_like(map, steps);
  const Priors priors = {n.numbers("min_sizes"),
                         n.numbers("max_sizes", {}),
                         n.numbers("aspect_ratios", {}),
                         n.flag("flip", true),
                         n.flag("min_max_aspect_ratios_order"),
                         n.number("offset", 0.5)};
  const Value boxes = prior_boxes(priors, map.dim(2), map.dim(3), picture, step);
  n.set("Variances", broadcast_to(vector_like(map, n.numbers("variances")), boxes.shape()));
  return n.flag("clip", true) ? clamp(boxes, 0, 1) : boxes;
}

/// With an offset of 1, a box includes its last row and column of pixels.
Value decode(Value deltas, Value anchors, double offset) {
  if (offset == 0) return decode_boxes(deltas, corners_to_centers(anchors));
  const Value last_pixel = vector_like(anchors, {0, 0, offset, offset});
  return decode_boxes(deltas, corners_to_centers(anchors + last_pixel)) - last_pixel;
}

Value box_coder(NodeReader& n) {
  Value priors = n.input("PriorBox");
  const Value targets = n.input("TargetBox");
  const double offset = n.flag("box_normalized", true) ? 0 : 1;
  const Numbers stated = n.numbers("variance", {});
  Value variances = n.optional("PriorBoxVar");
  if (!variances) variances = vector_like(priors, stated.empty() ? Numbers(4, 1) : stated);
  const bool along_rows = n.integer("axis", 0) == 1;
  if (n.choice("code_type", {"encode_center_size", "decode_center_size"}) == 1) {
    if (along_rows) priors = unsqueeze(priors, {1});
    if (along_rows && variances.rank() == 2) variances = unsqueeze(variances, {1});
    return decode(targets * variances, priors, offset);
  }
  const Values prior = split(corners_to_centers(priors + vector_like(priors, {0, 0, offset, offset})), -1, {2, 2});
  const Values target = split(unsqueeze(targets, {1}), -1, {2, 2});
  const Value moves = ((target[0] + target[1]) / 2 - prior[0]) / prior[1];
  return concat({moves, log(abs((target[1] - target[0] + offset) / prior[1]))}, -1) / variances;
}

/// The image of each region, from the counts of regions. Without them there is one image.
Value images_of(NodeReader& n, Value regions) {
  const Value counts = n.optional("RoisNum");
  return counts && counts.dim(0) != 1 ? owners(counts, regions.dim(0)) : full(n.b, DType::i64, {regions.dim(0)}, 0);
}

Value roi_row(NodeReader& n) {
  if (!n.optional("RoisNum")) n.b.require_equal(n.input().dim(0), 1, "several images need the input \"RoisNum\"");
  const RoiPool op = {n.op.type == "roi_align" ? RoiPool::Kind::align_mean : RoiPool::Kind::max,
                      n.integer("pooled_height", 1),
                      n.integer("pooled_width", 1),
                      n.number("spatial_scale", 1),
                      std::max<int64_t>(n.integer("sampling_ratio", 0), 0),
                      n.flag("aligned")};
  return roi_pool(n.input(), n.input("ROIs"), images_of(n, n.input("ROIs")), op);
}

Dim limit(int64_t count) { return count < 0 ? Dim::kLimit : count; }

NonMaxSuppression class_options(NodeReader& n) {
  return {.most_candidates = limit(n.integer("nms_top_k")),
          .most_per_image = limit(n.integer("keep_top_k")),
          .background = n.integer("background_label", 0),
          .eta = n.number("nms_eta", 1),
          .pixel_offset = n.flag("normalized", true) ? 0.0 : 1.0};
}

/// Sets "Index" and the counts, and returns rows of a label, a score and a box.
Value emit(NodeReader& n, const Detections& found, Value indices, std::string_view counts) {
  n.set("Index", unsqueeze(cast(indices, DType::i32), {1}));
  n.set(counts, cast(found.counts, DType::i32));
  return concat({unsqueeze(cast(found.classes, found.boxes.dtype()), {1}), unsqueeze(found.scores, {1}), found.boxes},
                1);
}

Detections suppress_classes(NodeReader& n, Value boxes, Value scores) {
  return suppress(boxes, scores, n.number("nms_threshold", 0.3), n.number("score_threshold"), class_options(n));
}

/// For boxes [regions, classes, 4] of all images together. Each image sees those of the others with no score.
Value suppress_regions(NodeReader& n) {
  const Dim images = n.optional("RoisNum") ? n.input("RoisNum").dim(0) : 1;
  const Value is_own = is_equal(unsqueeze(iota(n.b, images), {1, 2}), images_of(n, n.input("Scores")));
  const Value scores = where(is_own, transpose_matrices(n.input("Scores")), -HUGE_VAL);
  const Value boxes = broadcast_to(move_axis(n.input("BBoxes"), 0, 1), {images, scores.dim(1), scores.dim(2), 4});
  Detections found = suppress_classes(n, boxes, scores);
  // Here a class is listed by region, and not by score.
  const Value classes = n.b.size(scores.dim(1));
  const Value group = (found.images * classes + found.classes) * n.b.size(scores.dim(2));
  const Value order = sort(group + found.indices, 0).indices;
  for (Value* member : {&found.indices, &found.scores, &found.boxes}) *member = gather(*member, order, 0);
  return emit(n, found, found.indices * classes + found.classes, "NmsRoisNum");
}

Value suppress_images(NodeReader& n) {
  n.optional("RoisNum");
  const Detections found = suppress_classes(n, n.input("BBoxes"), n.input("Scores"));
  return emit(n, found, found.images * n.b.size(n.input("Scores").dim(2)) + found.indices, "NmsRoisNum");
}

Value multiclass_nms(NodeReader& n) {
  const Value rows = n.input("Scores").rank() == 2 ? suppress_regions(n) : suppress_images(n);
  if (n.count("Index") > 0) return rows;
  const Dim none = equal(rows.dim(0), 0);  // Is then told by a lone -1.
  return pad(rows, {0, 0}, {none, none * -5}, scalar_like(rows, -1));
}

/// Of boxes [..., 4]. One whose corners are the wrong way round has none.
Value area(Value low, Value high, double offset) {
  const Value sides = high - low;
  return reduce(Reduce::Kind::product, where(is_less(sides, 0), 0, sides + offset), {-1}, false);
}

/// The intersection over union of each pair of boxes [..., count, 4].
Value overlaps(Value boxes, double offset) {
  const Values one = split(unsqueeze(boxes, {-2}), -1, {2, 2});
  const Values other = split(unsqueeze(boxes, {-3}), -1, {2, 2});
  const Value shared = area(maximum(one[0], other[0]), minimum(one[1], other[1]), offset);
  return where(is_less(0, shared), shared / (area(one[0], one[1], offset) + area(other[0], other[1], offset) - shared),
               0);
}

/// Each score decays by its box's overlaps with better ones, less so where those are themselves overlapped.
Value matrix_nms(NodeReader& n) {
  using enum Reduce::Kind;
  const Value scores = n.input("Scores");
  NonMaxSuppression op = class_options(n);
  const double threshold = n.number("score_threshold");
  const Value passing = reduce(sum, cast(is_less(threshold, scores), DType::i64), {2});
  const Dim count = clamp(n.b.read_sizes(reduce(max, passing, {0, 1}))[0], 1, op.most_candidates);
  const Sorted best = top_k(scores, 2, count);
  const Value boxes = gather_batched(n.input("BBoxes"), best.indices, 1, 1);

  const Value overlap = triangle(overlaps(boxes, op.pixel_offset), true, 1);  // [better, worse]
  const Value own = transpose_matrices(reduce(max, overlap, {2}));
  const double sigma = n.number("gaussian_sigma", 2);
  const Value decay = n.flag("use_gaussian") ? exp((own * own - overlap * overlap) * sigma)
                                             : where(is_less(own, 1), (1 - overlap) / (1 - own), 1);
  const Value decayed = where(is_less(threshold, best.values), best.values * reduce(min, decay, {2}, false), -HUGE_VAL);
  op.by_score = true;
  const Detections found = suppress(boxes, decayed, 1.0, n.number("post_threshold", 0), op);
  const Value indices = gather_nd(best.indices, stack({found.images, found.classes, found.indices}, 1));
  return emit(n, found, found.images * n.b.size(scores.dim(2)) + indices, "RoisNum");
}

/// The boxes come in the order of their scores.
Value nms(NodeReader& n) {
  const Value boxes = with_rank(n.input("Boxes"), 3);
  const Value scores = full(n.b, boxes.dtype(), {1, 1, boxes.dim(1)}, 1);
  return suppress(boxes, scores, n.number(n.either("iou_threshold", "threshold"), 1), 0.0, {}).indices;
}

Value generate_proposals(NodeReader& n) {
  const double offset = n.flag("pixel_offset", true) ? 1 : 0;
  const auto most = [&](std::string_view name) { return n.integer(name) > 0 ? n.integer(name) : Dim::kLimit; };
  const Value scores = as_matrix(move_axis(n.input("Scores"), 1, -1), 1);
  const Shape rows = {scores.dim(1), 4};
  const Sorted best = top_k(scores, 1, min(most(n.either("pre_nms_topN", "pre_nms_top_n")), rows[0]));
  const auto chosen = [&](std::string_view slot) { return gather(reshape(n.input(slot), rows), best.indices, 0); };
  const Value deltas = reshape(move_axis(n.input("BboxDeltas"), 1, -1), {scores.dim(0), rows[0], 4});
  const double most_growth = std::log(1000.0 / 16);
  const Value moves = minimum(gather_batched(deltas, best.indices, 1, 1) * chosen("Variances"),
                              vector_like(deltas, {HUGE_VAL, HUGE_VAL, most_growth, most_growth}));
  const Value picture = unsqueeze(reverse(narrow(n.input("ImShape"), 1, 0, 2), 1), {1});
  const Value boxes = relu(minimum(decode(moves, chosen("Anchors"), offset), concat({picture, picture}, -1) - offset));

  const Values corners = split(boxes, -1, {2, 2});
  const Value shortest = reduce(Reduce::Kind::min, corners[1] - corners[0] + offset, {2}, false);
  const Value is_large = is_less_equal(std::max(n.number("min_size"), 1.0), shortest);
  // An image with no large box gets one of zeros.
  const Value is_stand_in = ~reduce(Reduce::Kind::max, is_large, {1}) & is_equal(positions(is_large, 1), 0);
  const Value kept_scores = where(is_large, best.values, where(is_stand_in, scalar_like(scores, 0), -HUGE_VAL));
  const double threshold = n.number("nms_thresh");
  const Dim kept = most(n.either("post_nms_topN", "post_nms_top_n"));
  const Detections found = suppress(
      where(unsqueeze(is_large, {2}), boxes, 0), unsqueeze(kept_scores, {1}), threshold > 0 ? threshold : 1, -HUGE_VAL,
      {.most_per_class = threshold > 0 ? kept : Dim::kLimit, .eta = n.number("eta"), .pixel_offset = offset});
  n.set("RpnRoiProbs", unsqueeze(found.scores, {1}));
  n.set("RpnRoisNum", cast(found.counts, DType::i32));
  return found.boxes;
}

/// Sorts regions into the levels of a feature pyramid by their size.
Value distribute_proposals(NodeReader& n) {
  const Value regions = n.input("FpnRois");
  const Values corners = split(regions, 1, {2, 2});
  const Value side = sqrt(area(corners[0], corners[1], n.flag("pixel_offset", true) ? 1 : 0));
  const Value octaves = log(cast(side, DType::f64) / n.number("refer_scale") + 1e-6) / std::log(2.0);
  const Value level = clamp(floor(octaves + n.number("refer_level")), n.number("min_level"), n.number("max_level"));
  const Value counts = n.optional("RoisNum");
  const Value images = images_of(n, regions);
  Values members;
  Values boxes;
  Values level_counts;
  for (int64_t i = 0; i < n.count("MultiFpnRois"); ++i) {
    const Value is_member = is_equal(level, n.number("min_level") + static_cast<double>(i));
    boxes.push_back(gather(regions, members.emplace_back(nonzero_offsets(is_member)), 0));
    level_counts.push_back(
        reduce_segments(Reduce::Kind::sum, cast(is_member, DType::i32), images, counts ? counts.dim(0) : 1));
  }
  n.set("MultiFpnRois", boxes);
  n.set("MultiLevelRoIsNum", level_counts);
  n.set("RestoreIndex", reshape(cast(sort(concat(members, 0), 0).indices, DType::i32), {regions.dim(0), 1}));
  return {};
}

constexpr Row kRows[] = {
    {"box_coder", kSame, "PriorBox PriorBoxVar TargetBox > OutputBox", box_coder},
    {"distribute_fpn_proposals", kSame, "FpnRois RoisNum > MultiFpnRois MultiLevelRoIsNum RestoreIndex",
     distribute_proposals},
    {"generate_proposals_v2", "generate_proposals",
     "Scores BboxDeltas ImShape Anchors Variances > RpnRois RpnRoiProbs RpnRoisNum", generate_proposals},
    {"matrix_nms", kSame, "BBoxes Scores > Out Index RoisNum", matrix_nms},
    {"multiclass_nms multiclass_nms2 multiclass_nms3", "multiclass_nms3",
     "BBoxes Scores RoisNum > Out Index NmsRoisNum", multiclass_nms},
    {"nms", kSame, "Boxes > KeepBoxesIdxs", nms},
    {"prior_box", kSame, "Input Image > Boxes Variances", prior_box},
    {"roi_align roi_pool", kSame, "X ROIs RoisNum > Out Argmax", roi_row},
    {"yolo_box", kSame, "X ImgSize > Boxes Scores", yolo_box},
};

}  // namespace

std::span<const Row> detection_rows() { return kRows; }

}  // namespace ferrule::paddle
