#pragma once

#include "ops/rearrange.h"
#include "ops/whole.h"

namespace ferrule {

/// Takes a quantised channels-last picture and its zero point, and puts that between its pixels. A convolution of the
/// result is a transposed one, and a converted model has it as that.
struct SpreadPixels : TypedByLowering<SpreadPixels> {
  static constexpr std::string_view name = "spread_pixels";
  Sizes strides;

  Value lower(Builder&, const Values& in) const {
    Value x = in[0];
    for (int i = 0; i < std::ssize(strides); ++i) x = dilate(x, i + 1, strides[i], in[1]);
    return x;
  }
};

}  // namespace ferrule
