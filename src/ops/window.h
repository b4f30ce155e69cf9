#pragma once

#include <functional>

#include "ir/builder.h"

namespace ferrule {

/// How a convolution's or a pool's window slides over the spatial axes of [batch, channels, spatial...], or of
/// [batch, spatial..., channels]. Each list has one entry for each spatial axis.
struct Window {
  Sizes kernel;
  Sizes strides;
  Sizes dilations;
  Shape before;  ///< Padding.
  Shape after;
  bool channels_last = false;

  /// Strides and dilations of 1, and no padding.
  static Window of(Sizes kernel, bool channels_last = false);

  int rank() const { return static_cast<int>(kernel.size()); }
  int channel_axis() const { return channels_last ? rank() + 1 : 1; }
  int spatial_axis(int i) const { return i + (channels_last ? 1 : 2); }
  /// The elements that the dilated kernel spans.
  int64_t extent(int i) const { return checked_add(checked_mul(kernel[i] - 1, dilations[i]), 1); }

  /// Fails unless the lists suit `x` and each other.
  void validate(Value x) const;

  /// Sets the padding that makes each output size ceil(input / stride). An odd element goes at the end, or in front.
  void pad_same(Value x, bool odd_in_front = false);

  /// The result's shape, with `overhang` as further padding at the end if it is not empty.
  Shape output_shape(Value x, const Dim& channels, const Shape& overhang = {}) const;

  bool operator==(const Window&) const = default;
};

std::string to_string(const Window& window);

/// One place of a window, for reference code. Offsets are those of channel 0.
struct Patch {
  int64_t output;
  Sizes inputs;    ///< Of each kernel element that falls on the input.
  Sizes taps;      ///< Their row-major places in the kernel.
  int64_t padded;  ///< How many kernel elements fall on the input or its padding.
};

void for_each_patch(const Window& window, Eval& e, const std::function<void(const Patch&)>& visit);

}  // namespace ferrule
