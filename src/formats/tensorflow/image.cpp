#include <cmath>
#include <numbers>

#include "formats/detection_postprocess.h"
#include "formats/tensorflow/table.h"
#include "ops/activation.h"
#include "ops/detection.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/resize.h"

// Resizing, cropping and non-maximum suppression.
namespace ferrule::tensorflow {
namespace {

using Coordinates = Resize::Coordinates;

Shape height_and_width(Shape size) {
  expect(size.size() == 2, "expected a height and a width, got {}", size);
  return size;
}

Resize resize_of(NodeReader& n, Filter::Kind kind) {
  const Value x = n.input(0, 4);
  const Shape size = height_and_width(n.sizes(1));
  for (const Dim& side : size) n.b.require_at_least(side, 1, "the new size is not positive");
  Resize op = {{x.dim(0), size[0], size[1], x.dim(3)}, {kind}};
  if (n.flag("half_pixel_centers")) {
    op.coordinates = kind == Filter::Kind::nearest ? Coordinates::half_pixel_for_nearest : Coordinates::half_pixel;
  }
  if (n.flag("align_corners")) {
    expect(op.coordinates == Coordinates::asymmetric, "align_corners and half_pixel_centers exclude each other");
    op.coordinates = Coordinates::align_corners;
    op.filter.rounding = Filter::Rounding::half_up;
  }
  return op;
}

Value as_float32(Value x) { return cast(x, DType::f32); }

/// The input pixels to an output pixel along an axis.
Value pitch(Value x, const Resize& op, int axis) {
  const Dim trim = op.coordinates == Coordinates::align_corners ? less(1, op.shape[axis]) : 0;
  return size_like(x, x.dim(axis) - trim) / size_like(x, op.shape[axis] - trim);
}

/// TensorFlow looks cubic weights up in a table, which rounds each coordinate to 1/1024 of a pixel.
Results resize_cubic(NodeReader& n) {
  constexpr int kSteps = 1024;
  Resize op = resize_of(n, Filter::Kind::cubic);
  op.exclude_outside = op.coordinates == Coordinates::half_pixel;
  if (op.exclude_outside) op.filter.cubic_a = -0.5;
  Value x = as_float32(n.input(0));
  for (int factor = 1; factor < kSteps && op.coordinates != Coordinates::align_corners; factor *= 2) {
    if (op.shape[1] == x.dim(1) * factor && op.shape[2] == x.dim(2) * factor) return resize(x, op);  // Nothing rounds.
  }
  for (const int axis : {1, 2}) {
    const double shift = op.exclude_outside ? 0.5 : 0;
    const Value exact = (iota(n.b, op.shape[axis], DType::f32) + shift) * pitch(x, op, axis) - shift;
    Value total = scalar_like(x, 0);
    Value weights = total;
    for (auto [position, weight] : op.filter.taps(round(exact * kSteps) / kSteps)) {
      if (op.exclude_outside) weight = where(is_inside(position, x.dim(axis)), weight, 0);
      const Value pixels = gather(x, fold_positions(position, x.dim(axis), Border::edge), axis);
      total = total + pixels * along(weight, pixels, axis);
      weights = weights + weight;
    }
    x = total / along(weights, total, axis);
  }
  return x;
}

/// Each output pixel is the mean of the area that it covers. The last input pixel reaches on without end.
Results resize_area(NodeReader& n) {
  const Resize op = resize_of(n, Filter::Kind::linear);
  Value x = as_float32(n.input(0));
  for (const int axis : {1, 2}) {
    const Value width = pitch(x, op, axis);
    const Value cell = iota(n.b, op.shape[axis], DType::f32);
    const Value pixel = unsqueeze(iota(n.b, x.dim(axis), DType::f32), {1});
    const Value pixel_end = where(is_less(pixel + 1, size_like(x, x.dim(axis))), pixel + 1, HUGE_VAL);
    const Value shares = relu(minimum((cell + 1) * width, pixel_end) - maximum(cell * width, pixel)) / width;
    x = move_axis(matmul(move_axis(x, axis, -1), shares), -1, axis);
  }
  return x;
}

/// The weight of a pixel at a distance, for the kernel of a ScaleAndTranslate.
Value kernel_weight(NodeReader& n, Value distance) {
  const auto kernel =
      n.choice("kernel_type", {"lanczos3", "lanczos1", "lanczos5", "triangle", "keyscubic", "gaussian"});
  if (kernel == 3 || kernel == 4)
    return Filter{.kind = kernel == 3 ? Filter::Kind::linear : Filter::Kind::cubic, .cubic_a = -0.5}.weight(distance);
  if (kernel == 5) return where(is_less(distance, 1.5), exp(-2 * distance * distance), 0);
  const double radius = kernel == 0 ? 3 : kernel == 1 ? 1 : 5;
  const Value angle = maximum(distance, 1e-4) * std::numbers::pi;
  const Value sines = unary(Unary::Kind::sin, angle) * unary(Unary::Kind::sin, angle / radius);
  return where(is_less(distance, radius), radius * sines / (angle * angle), 0);
}

/// What `tf.image.resize` uses to smooth, and for its longer kernels. Takes the images, a size, scales and shifts.
Results scale_and_translate(NodeReader& n) {
  const Shape size = height_and_width(n.shape(1));
  Value x = as_float32(n.input(0, 4));
  for (const int axis : {1, 2}) {
    const Value step = 1 / narrow(n.input(2, 1), 0, axis - 1, 1);
    const Value center = (iota(n.b, size[axis - 1], DType::f32) + 0.5 - narrow(n.input(3, 1), 0, axis - 1, 1)) * step;
    const Value distance = abs(unsqueeze(iota(n.b, x.dim(axis), DType::f32), {1}) + 0.5 - center);
    const Value weights = kernel_weight(n, n.flag("antialias", true) ? distance / maximum(step, 1) : distance);
    const Value total = sum(weights, {0});
    const Value is_seen = is_less_equal(0, center) & is_less_equal(center, size_like(x, x.dim(axis)));
    x = move_axis(matmul(move_axis(x, axis, -1), where(is_seen & ~is_equal(total, 0), weights / total, 0)), -1, axis);
  }
  return x;
}

Results crop(NodeReader& n) {
  const Shape size = height_and_width(n.shape(3));
  const bool is_linear = n.choice("method", {"bilinear", "nearest"}) == 0;
  const Filter filter = {is_linear ? Filter::Kind::linear : Filter::Kind::nearest, Filter::Rounding::half_up};
  return crop_and_resize(as_float32(n.input(0)), n.input(1), n.input(2), size[0], size[1], filter,
                         n.number("extrapolation_value", 0));
}

/// Each version adds an input: boxes, scores, a count; the overlap threshold; the score threshold; a sigma.
Results suppress_boxes(NodeReader& n) {
  const Value scores = n.input(1, 1);
  const auto optional = [&](int i, double absent) {
    return i < std::ssize(n.inputs) ? cast(n.input(i, 0), scores.dtype()) : scalar_like(scores, absent);
  };
  const Value sigma = optional(5, 0);
  const Value overlap = where(is_less(0, sigma), 1, optional(3, n.number("iou_threshold", 0.5)));
  const Dim most = n.size(2);
  const Detections kept = suppress(with_rank(ordered_corners(n.input(0, 2)), 3), with_rank(scores, 3), overlap,
                                   optional(4, lowest_of(scores.dtype())), {.most_per_class = most}, sigma);
  const Dim count = kept.indices.dim(0);
  const Dim spare = n.flag("pad_to_max_output_size") ? most - count : 0;
  Results results = pad(cast(kept.indices, DType::i32), {0}, {spare});
  if (n.inputs.size() > 5) results.push_back(pad(kept.scores, {0}, {spare}));
  results.push_back(cast(n.b.size(count), DType::i32));
  return results;
}

Results suppress_by_class(NodeReader& n) {
  const auto [boxes, scores] = std::pair(move_axis(n.input(0, 4), 1, 2), move_axis(n.input(1, 3), 1, 2));
  const auto [per_class, total] = std::pair(n.size(2), n.size(3));
  const Dim width = n.flag("pad_per_class") ? min(total, per_class * scores.dim(1)) : total;
  const Detections kept = suppress(ordered_corners(boxes), scores, n.input(4, 0), n.input(5, 0),
                                   {.most_per_class = per_class, .most_per_image = width, .by_score = true});
  const Value source = kept.classes * n.b.size(less(1, boxes.dim(1)));  // The classes may share their boxes.
  const Value corners = gather_nd(boxes, stack({kept.images, source, kept.indices}, 1));
  return {pad_per_image(n.flag("clip_boxes", true) ? clamp(corners, 0, 1) : corners, kept, width),
          pad_per_image(kept.scores, kept, width), pad_per_image(as_float32(kept.classes), kept, width),
          cast(kept.counts, DType::i32)};
}

constexpr Row kRows[] = {
    {"CropAndResize", crop},
    {"ScaleAndTranslate", scale_and_translate},
    {"ResizeArea", resize_area},
    {"ResizeBicubic", resize_cubic},
    {"ResizeBilinear",
     [](NodeReader& n) -> Results { return resize(as_float32(n.input(0)), resize_of(n, Filter::Kind::linear)); }},
    {"ResizeNearestNeighbor",
     [](NodeReader& n) -> Results { return resize(n.input(0), resize_of(n, Filter::Kind::nearest)); }},

    {"CombinedNonMaxSuppression", suppress_by_class, "nmsed_boxes nmsed_scores nmsed_classes valid_detections"},
    {"NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3", suppress_boxes},
    {"NonMaxSuppressionV4", suppress_boxes, "selected_indices valid_outputs"},
    {"NonMaxSuppressionV5", suppress_boxes, "selected_indices selected_scores valid_outputs"},
    {"TFLite_Detection_PostProcess",
     [](NodeReader& n) -> Results { return detection_postprocess(n.input(0), n.input(1), n.input(2), n); },
     "detection_boxes detection_classes detection_scores num_detections"},
};

}  // namespace

Rows image_rows() { return kRows; }

}  // namespace ferrule::tensorflow
