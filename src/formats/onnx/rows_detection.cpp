#include <cmath>

#include "formats/onnx/table.h"
#include "ops/detection.h"
#include "ops/movement.h"
#include "ops/roi.h"

namespace ferrule::onnx {
namespace {

Value non_max_suppression(NodeReader& n) {
  const Value boxes = n.flag("center_point_box") ? centers_to_corners(n.input(0)) : ordered_corners(n.input(0));
  const auto threshold = [&](size_t i, double absent) { return n.has_input(i) ? Operand(n.input(i)) : absent; };
  const Detections found =
      suppress(boxes, n.input(1), threshold(3, 0), threshold(4, -HUGE_VAL),
               {.most_per_class = n.has_input(2) ? n.size(2) : 0, .keeps_threshold_score = !n.has_input(4)});
  return stack({found.images, found.classes, found.indices}, 1);
}

Value roi_align(NodeReader& n) {
  const RoiPool op = {
      .kind = n.choice("mode", {"avg", "max"}) == 0 ? RoiPool::Kind::align_mean : RoiPool::Kind::align_max,
      .rows = n.integer("output_height", 1),
      .columns = n.integer("output_width", 1),
      .scale = n.number("spatial_scale", 1),
      .samples = n.integer("sampling_ratio", 0),
      .half_pixel =
          n.opset >= 16 && n.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0,
  };
  return roi_pool(n.input(0), n.input(1), n.input(2), op);
}

Value max_roi_pool(NodeReader& n) {
  const Sizes cells = n.integers("pooled_shape");
  expect(cells.size() == 2, "the pooled shape {} is not a height and a width", cells);
  const Values regions = split(n.input(1), 1, {1, 4});
  return roi_pool(n.input(0), regions[1], squeeze(regions[0], {1}),
                  {RoiPool::Kind::max, cells[0], cells[1], n.number("spatial_scale", 1)});
}

constexpr Row kRows[] = {
    {"MaxRoiPool", 1, max_roi_pool},
    {"NonMaxSuppression", 10, non_max_suppression},
    {"RoiAlign", 10, roi_align},
};

}  // namespace

Rows detection_rows() { return kRows; }

}  // namespace ferrule::onnx
