#pragma once

#include <array>
#include <functional>

#include "pictures/picture.h"

namespace ferrule {

/// Pillow's filters widen as a picture shrinks, and OpenCV's do not. Each rounds as its library does.
enum class PictureFilter : uint8_t { bilinear, bicubic, lanczos, opencv_linear, opencv_cubic };

/// One axis of a resized picture: its size, and the part of it from `first` up to `last` that is wanted.
struct ResampledAxis {
  int64_t size, first, last;
};

/// Resizes a picture, and hands each wanted row to `take` without storing the whole.
void resample(const Picture& picture, ResampledAxis columns, ResampledAxis rows, PictureFilter filter,
              const std::function<void(int64_t row, const uint8_t* pixels)>& take);

/// Four corners, clockwise from the top left.
using Quad = std::array<Point, 4>;

/// Cuts out a quadrilateral as a rectangle, like OpenCV's bicubic `warpPerspective` with a replicated border.
Picture rectify(const Picture& picture, const Quad& quad, Extent extent);

}  // namespace ferrule
