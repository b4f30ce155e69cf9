#pragma once

#include "backends/cpu/kernels.h"

namespace ferrule::cpu {

/// A task that slides a window over channels-last pictures. It works in whole lines, which are the places along the
/// first spatial axis.
class WindowTask : public Task {
 public:
  void run(const Frame& frame, Range range, Range channels) const final;
  Range needs(Range range) const final;

 protected:
  /// With `as_plane` there are always two axes. Otherwise those that have one place and no padding are left out.
  WindowTask(const Window& window, std::span<const View> operands, Bindings& sizes, bool as_plane);

  /// Makes some lines of one picture, which starts at `in` and, in the result, at `first_pixel`.
  virtual void run_lines(const Frame& frame, const float* in, int64_t first_pixel, Range lines,
                         Range channels) const = 0;

  /// What `simd` needs to sweep those lines, apart from the weights and the epilogue.
  simd::Sweep sweep(const Frame& frame, const float* in, int64_t first_pixel, Range lines, Range channels) const;

  std::vector<simd::Axis> axes_;
  Sizes in_strides_;  ///< For each of those axes, then for the channels.
  int64_t in_channels_;
  int64_t in_pitch_;
  int64_t out_pitch_;
  int64_t in_line_ = 1;  ///< Pixels in a line.
  int64_t out_line_ = 1;
  std::vector<float> padding_;  ///< For `sweep`.

 private:
  int64_t picture_stride_;
};

}  // namespace ferrule::cpu
