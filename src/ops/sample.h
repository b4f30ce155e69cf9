#pragma once

#include "ops/border.h"

// Reading a picture between its pixels. Pixel i has the coordinate i.
namespace ferrule {

/// How the pixels round a coordinate are weighted.
struct Filter {
  enum class Kind : uint8_t { nearest, linear, cubic };
  /// Which pixel is the nearest.
  enum class Rounding : uint8_t { floor, ceil, half_down, half_up, half_even };
  Kind kind = Kind::nearest;
  Rounding rounding = Rounding::floor;
  double cubic_a = -0.75;  ///< The slope of the cubic at a distance of 1.

  /// The distance at which weights have fallen to 0.
  int radius() const { return kind == Kind::cubic ? 2 : 1; }
  /// The weight of a pixel at a distance of either sign, for the linear and the cubic filter.
  Value weight(Value distance) const;

  /// An int64 pixel position, which may lie outside the picture, and its weight. The nearest pixel has no weight.
  struct Tap {
    Value position;
    Value weight;
  };
  std::vector<Tap> taps(Value coordinates) const;
};

/// Whether int64 positions lie in [0, size).
Value is_inside(Value positions, const Dim& size);

/// Reads `x`, [images, spatial..., channels], at points: an int64 image number and a float coordinate for each spatial
/// axis, which broadcast together. The result has the points' shape and then the channels. With no border, all that
/// lies outside is zero.
Value sample_at(Value x, Value images, const Values& coordinates, const Filter& filter, std::optional<Border> border);

/// Reads `x`, [batch, channels, spatial...], at a grid [batch, points..., axes] of coordinates that list the last axis
/// first. They run from -1 to 1 between the centres of the corner pixels if `align_corners`, else between their far
/// edges.
Value grid_sample(Value x, Value grid, const Filter& filter, std::optional<Border> border, bool align_corners);

/// The grid for `grid_sample` that applies the matrices `theta`, [batch, axes, axes + 1], to a picture of these sizes.
Value affine_grid(Value theta, const Shape& sizes, bool align_corners);

/// Cuts boxes [count, 4] of (y1, x1, y2, x2), from 0 to 1 between the corner pixels, out of the numbered images of `x`,
/// [images, height, width, channels], and resizes them. Points beyond the corner pixels give `outside`.
Value crop_and_resize(Value x, Value boxes, Value images, const Dim& height, const Dim& width, const Filter& filter,
                      double outside);

}  // namespace ferrule
