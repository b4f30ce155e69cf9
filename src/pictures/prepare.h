#pragma once

#include "ferrule/tensor.h"
#include "pictures/resample.h"

namespace ferrule {

/// How a picture comes to the size of an input.
enum class Fit : uint8_t {
  stretch,    ///< Each side on its own.
  crop,       ///< In proportion until it covers the input, which takes the middle.
  letterbox,  ///< In proportion until it lies within the input, in the middle.
  corner,     ///< The same, at the top left.
};

/// Libraries round the size and the place of a crop differently.
enum class CropRounding : uint8_t { torchvision, transformers, paddle };

/// Where a picture lies on an input. What sticks out is cut off, and what it does not cover is filled.
struct Placement {
  Extent source, resized, input;
  int64_t left = 0;
  int64_t top = 0;

  /// The place in the picture of a place on the input, or the nearest one.
  Point to_source(Point point) const;
};

/// Everything between a picture and a model's input.
struct Preparation {
  Fit fit = Fit::stretch;
  double kept = 1;  ///< The share of the resized side that a crop keeps, such as 224/256.
  CropRounding rounding = CropRounding::torchvision;
  PictureFilter filter = PictureFilter::bilinear;
  double fill = 0;  ///< The pixel value of a border.

  int64_t channels = 3;  ///< 1 is grey.
  bool is_bgr = false;
  bool channels_last = false;
  /// A value is (pixel - mean) / deviation, with pixels from 0 to 255. One number, or one for each channel.
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};

  DType dtype = DType::f32;
  double scale = 1;  ///< With the zero point, how an integer input is quantised.
  double zero_point = 0;

  /// Sets the channels and their place from an input's shape, in which open sizes are negative, and returns its size.
  Extent adopt(const Sizes& shape);

  Placement place(Extent source, Extent input) const;

  /// Resizes, crops or pads, orders and scales in one pass, to a batch of one.
  Tensor apply(const Picture& picture, const Placement& placement) const;
};

}  // namespace ferrule
