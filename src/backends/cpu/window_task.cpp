#include "backends/cpu/window_task.h"

#include <algorithm>
#include <array>

#include "core/memory.h"
#include "ops/waste.h"

namespace ferrule::cpu {

bool is_mostly_padding(const Window& window, const Node& node, Bindings& sizes) {
  constexpr int64_t kWidestTile = 8;  // Sweeps cover whole tiles along the last axis.
  double inputs = 1;
  double outputs = 1;
  double reached = 1;
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t output = sizes(node.type().shape[i + 1]);
    const int64_t places = i + 1 == window.rank() ? std::max(output, kWidestTile) : output;
    inputs *= static_cast<double>(sizes(node.inputs[0].dim(i + 1)));
    outputs *= static_cast<double>(output);
    reached *= static_cast<double>((places - 1) * window.strides[i] + window.extent(i));
  }
  return is_wasteful(reached, inputs + outputs);
}

WindowTask::WindowTask(const Window& window, std::span<const View> operands, Bindings& sizes, bool as_plane)
    : in_channels_(operands[0].columns()),
      in_pitch_(operands[0].pitch().value_or(0)),
      out_pitch_(*operands.back().pitch()),
      picture_bytes_(operands[0].strides[0] * static_cast<int64_t>(size_of(operands[0].dtype))) {
  const View& in = operands[0];
  const View& out = operands.back();
  axes_.reserve(window.rank() + 1);
  in_strides_.reserve(window.rank() + 2);
  if (as_plane && window.rank() == 1) axes_.emplace_back();
  for (int i = 0; i < window.rank(); ++i) {
    const simd::Axis axis{in.shape[i + 1],   out.shape[i + 1],    window.kernel[i],
                          window.strides[i], window.dilations[i], sizes(window.before[i])};
    const bool is_idle = axis.input == 1 && axis.span(axis.output) == 1 && axis.before == 0;
    if (is_idle && !as_plane && (i + 1 < window.rank() || !axes_.empty())) continue;
    axes_.push_back(axis);
    in_strides_.push_back(in.strides[i + 1]);
  }
  in_strides_.push_back(in.strides.back());
  for (const simd::Axis& axis : std::span(axes_).subspan(1)) {
    in_line_ *= axis.input;
    out_line_ *= axis.output;
  }
  rows = out.rows();
  row_grain = out_line_;
  columns = out.columns();
  column_grain = simd::geometry().panel;
  makes_rows = true;
  streamed_input = 0;
}

void WindowTask::run(const Frame& frame, Range range, Range channels) const {
  const int64_t height = axes_[0].output;
  for_each_item({range.begin / out_line_, range.end / out_line_}, height, [&](int64_t picture, Range lines) {
    run_lines(frame, frame.operands[0] + picture * picture_bytes_, picture * height * out_line_, lines, channels);
  });
}

Range WindowTask::needs(Range range) const {
  const simd::Axis& y = axes_[0];
  const auto input_row = [&](int64_t row, int64_t reach) {
    const int64_t line = row / out_line_;
    return (line / y.output * y.input + std::clamp<int64_t>(y.start(line % y.output) + reach, 0, y.input)) * in_line_;
  };
  return {input_row(range.begin, 0), input_row(range.end - 1, y.span(1))};
}

simd::Sweep WindowTask::sweep(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines,
                              Range channels) const {
  float* out = frame.at(frame.operands.size() - 1) + first_pixel * out_pitch_;
  return {.y = axes_[0],
          .x = axes_[1],
          .in = reinterpret_cast<const float*>(in),
          .in_pitch = in_pitch_,
          .in_channels = in_channels_,
          .padding = padding_.data(),
          .out = out,
          .out_pitch = out_pitch_,
          .out_channels = columns,
          .rows = lines,
          .channels = channels,
          .scratch = frame.scratch};
}

void TapTask::arrange(const View& in, int64_t pixel_pitch) {
  width_ = static_cast<int64_t>(size_of(in.dtype));
  pixel_pitch_ = pixel_pitch;
  is_padded_ = std::ranges::any_of(
      axes_, [](const simd::Axis& axis) { return axis.before > 0 || axis.span(axis.output) > axis.input; });
  const bool is_staged = is_padded_ || !in.is_dense();
  for (const simd::Axis& axis : axes_) box_.push_back(is_staged ? axis.span(axis.output) : axis.input);
  const int64_t pixel_bytes = in_channels_ * width_;
  checked_mul(product(box_), pixel_bytes);  // Fails if the padding is too large to count.
  pixel_strides_ = dense_strides(box_);
  box_.push_back(in_channels_);
  to_strides_ = dense_strides(box_);

  // Large weights are read once for all the lines that are done together, so then those are more.
  const int64_t budget = std::max(cache_bytes() / 16, std::min(weight_bytes, 4 * cache_bytes()));
  const int64_t line_bytes = std::max(pixel_strides_[0] * pixel_bytes * axes_[0].stride, out_line_ * 32);
  // The lines in a dilated filter's gaps are staged too, so enough are done together to use them.
  lines_at_once_ =
      std::min(std::max(ceil_div(budget, line_bytes), axes_[0].dilation / axes_[0].stride), axes_[0].output);
  if (is_staged) staged_bytes_ = round_up(staged_pixels(lines_at_once_) * pixel_bytes, kAlignment);

  Sizes places;
  Sizes strides;
  for (size_t i = 0; i < axes_.size(); ++i) {
    places.push_back(i == 0 ? lines_at_once_ : axes_[i].output);
    strides.push_back(axes_[i].stride * pixel_strides_[i] * pixel_pitch);
  }
  row_starts_ = offsets(places, strides);
}

Sizes TapTask::tap_offsets() const {
  Sizes taps;
  Sizes strides;
  for (size_t i = 0; i < axes_.size(); ++i) {
    taps.push_back(axes_[i].kernel);
    strides.push_back(axes_[i].dilation * pixel_strides_[i] * pixel_pitch_);
  }
  return offsets(taps, strides);
}

const std::byte* TapTask::stage(const std::byte* in, int64_t line, int64_t count, std::byte fill,
                                std::byte* scratch) const {
  if (staged_bytes_ == 0) return in + axes_[0].start(line) * to_strides_[0] * width_;
  if (is_padded_) std::fill_n(scratch, axes_[0].span(count) * to_strides_[0] * width_, fill);
  std::array<int64_t, kMaxRank + 1> sizes = {};
  std::ranges::copy(box_, sizes.begin());
  sizes[0] = axes_[0].span(count);
  std::byte* to = scratch;
  for (size_t i = 0; i < axes_.size(); ++i) {
    const int64_t start = axes_[i].start(i == 0 ? line : 0);
    const int64_t first = std::max<int64_t>(start, 0);
    sizes[i] = std::min(start + sizes[i], axes_[i].input) - first;
    in += first * in_strides_[i] * width_;
    to += (first - start) * to_strides_[i] * width_;
  }
  copy_box(width_, std::span(sizes).first(box_.size()), in, in_strides_, to, to_strides_);
  return scratch;
}

}  // namespace ferrule::cpu
