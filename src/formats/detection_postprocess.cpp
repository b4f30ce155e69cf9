#include "formats/detection_postprocess.h"

#include "core/elements.h"
#include "ops/detection.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/sort.h"

namespace ferrule {

Values detection_postprocess(Value encodings, Value all_scores, Value anchors, Attributes& options) {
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
  expect(encodings.rank() == 3 && all_scores.rank() == 3 && min(min(most, per_box), classes).value() > 0,
         "cannot detect {} boxes of {} classes in {} and {}", most, classes, encodings.type(), all_scores.type());

  const Value deltas = narrow(encodings, 2, 0, 4) / anchors.builder().constant(make_tensor(DType::f32, {4}, scales));
  const Value boxes = decode_boxes(deltas, anchors);
  const Value scores = narrow(all_scores, 2, all_scores.dim(2) - classes, classes);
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

}  // namespace ferrule
