#pragma once

#include "ops/sample.h"

namespace ferrule {

/// Resamples each axis whose size changes or that has a scale other than 1. Integers are rounded to nearest.
struct Resize {
  /// Where output pixel i lies in the input.
  enum class Coordinates : uint8_t {
    asymmetric,              ///< i / scale
    half_pixel,              ///< (i + 0.5) / scale - 0.5
    half_pixel_symmetric,    ///< The same, moved so that the centres meet when the output size was rounded.
    pytorch_half_pixel,      ///< As `half_pixel`, but 0 for a lone pixel.
    half_pixel_for_nearest,  ///< (i + 0.5) / scale
    align_corners,           ///< i·(in - 1) / (out - 1)
  };
  static constexpr std::string_view name = "resize";
  Shape shape;  ///< Of the result.
  Filter filter = {};
  Coordinates coordinates = Coordinates::asymmetric;
  /// Empty, or one for each axis. Where there is none or it is 0, the scale is out / in.
  std::vector<double> scales = {};
  /// Whether the filter widens when an axis shrinks.
  bool antialias = false;
  /// Whether pixels beyond the edge are left out of the weighted mean, rather than copies of the edge.
  bool exclude_outside = false;
  /// Coordinates are computed in float32, as the formats' runtimes do, so that ties fall alike. ONNX's divides by the
  /// scale, and the others multiply by its inverse.
  bool divides_by_scale = false;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return 2 * product(node.type().shape); }
  std::string attributes() const;
};

inline Value resize(Value x, Resize op) { return x.builder().add(std::move(op), {x}); }

/// What a `Resize` cannot hold about one axis, because only the run knows it. Each is a float scalar or no value.
struct ResizeAxis {
  Value scale = {};
  /// The part of the axis to resample, from 0 to 1 between the end pixels. It stands in for `Resize::coordinates`.
  Value start = {};
  Value end = {};
  /// Whether the nearest pixel is found by rounding up if the scale is under 1.
  bool ceils_when_shrinking = false;
};

/// Resizes with an entry for each axis. Points of a part that lie beyond the end pixels give `outside`.
Value resize(Value x, const Resize& op, const std::vector<ResizeAxis>& axes, double outside = 0);

/// floor(size·scale) in float32, for a float scalar. For a constant scale it is a formula wherever one gives the same.
Dim scaled_size(const Dim& size, Value scale);

}  // namespace ferrule
