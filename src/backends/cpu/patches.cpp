// The windows that are not a layer with packed weights: adding up patches, finding a pool's maxima, and a depthwise
// convolution whose weights only the run knows.
#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/layers.h"
#include "backends/cpu/simd/layers.h"
#include "backends/cpu/window_task.h"
#include "ops/conv.h"
#include "ops/overlap.h"

namespace ferrule::cpu {
namespace {

/// Each row is one pixel of the result. Its axes are those of a window over the result, whose places are the input's.
class OverlapTask final : public Task {
 public:
  static bool accepts(size_t operand, const View& view, const OverlapAdd& op) {
    return operand == 0 && (op.channels == 1 || view.strides.back() == 1);
  }
  static bool suits(const OverlapAdd& /*op*/, const Node& /*node*/, Bindings& /*sizes*/) { return true; }

  OverlapTask(const OverlapAdd& op, std::span<const View> operands, Bindings& sizes)
      : axes_(axes_of(op.window, operands[1], operands[0], 1, sizes)),
        in_strides_(operands[0].strides),
        tap_strides_(dense_strides(op.window.kernel)),
        out_strides_(operands[1].strides),
        channels_(operands[1].columns()),
        in_line_(operands[0].rows() / operands[0].shape[0] / axes_[0].output) {
    for (int64_t& stride : tap_strides_) stride *= channels_ * in_strides_.back();
    checked_mul(checked_add(axes_.back().span(axes_.back().output), std::abs(axes_.back().before)), 2 * channels_);
    name = "overlap add";
    rows = operands[1].rows();
    columns = column_grain = channels_;
    row_grain = out_strides_[1] / channels_;
    makes_rows = true;
    streamed_input = 0;
    cycles = 2 * pass_cycles(operands[0].size());
  }

  Range needs(Range range) const override {
    const simd::Axis& axis = axes_[0];
    const auto places_for = [&](int64_t line) {
      const Range own = places_over(axis, {line % axis.input, line % axis.input + 1});
      return Range{line / axis.input * axis.output + own.begin, line / axis.input * axis.output + own.end};
    };
    return {places_for(range.begin / row_grain).begin * in_line_,
            places_for((range.end - 1) / row_grain).end * in_line_};
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    const int64_t lines_at_once = ceil_div(4096, out_strides_[1]);
    for_each_item({range.begin / row_grain, range.end / row_grain}, axes_[0].input, [&](int64_t picture, Range lines) {
      float* out = frame.at(1) + picture * out_strides_[0];
      for (int64_t line = lines.begin; line < lines.end; line += lines_at_once) {
        const Range some = {line, std::min(line + lines_at_once, lines.end)};
        std::fill_n(out + line * out_strides_[1], some.size() * out_strides_[1], 0.0F);
        add(0, some, frame.at(0) + picture * in_strides_[0], out);
      }
    });
  }

 private:
  /// The places whose windows reach over some of these pixels.
  static Range places_over(const simd::Axis& axis, Range pixels) {
    return {axis.places_with(axis.kernel - 1, pixels).begin, axis.places_with(0, pixels).end};
  }

  void add(size_t i, Range pixels, float* in, float* out) const {
    const simd::Axis& axis = axes_[i];
    if (i + 1 == axes_.size()) return add_last(axis, pixels, in, out);
    if (i + 2 == axes_.size() && channels_ == 1 && in_strides_[i + 2] == 1) return add_planes(i, pixels, in, out);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      const Range places = places_over(axis, {pixel, pixel + 1});
      for (int64_t place = places.begin; place < places.end; ++place) {
        const int64_t distance = pixel - axis.start(place);
        const int64_t tap = axis.dilation > 1 ? distance / axis.dilation : distance;
        if (tap * axis.dilation != distance) continue;
        add(i + 1, {0, axes_[i + 1].input}, in + place * in_strides_[i + 1] + tap * tap_strides_[i],
            out + pixel * out_strides_[i + 1]);
      }
    }
  }

  /// Where each tap is a plane it is added whole, since a line that has just been written is slow to read at an offset.
  void add_planes(size_t i, Range lines, float* in, float* out) const {
    const simd::Axis& y = axes_[i];
    const simd::Axis& x = axes_[i + 1];
    for (int64_t down = 0; down < y.kernel; ++down) {
      const Range ys = y.places_with(down, lines);
      for (int64_t across = 0; across < x.kernel && ys.size() > 0; ++across) {
        const Range xs = x.places_with(across, {0, x.input});
        if (xs.size() <= 0) continue;
        float* from =
            in + down * tap_strides_[i] + across * tap_strides_[i + 1] + ys.begin * in_strides_[i + 1] + xs.begin;
        float* to = out + (y.start(ys.begin) + down * y.dilation) * x.input + x.start(xs.begin) + across * x.dilation;
        simd::add_block({from, in_strides_[i + 1], ys.size(), xs.size()}, to, y.stride * x.input, x.stride);
      }
    }
  }

  /// Adds the longest runs that are adjacent on both sides.
  void add_last(const simd::Axis& axis, Range pixels, float* in, float* out) const {
    const Range places = pixels.size() == axis.input ? Range{0, axis.output} : places_over(axis, pixels);
    const int64_t place_stride = in_strides_[axes_.size()];
    const int64_t tap_stride = tap_strides_.back();
    const int64_t start = (axis.start(places.begin) - pixels.begin) * channels_;
    const int64_t step = axis.stride * channels_;
    const std::span sums(out + pixels.begin * channels_, pixels.size() * channels_);
    in += places.begin * place_stride;
    if (place_stride == channels_ && axis.stride == 1)
      return simd::add_runs({in, tap_stride, axis.kernel, places.size() * channels_}, start, axis.dilation * channels_,
                            sums);
    if (tap_stride == channels_ && axis.dilation == 1)
      return simd::add_runs({in, place_stride, places.size(), axis.kernel * channels_}, start, step, sums);
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      simd::add_runs({in + tap * tap_stride, place_stride, places.size(), channels_},
                     start + tap * axis.dilation * channels_, step, sums);
    }
  }

  std::vector<simd::Axis> axes_;
  Sizes in_strides_;
  Sizes tap_strides_;
  Sizes out_strides_;
  int64_t channels_;
  int64_t in_line_;
};

/// Each row is one line of the result. The kernel's elements are tried from the last to the first, so that the first
/// with the maximum is the one that stays.
class OffsetsTask final : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/, const PoolOffsets& /*op*/) { return false; }
  static bool suits(const PoolOffsets& /*op*/, const Node& /*node*/, Bindings& /*sizes*/) { return true; }

  OffsetsTask(const PoolOffsets& op, std::span<const View> operands, Bindings& sizes)
      : axes_(axes_of(op.pool.window, operands[0], operands[1], 2, sizes)),
        in_strides_(dense_strides(operands[0].shape)),
        offset_strides_(in_strides_.begin() + 2, in_strides_.end()),
        line_strides_(dense_strides(Sizes(operands[1].shape.begin() + 1, operands[1].shape.end() - 1))) {
    for (size_t i = 0; i < axes_.size() && op.column_major; ++i)
      offset_strides_[i] = i == 0 ? 1 : offset_strides_[i - 1] * axes_[i - 1].input;
    name = "pool offsets";
    rows = operands[1].rows();
    cycles = 2 * static_cast<double>(operands[1].size()) * static_cast<double>(product(op.pool.window.kernel));
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    const int64_t width = axes_.back().output;
    for (int64_t line = range.begin; line < range.end; ++line) {
      const Line at = {line, frame.at(1) + line * width, frame.at<int64_t>(2) + line * width};
      std::fill_n(at.offsets, width, -1);
      search(0, at, frame.at(0) + line / line_strides_[0] * in_strides_[1], 0);
    }
  }

 private:
  struct Line {
    int64_t number;
    const float* maxima;
    int64_t* offsets;
  };

  void search(size_t i, Line line, const float* in, int64_t offset) const {
    const simd::Axis axis = axes_[i];
    const int64_t stride = offset_strides_[i];
    for (int64_t tap = axis.kernel; tap-- > 0;) {
      const int64_t first = axis.start(0) + tap * axis.dilation;
      if (i + 1 < axes_.size()) {
        const int64_t pixel = first + line.number / line_strides_[i + 1] % axis.output * axis.stride;
        if (pixel >= 0 && pixel < axis.input)
          search(i + 1, line, in + pixel * in_strides_[i + 2], offset + pixel * stride);
        continue;
      }
      for (int64_t place = 0, pixel = first; place < axis.output && pixel < axis.input; ++place, pixel += axis.stride) {
        if (pixel < 0) continue;
        // A branch here would be mispredicted about once for each place.
        const bool wins = (in[pixel] == line.maxima[place]) | std::isnan(in[pixel]);
        line.offsets[place] ^= (line.offsets[place] ^ (offset + pixel * stride)) & -static_cast<int64_t>(wins);
      }
    }
  }

  std::vector<simd::Axis> axes_;
  Sizes in_strides_;
  Sizes offset_strides_;
  Sizes line_strides_;  ///< In lines, from the channels on.
};

class DepthwiseTask final : public WindowTask {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/, const Conv& /*op*/) { return false; }
  static bool suits(const Conv& op, const Node& node, Bindings& sizes) {
    return !is_mostly_padding(op.window, node, sizes);
  }

  DepthwiseTask(const Conv& op, std::span<const View> operands, Bindings& sizes)
      : WindowTask(op.window, operands, sizes, true),
        taps_(product(op.window.kernel)),
        pitch_(round_up(in_channels_, simd::geometry().lanes)),
        weights_at_(round_up(simd::sweep_scratch_bytes(axes_[0], axes_[1]), 64)) {
    padding_.resize(in_channels_);
    name = "depthwise";
    column_grain = simd::geometry().lanes;
    scratch_bytes = weights_at_ + (1 + taps_) * pitch_ * kFloat;
    cycles = multiply_cycles(2 * static_cast<double>(operands.back().size()) * static_cast<double>(taps_));
  }

 private:
  void run_lines(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines,
                 Range channels) const override {
    auto* bias = reinterpret_cast<float*>(frame.scratch + weights_at_);
    std::fill_n(bias, (1 + taps_) * pitch_, 0.0F);
    if (frame.operands.size() > 3) std::memcpy(bias, frame.operands[2], in_channels_ * kFloat);
    copy_box(kFloat, std::array{in_channels_, taps_}, frame.operands[1], std::array{taps_, int64_t{1}}, bias + pitch_,
             std::array{int64_t{1}, pitch_});
    simd::Sweep work = sweep(frame, in, first_pixel, lines, channels);
    work.weights = bias + pitch_;
    work.epilogue.bias = bias;
    simd::depthwise(work, 1);
  }

  int64_t taps_;
  int64_t pitch_;
  int64_t weights_at_;
};

/// A kernel whose task needs the sizes, since a window's padding may be open.
template <class Op, class T>
class WindowKernel final : public Kernel {
 public:
  explicit WindowKernel(const Node& node) : op_(*node.op.as<Op>()) {}

  bool suits(const Node& node, Bindings& sizes) const override { return T::suits(op_, node, sizes); }
  bool accepts(size_t operand, const View& view) const override { return T::accepts(operand, view, op_); }
  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& sizes) const override {
    return std::make_unique<T>(op_, operands, sizes);
  }

 private:
  const Op& op_;
};

}  // namespace

std::vector<simd::Axis> axes_of(const Window& window, const View& picture, const View& places, int first,
                                Bindings& sizes) {
  std::vector<simd::Axis> axes(window.rank());
  for (int i = 0; i < window.rank(); ++i) {
    axes[i] = {picture.shape[first + i], places.shape[first + i], window.kernel[i],
               window.strides[i],        window.dilations[i],     sizes(window.before[i])};
  }
  return axes;
}

bool is_plain_depthwise(const Node& node) {
  const auto* op = node.op.as<Conv>();
  return op != nullptr && op->window.channels_last && op->window.rank() <= 2 && op->groups > 1 &&
         node.inputs[1].dim(0) == op->groups && node.inputs[1].dim(1) == 1;
}

std::unique_ptr<Kernel> patch_kernel(const Node& node) {
  if (node.inputs.empty() || node.inputs[0].dtype() != DType::f32) return nullptr;
  if (node.op.as<OverlapAdd>()) return std::make_unique<WindowKernel<OverlapAdd, OverlapTask>>(node);
  if (node.op.as<PoolOffsets>()) return std::make_unique<WindowKernel<PoolOffsets, OffsetsTask>>(node);
  return is_plain_depthwise(node) ? std::make_unique<WindowKernel<Conv, DepthwiseTask>>(node) : nullptr;
}

}  // namespace ferrule::cpu
