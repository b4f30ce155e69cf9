#pragma once

#include "ir/builder.h"

namespace ferrule {

/// Pools regions of pictures [images, channels, height, width] to [regions, channels, rows, columns]. It also takes the
/// regions' corners [regions, 4] as (x1, y1, x2, y2), and their images' numbers [regions].
struct RoiPool {
  enum class Kind : uint8_t {
    max,         ///< Over whole pixels, with the corners rounded and included. An empty cell is 0.
    align_mean,  ///< Over a grid of interpolated points in each cell.
    align_max,   ///< As in ONNX: the largest weighted pixel that any of those points reads.
  };
  static constexpr std::string_view name = "roi_pool";
  Kind kind;
  int64_t rows;
  int64_t columns;
  double scale = 1;  ///< From the corners' units to pixels.
  /// Points along each side of a cell. With 0 or less they are at most a pixel apart.
  int64_t samples = 0;
  /// Whether pixel centres lie at halves. If not, a region is at least one pixel wide.
  bool half_pixel = false;
  bool channels_last = false;  ///< Of the pictures and the result. Only a back end sets it.

  /// What one cell reads along one axis. A cell's pixels and weights are the products of two of these.
  struct Cell {
    std::vector<std::pair<int64_t, double>> taps;
    double points = 1;  ///< Those outside the picture count too, as zeros.
    bool has_outside = false;
  };
  /// The cells between two corners, along an axis of this size.
  std::vector<Cell> cells(float start, float end, int64_t count, int64_t size) const;
  static int64_t checked_image(int64_t image, int64_t batch);

  Type infer(Builder& b, const Values& in) const;
  void eval(Eval& e) const;
};

inline Value roi_pool(Value x, Value corners, Value images, const RoiPool& op) {
  return x.builder().add(op, {x, corners, images});
}

}  // namespace ferrule
