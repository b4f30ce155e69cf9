#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "formats/caffe/layer_reader.h"
#include "ops/activation.h"
#include "ops/detection.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/roi.h"

namespace ferrule::caffe {
namespace {

using Numbers = Attributes::Numbers;

Value floats(Builder& b, const Numbers& values) {
  return b.constant(make_tensor(DType::f32, {std::ssize(values)}, values));
}

Value normalize(LayerReader& n) {
  const Value x = n.input();
  const Sizes axes = n.attributes.flag("across_spatial", true) ? axes_from(x, 1) : Sizes{1};
  const Value scale = n.attributes.flag("channel_shared", true) ? n.blob({}) : along(n.blob({x.dim(1)}), x, 1);
  return x / sqrt(sum(x * x, axes) + n.number("eps", 1e-10)) * scale;
}

Value prior_box(LayerReader& n) {
  Priors priors = {.least_sizes = n.attributes.numbers("min_size"),
                   .most_sizes = n.attributes.numbers("max_size", {}),
                   .ratios = n.attributes.numbers("aspect_ratio", {}),
                   .flips = n.attributes.flag("flip", true),
                   .offset = n.number("offset", 0.5)};
  for (Numbers* sizes : {&priors.least_sizes, &priors.most_sizes}) {
    for (double& size : *sizes) size = std::trunc(size);  // Caffe keeps them in integers.
  }
  const Value features = n.picture(0);
  Values picture;
  Values steps;
  for (const int axis : {3, 2}) {
    const std::string suffix = axis == 3 ? "_w" : "_h";
    const int64_t given_size = n.attributes.integer("img" + suffix, n.attributes.integer("img_size", 0));
    const Value size = size_like(features, given_size > 0 ? given_size : n.picture(1).dim(axis));
    const double given_step = n.number("step" + suffix, n.number("step", 0));
    picture.push_back(size);
    steps.push_back(given_step > 0 ? scalar_like(size, given_step) : size / size_like(size, features.dim(axis)));
  }
  n.inputs();  // The picture is there even where its size is given.
  Value boxes =
      flatten(prior_boxes(priors, features.dim(2), features.dim(3), stack(picture, 0), stack(steps, 0)), 0, 3);
  if (n.attributes.flag("clip")) boxes = clamp(boxes, 0, 1);
  const Value variances = broadcast_to(floats(n.b, n.attributes.numbers("variance", {0.1})), boxes.shape());
  return reshape(concat({boxes, variances}, 0), {1, 2, product(boxes.shape())});
}

/// The boxes that the first bottom means, as [images, 1 or classes, priors, 4].
Value decode(LayerReader& n, int64_t classes) {
  enum Code : uint8_t { kCorner, kCenterSize, kCornerSize };
  const Value both = reshape_with_rest(narrow(n.input(2), 0, 0, 1), {2, -1, 4});
  const Value priors = narrow(both, 0, 0, 1);
  const Dim& images = n.input(0).dim(0);
  Value deltas = n.attributes.flag("share_location", true)
                     ? reshape(n.input(0), {images, 1, both.dim(1), 4})
                     : move_axis(reshape(n.input(0), {images, both.dim(1), classes, 4}), 2, 1);
  if (!n.attributes.flag("variance_encoded_in_target")) deltas = deltas * narrow(both, 0, 1, 1);
  const int code = n.choice("code_type", {"CORNER", "CENTER_SIZE", "CORNER_SIZE"}, 1);
  if (code == kCenterSize) return decode_boxes(deltas, corners_to_centers(priors));
  return priors + (code == kCorner ? deltas : deltas * tile(narrow(corners_to_centers(priors), 2, 2, 2), {1, 1, 2}));
}

Value detection_output(LayerReader& n) {
  const int64_t classes = n.attributes.integer("num_classes");
  Value boxes = decode(n, classes);
  if (n.attributes.flag("clip")) boxes = clamp(boxes, 0, 1);
  const Dim& images = boxes.dim(0);
  const Value scores = transpose_matrices(reshape(n.input(1), {images, boxes.dim(2), classes}));
  const auto limit = [&](std::string_view name) {
    const int64_t count = n.attributes.integer(name, -1);
    return count < 0 ? Dim::kLimit : count;
  };
  const Detections found =
      suppress(boxes, scores, n.number("nms_param.nms_threshold", 0.3), n.number("confidence_threshold", -HUGE_VAL),
               {.most_candidates = limit("nms_param.top_k"),
                .most_per_image = limit("keep_top_k"),
                .background = n.attributes.integer("background_label_id", 0),
                .eta = n.number("nms_param.eta", 1)});
  n.attributes.dismiss_if(
      [](std::string_view name) { return name.starts_with("save_") || name.starts_with("visualize"); });
  if (n.bottoms.size() == 4) n.input(3);  // The picture, to draw on.
  const Value facts = stack({cast(found.images, DType::f32), cast(found.classes, DType::f32), found.scores}, 1);
  // With no detection at all, each image has a row of its number and six times -1.
  const Value blanks = pad(unsqueeze(iota(n.b, images, DType::f32), {1}), {0, 0}, {0, 6}, scalar_like(scores, -1));
  const Value rows =
      concat({concat({facts, found.boxes}, 1), narrow(blanks, 0, 0, images * (1 - min(facts.dim(0), 1)))}, 0);
  return with_rank(rows, 4);
}

Value roi_pooling(LayerReader& n) {
  const Value regions = reshape_with_rest(n.input(1), {-1, 5});
  return roi_pool(n.picture(), narrow(regions, 1, 1, 4), cast(squeeze(narrow(regions, 1, 0, 1), {1}), DType::i64),
                  {RoiPool::Kind::max, n.attributes.integer("pooled_h"), n.attributes.integer("pooled_w"),
                   n.number("spatial_scale", 1)});
}

constexpr Row kRows[] = {
    {"DetectionOutput", "detection_output", one<detection_output>},
    {"Normalize", "norm", one<normalize>},
    {"PriorBox", "prior_box", one<prior_box>},
    {"ROIPooling", "roi_pooling", one<roi_pooling>},
};

}  // namespace

std::span<const Row> detection_rows() { return kRows; }

}  // namespace ferrule::caffe
