#pragma once

#include "backends/cpu/kernels.h"

namespace ferrule::cpu {

/// Whether a node's window reaches over so much more than its input and output that a `WindowTask` would spend nearly
/// all its time on padding.
bool is_mostly_padding(const Window& window, const Node& node, Bindings& sizes);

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
  virtual void run_lines(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines,
                         Range channels) const = 0;

  /// What `simd` needs to sweep those lines, apart from the weights and the epilogue.
  simd::Sweep sweep(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines, Range channels) const;

  std::vector<simd::Axis> axes_;
  Sizes in_strides_;  ///< For each of those axes, then for the channels.
  int64_t in_channels_;
  int64_t in_pitch_;
  int64_t out_pitch_;
  int64_t in_line_ = 1;  ///< Pixels in a line.
  int64_t out_line_ = 1;
  std::vector<float> padding_;  ///< For `sweep`.

 private:
  int64_t picture_bytes_;
};

/// A convolution that sums over its filter's taps as runs of the input. The lines that it needs are staged in scratch
/// with their padding, a few at a time, which is also where a channels-first picture is turned.
class TapTask : public WindowTask {
 protected:
  using WindowTask::WindowTask;

  /// Settles how pixels lie. As the product reads them, they are `pixel_pitch` apart. Dense ones with no padding stay
  /// in place.
  void arrange(const View& in, int64_t pixel_pitch);

  /// Where each tap starts, from the first.
  Sizes tap_offsets() const;

  /// Calls `visit(first line, lines)` for each batch.
  template <class Visit>
  void for_each_batch(Range lines, const Visit& visit) const {
    const int64_t step = ceil_div(lines.size(), ceil_div(lines.size(), lines_at_once_));
    for (int64_t line = lines.begin; line < lines.end; line += step) visit(line, std::min(step, lines.end - line));
  }

  /// The pixels that some lines read, with `fill` in each byte of the padding.
  const std::byte* stage(const std::byte* in, int64_t line, int64_t count, std::byte fill, std::byte* scratch) const;
  int64_t staged_pixels(int64_t lines) const { return axes_[0].span(lines) * pixel_strides_[0]; }

  int64_t lines_at_once_ = 0;
  int64_t staged_bytes_ = 0;
  Sizes row_starts_;  ///< For each output pixel of a batch.

 private:
  bool is_padded_ = false;
  int64_t width_ = 0;
  int64_t pixel_pitch_ = 0;
  Sizes pixel_strides_;
  Sizes box_;  ///< What is copied for one line, and to where: the spatial axes, then the channels.
  Sizes to_strides_;
};

}  // namespace ferrule::cpu
