#include "backends/cpu/window_task.h"

#include <algorithm>

namespace ferrule::cpu {

WindowTask::WindowTask(const Window& window, std::span<const View> operands, Bindings& sizes, bool as_plane)
    : in_channels_(operands[0].columns()),
      in_pitch_(operands[0].pitch().value_or(0)),
      out_pitch_(*operands.back().pitch()),
      picture_stride_(operands[0].strides[0]) {
  const View& in = operands[0];
  const View& out = operands.back();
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
    run_lines(frame, frame.at(0) + picture * picture_stride_, picture * height * out_line_, lines, channels);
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

simd::Sweep WindowTask::sweep(const Frame& frame, const float* in, int64_t first_pixel, Range lines,
                              Range channels) const {
  float* out = frame.at(frame.operands.size() - 1) + first_pixel * out_pitch_;
  return {axes_[0], axes_[1],   in,      in_pitch_, in_channels_, padding_.data(), nullptr,
          out,      out_pitch_, columns, {},        lines,        channels,        frame.scratch};
}

}  // namespace ferrule::cpu
