#include "core/elements.h"
#include "formats/tflite/table.h"
#include "ops/detection.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/sort.h"

namespace ferrule::tflite {
namespace {

/// Takes boxes, scores, the most to keep, two thresholds, and in the soft form a sigma. Results are padded with zeros.
Values non_max_suppression(Reader& n, bool is_soft) {
  const Dim most = n.size(2);
  // Here an overlap that equals the threshold also suppresses.
  const Value just_under = n.input(3) * (1 - 0x1p-24) - 0x1p-126;
  const Detections kept = suppress(ordered_corners(with_rank(n.input(0), 3)), with_rank(n.input(1), 3), just_under,
                                   n.input(4), {.most_per_class = most}, is_soft ? Operand(n.input(5)) : Operand(0.0));
  const auto padded = [&](Value rows) { return reshape(pad_per_image(rows, kept, most), {most}); };
  const Value count = reshape(kept.counts, {});
  return is_soft ? Values{padded(kept.indices), padded(kept.scores), count} : Values{padded(kept.indices), count};
}

/// The head of an SSD. Takes encodings [1, anchors, 4 or more], scores [1, anchors, background and classes] and the
/// anchors, and gives boxes, classes, scores and their number.
Values detection_postprocess(Reader& n) {
  Attributes options = n.custom_options();
  options.dismiss(
      {"_output_quantized", "_output_types", "_output_shapes", "_support_output_type_float_in_quantized_op", "T"});
  const Dim most = options.integer("max_detections");
  const Dim per_box = options.integer("max_classes_per_detection");
  const Dim per_class = options.integer("detections_per_class", 100);
  const Dim classes = options.integer("num_classes");
  const bool is_by_class = options.flag("use_regular_nms");
  const double overlap = options.number("nms_iou_threshold");
  const double threshold = options.number("nms_score_threshold");
  std::vector<double> scales;
  for (const char* name : {"y_scale", "x_scale", "h_scale", "w_scale"}) scales.push_back(options.number(name));
  options.expect_all_read();
  expect(n.input(0).rank() == 3 && n.input(1).rank() == 3 && min(min(most, per_box), classes).value() > 0,
         "cannot detect {} boxes of {} classes in {} and {}", most, classes, n.input(0).type(), n.input(1).type());

  const Value deltas = narrow(n.real(0), 2, 0, 4) / n.b.constant(make_tensor(DType::f32, {4}, scales));
  const Value boxes = decode_boxes(deltas, n.real(2));
  const Value scores = narrow(n.real(1), 2, n.input(1).dim(2) - classes, classes);
  NonMaxSuppression op = {.most_per_image = most, .keeps_threshold_score = true, .by_score = true};
  op.most_per_class = is_by_class ? min(per_class, most) : most;
  const Dim rows = most * per_box;
  if (is_by_class) {
    const Detections kept = suppress(boxes, transpose_matrices(scores), overlap, threshold, op);
    return {pad_per_image(kept.boxes, kept, rows), pad_per_image(cast(kept.classes, DType::f32), kept, rows),
            pad_per_image(kept.scores, kept, rows), cast(kept.counts, DType::f32)};
  }
  // Boxes compete by their best scores, and each that stays has a row for each of its best classes.
  const Detections kept =
      suppress(boxes, transpose_matrices(reduce(Reduce::Kind::max, scores, {2})), overlap, threshold, op);
  const Sorted best = top_k(gather_nd(scores, stack({kept.images, kept.indices}, 1)), 1, min(per_box, classes));
  const auto laid_out = [&](Value x) {
    Shape after(x.rank(), 0);
    after[1] = per_box - x.dim(1);
    return flatten(pad_per_image(pad(x, Shape(x.rank(), 0), after), kept, most), 1, 3);
  };
  return {laid_out(tile(unsqueeze(kept.boxes, {1}), {1, best.values.dim(1), 1})),
          laid_out(cast(best.indices, DType::f32)), laid_out(best.values), cast(kept.counts, DType::f32)};
}

constexpr Row kRows[] = {
    {"NON_MAX_SUPPRESSION_V4", 0, [](Reader& n) { return non_max_suppression(n, false); }},
    {"NON_MAX_SUPPRESSION_V5", 0, [](Reader& n) { return non_max_suppression(n, true); }},
    {"TFLite_Detection_PostProcess", 0, detection_postprocess},
};

}  // namespace

Rows detection_rows() { return kRows; }

}  // namespace ferrule::tflite
