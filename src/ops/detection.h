#pragma once

#include "ops/elementwise.h"

// Boxes are the last axis of a tensor: two corners (x1, y1, x2, y2), or a centre and sizes (x, y, width, height).
// Nothing here tells x from y, so the other order serves as well.
namespace ferrule {

/// Greedy non-maximum suppression within each class of each image. Takes corners [images, 1 or classes, boxes, 4],
/// scores [images, classes, boxes], and three scalars: the intersection over union above which a box is dropped, the
/// score that a box must exceed, and a sigma. If sigma is positive, each overlap also multiplies a score by
/// exp(-overlap² / (2·sigma)). Of equal scores the first wins. Gives the members of `Detections`.
struct NonMaxSuppression {
  static constexpr std::string_view name = "non_max_suppression";
  Dim most_candidates = Dim::kLimit;  ///< Only the best so many of a class are looked at.
  Dim most_per_class = Dim::kLimit;
  Dim most_per_image = Dim::kLimit;  ///< The best so many of all classes stay.
  int64_t background = -1;           ///< A class to pass over.
  /// If under 1, it multiplies the overlap threshold after each box that is kept, while that is over 0.5.
  double eta = 1;
  double pixel_offset = 0;             ///< Is added to widths and heights.
  bool keeps_threshold_score = false;  ///< Whether a score that equals the threshold is enough.
  bool by_score = false;               ///< Orders an image's boxes by score alone, rather than by class and then score.
  Dim count = Dim::symbol();           ///< Of the boxes that are kept. `suppress` makes a new one.

  Types infer(Builder& b, const Values& in) const;
  void eval(Eval& e) const;
  Shape defines() const { return {count}; }
};

/// The boxes that were kept, image after image. The numbers are int64.
struct Detections {
  Value images;   ///< [count]
  Value classes;  ///< [count]
  Value indices;  ///< [count], among the boxes of the image.
  Value scores;   ///< [count]
  Value boxes;    ///< [count, 4]
  Value counts;   ///< [images]
};

/// The boxes may also be [images, boxes, 4].
Detections suppress(Value boxes, Value scores, Operand overlap_threshold, Operand score_threshold, NonMaxSuppression op,
                    Operand sigma = 0.0);

/// Lays out a tensor with a row for each detection as [images, width, ...], with `fill` after each image's rows.
Value pad_per_image(Value rows, const Detections& detections, const Dim& width, double fill = 0);

Value centers_to_corners(Value boxes);
/// The offset is added to widths and heights.
Value corners_to_centers(Value boxes, double pixel_offset = 0);
/// Corners of which the first is the lower one, from any two opposite corners.
Value ordered_corners(Value boxes);

/// The shapes of the boxes that an SSD lays on each place of a feature map, in pixels.
struct Priors {
  std::vector<double> least_sizes;  ///< Each gives a square, and a box of the same area for each ratio.
  std::vector<double> most_sizes;   ///< None, or one for each least size: a square of their geometric mean.
  std::vector<double> ratios;       ///< Of width to height. Repeats are left out.
  bool flips = true;                ///< Whether each ratio is followed by its inverse.
  bool squares_first = true;        ///< Whether the larger square comes before the ratios or after them.
  double offset = 0.5;              ///< Of the boxes' centre within a place.
};

/// The corners [rows, columns, boxes, 4] of the priors, as fractions of the picture. The picture's size and the step
/// from place to place are float pairs (x, y).
Value prior_boxes(const Priors& priors, const Dim& rows, const Dim& columns, Value picture, Value step);

/// The column and the row of each place of a feature map, as [rows, columns, 2].
Value grid_places(Builder& b, DType dtype, const Dim& rows, const Dim& columns);

/// The corners that an SSD head means: each anchor, a centre and sizes, moves by the first two deltas times its sizes
/// and grows by the exponentials of the last two. The deltas are already multiplied by any variances.
Value decode_boxes(Value deltas, Value anchors);

}  // namespace ferrule
