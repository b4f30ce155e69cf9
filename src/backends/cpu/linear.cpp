// The tasks for each method of a `Linear` node.
#include <algorithm>
#include <array>

#include "backends/cpu/matrix.h"
#include "backends/cpu/window_task.h"

namespace ferrule::cpu {
namespace {

/// What all the ways share: the weights, and what follows the sums.
struct Layer {
  const Linear& op;
  PackedWeights weights;
  std::optional<simd::Operation> activation;
};

/// A layer with its residual's place.
class BoundLayer {
 public:
  BoundLayer(const Layer& layer, std::span<const View> operands, Task& task)
      : weights(layer.weights), layer_(layer), residual_pitch_(operands.size() > 2 ? *operands[1].pitch() : 0) {
    task.weight_bytes = weights.bytes();
    task.overwritable_input = operands.size() > 2 ? 1 : -1;
    task.cycles = multiply_cycles(static_cast<double>(task.rows) * static_cast<double>(weights.bytes() / kFloat)) +
                  static_cast<double>(weights.bytes()) / 32;
  }

  simd::Epilogue epilogue(const Frame& frame, int64_t first_row, int64_t group = 0) const {
    const float* residual =
        frame.operands.size() > 2 ? frame.at(1) + first_row * residual_pitch_ + group * weights.outputs : nullptr;
    return {weights.bias(group),
            residual,
            residual_pitch_,
            static_cast<float>(layer_.op.low),
            static_cast<float>(layer_.op.high),
            layer_.activation ? &*layer_.activation : nullptr};
  }

  const PackedWeights& weights;

 private:
  const Layer& layer_;
  int64_t residual_pitch_;
};

class PointwiseTask final : public RowTask {
 public:
  PointwiseTask(const Layer& layer, std::span<const View> operands)
      : RowTask(operands),
        layer_(layer, operands, *this),
        left_(rows, layer.weights.inputs, layer.weights.arithmetic, weight_bytes) {
    name = layer.weights.is_rounded() ? "matmul int16" : "matmul";
    scratch_bytes = left_.scratch_floats() * kFloat;
    columns = layer.weights.outputs;
    column_grain = simd::geometry().panel;
  }

  void run(const Frame& frame, Range range, Range channels) const override {
    const simd::Product product{
        .b = layer_.weights.panels(), .c = output(frame, range), .epilogue = layer_.epilogue(frame, range.begin)};
    left_.multiply(input(frame, range), product, channels, reinterpret_cast<float*>(frame.scratch));
  }

 private:
  BoundLayer layer_;
  LeftSide left_;
};

/// Sums over the filter's taps as runs of the input. Unless the input is dense and needs no padding, a few lines at a
/// time are first staged in scratch, which is also where a channels-first picture is turned.
class DirectTask final : public WindowTask {
 public:
  DirectTask(const Layer& layer, std::span<const View> operands, Bindings& sizes)
      : WindowTask(layer.op.window, operands, sizes, false), layer_(layer, operands, *this) {
    const bool is_rounded = layer.weights.is_rounded();
    name = is_rounded ? "conv int16" : "conv";
    if (layer.weights.groups > 1) column_grain = layer.weights.outputs;
    is_padded_ = std::ranges::any_of(
        axes_, [](const simd::Axis& axis) { return axis.before > 0 || axis.span(axis.output) > axis.input; });
    is_staged_ = is_padded_ || !operands[0].is_dense();

    Sizes extents;
    for (const simd::Axis& axis : axes_) extents.push_back(is_staged_ ? axis.span(axis.output) : axis.input);
    extents.push_back(in_channels_);
    product(extents);  // Fails if the padding is too large to count.
    strides_ = dense_strides(extents);
    // Large weights are read once for all the lines that are done together, so then those are more.
    const int64_t budget = std::max(cache_bytes() / 16, std::min(weight_bytes, 4 * cache_bytes()));
    const int64_t line_bytes = std::max(strides_[0] * axes_[0].stride * kFloat, out_line_ * 32);
    lines_at_once_ = std::min(ceil_div(budget, line_bytes), axes_[0].output);
    const int64_t floats = checked_mul(axes_[0].span(lines_at_once_), strides_[0]);
    rounded_at_ = is_staged_ ? floats : 0;
    scratch_bytes = checked_mul(rounded_at_ + (is_rounded ? floats : 0), kFloat);
    if (is_rounded) extents.back() = simd::rounded_length(in_channels_);
    const Sizes read_strides = dense_strides(extents);

    Sizes places, place_strides, taps, tap_strides;  // NOLINT(readability-isolate-declaration)
    for (size_t i = 0; i < axes_.size(); ++i) {
      places.push_back(i == 0 ? lines_at_once_ : axes_[i].output);
      place_strides.push_back(axes_[i].stride * read_strides[i]);
      taps.push_back(axes_[i].kernel);
      tap_strides.push_back(axes_[i].dilation * read_strides[i]);
    }
    row_starts_ = offsets(places, place_strides);
    for_each_offset(taps, tap_strides,
                    [&](int64_t offset) { add_runs(runs_, offset, layer.weights.inputs, layer.weights.arithmetic); });
  }

 private:
  void run_lines(const Frame& frame, const float* in, int64_t first_pixel, Range lines, Range channels) const override {
    const PackedWeights& weights = layer_.weights;
    const int64_t step = ceil_div(lines.size(), ceil_div(lines.size(), lines_at_once_));
    for (int64_t line = lines.begin; line < lines.end; line += step) {
      const int64_t count = std::min(step, lines.end - line);
      auto* scratch = reinterpret_cast<float*>(frame.scratch);
      const float* a = is_staged_ ? stage(in, line, count, scratch) : in + axes_[0].start(line) * strides_[0];
      if (weights.is_rounded()) {
        simd::round_rows({a, in_channels_}, axes_[0].span(count) * strides_[0] / in_channels_, in_channels_,
                         scratch + rounded_at_);
        a = scratch + rounded_at_;
      }
      const int64_t pixel = first_pixel + line * out_line_;
      float* out = frame.at(frame.operands.size() - 1) + pixel * out_pitch_;
      for_each_item(channels, weights.outputs, [&](int64_t group, Range outputs) {
        const simd::Block c{out + group * weights.outputs, out_pitch_, count * out_line_, weights.outputs};
        simd::multiply({a + group * weights.inputs, 0, row_starts_.data(), runs_, weights.panels(group), 0, c,
                        layer_.epilogue(frame, pixel, group), weights.arithmetic},
                       outputs);
      });
    }
  }

  const float* stage(const float* in, int64_t line, int64_t count, float* staged) const {
    if (is_padded_) std::fill_n(staged, axes_[0].span(count) * strides_[0], 0.0F);
    std::array<int64_t, kMaxRank> sizes = {};
    float* to = staged;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const int64_t start = axes_[i].start(i == 0 ? line : 0);
      const int64_t first = std::max<int64_t>(start, 0);
      sizes[i] = std::min(start + axes_[i].span(i == 0 ? count : axes_[i].output), axes_[i].input) - first;
      in += first * in_strides_[i];
      to += (first - start) * strides_[i];
    }
    sizes[axes_.size()] = in_channels_;
    copy_box(kFloat, std::span(sizes).first(strides_.size()), in, in_strides_, to, strides_);
    return staged;
  }

  BoundLayer layer_;
  bool is_padded_;
  bool is_staged_;
  Sizes strides_;  ///< Of the staged lines, or else of the input.
  int64_t rounded_at_;
  int64_t lines_at_once_;
  Sizes row_starts_;
  std::vector<simd::Run> runs_;
};

/// The depthwise and Winograd methods, which differ only in the code that sweeps.
class SweepTask final : public WindowTask {
 public:
  SweepTask(const Layer& layer, std::span<const View> operands, Bindings& sizes)
      : WindowTask(layer.op.window, operands, sizes, true), layer_(layer, operands, *this) {
    padding_.resize(in_channels_);
    if (layer.op.method == Linear::Method::depthwise) {
      name = "depthwise";
      scratch_bytes = simd::sweep_scratch_bytes(axes_[0], axes_[1]);
      cycles += pass_cycles(operands[0].size());
      column_grain = simd::geometry().lanes;
    } else {
      name = layer.weights.is_rounded() ? "winograd int16" : "winograd";
      // More tiles share the cost of transforming the weights, which matters more than that they stay in cache.
      tiles_at_once_ = std::min<int64_t>(ceil_div(axes_[0].output, 4) * ceil_div(axes_[1].output, 4), 64);
      scratch_bytes = simd::winograd_scratch_bytes(in_channels_, tiles_at_once_, layer.weights.arithmetic);
      row_grain *= 4;
      rows_to_hide_weights *= 16;
      if (!layer.weights.is_rounded())
        weight_bytes *= 2;  // Each call transforms them again, which costs about as much as reading them.
    }
  }

 private:
  void run_lines(const Frame& frame, const float* in, int64_t first_pixel, Range lines, Range channels) const override {
    simd::Sweep work = sweep(frame, in, first_pixel, lines, channels);
    work.weights = layer_.weights.panels();
    work.epilogue = layer_.epilogue(frame, first_pixel);
    tiles_at_once_ == 0 ? simd::depthwise(work) : simd::winograd(work, tiles_at_once_, layer_.weights.arithmetic);
  }

  BoundLayer layer_;
  int64_t tiles_at_once_ = 0;
};

class LinearKernel final : public Kernel {
 public:
  LinearKernel(const Linear& op, PackedWeights weights)
      : layer_{op, std::move(weights), op.activation ? operation_of(*op.activation) : std::nullopt} {}

  bool reads(size_t input) const override { return input == 0 || input == 3; }

  bool accepts(size_t operand, const View& view) const override {
    return (operand == 0 && layer_.op.method == Linear::Method::direct) || view.pitch();
  }

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& sizes) const override {
    switch (layer_.op.method) {
      case Linear::Method::pointwise: return std::make_unique<PointwiseTask>(layer_, operands);
      case Linear::Method::direct: return std::make_unique<DirectTask>(layer_, operands, sizes);
      default: return std::make_unique<SweepTask>(layer_, operands, sizes);
    }
  }

 private:
  Layer layer_;
};

}  // namespace

std::unique_ptr<Kernel> linear_kernel(const Node& node, WeightStore& store) {
  return std::make_unique<LinearKernel>(*node.op.as<Linear>(), store.pack(node));
}

}  // namespace ferrule::cpu
