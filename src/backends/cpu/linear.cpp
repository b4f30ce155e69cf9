// The tasks for each method of a `Linear` node.
#include <algorithm>

#include "backends/cpu/matrix.h"
#include "backends/cpu/window_task.h"

namespace ferrule::cpu {
namespace {

/// What all the ways share: the weights, and what follows the sums.
struct Layer {
  const Linear& op;
  PackedWeights weights;
  Ending ending;
};

/// A layer with its residual's place.
class BoundLayer {
 public:
  BoundLayer(const Layer& layer, std::span<const View> operands, Task& task)
      : weights(layer.weights), layer_(layer), residual_pitch_(Ending::residual_pitch(operands)) {
    task.weight_bytes = weights.bytes();
    task.overwritable_input = operands.size() > 2 ? 1 : -1;
    task.cycles = multiply_cycles(static_cast<double>(task.rows) * static_cast<double>(weights.bytes()) / kFloat) +
                  static_cast<double>(weights.bytes()) / 32 + pass_cycles(operands.back().size());
  }

  simd::Epilogue epilogue(const Frame& frame, int64_t first_row, int64_t group = 0) const {
    return layer_.ending.epilogue(frame, weights.bias(group), residual_pitch_, first_row, group * weights.outputs);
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

class DirectTask final : public TapTask {
 public:
  DirectTask(const Layer& layer, std::span<const View> operands, Bindings& sizes)
      : TapTask(layer.op.window, operands, sizes, false), layer_(layer, operands, *this) {
    const PackedWeights& weights = layer.weights;
    name = weights.is_rounded() ? "conv int16" : "conv";
    if (weights.groups > 1) column_grain = weights.outputs;
    const int64_t pixel_words = weights.is_rounded() ? simd::rounded_length(in_channels_) : in_channels_;
    arrange(operands[0], pixel_words);
    scratch_bytes = staged_bytes_ + (weights.is_rounded() ? staged_pixels(lines_at_once_) * pixel_words * kFloat : 0);
    for (const int64_t offset : tap_offsets()) add_runs(runs_, offset, weights.inputs, weights.arithmetic);
    for (const simd::Run& run : runs_) tap_depth_ += run.length;
    tap_depth_ /= axes_[0].kernel;
  }

 private:
  void run_lines(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines,
                 Range channels) const override {
    // A widely dilated filter has whole rows of taps on the padding, for so many lines that it pays to leave them out.
    const simd::Axis& y = axes_[0];
    if (y.dilation < 4 * y.stride) return run_taps(frame, in, first_pixel, lines, channels, {0, y.kernel});
    const auto taps_of = [&](int64_t line) {
      const int64_t first = std::clamp<int64_t>(ceil_div(-y.start(line), y.dilation), 0, y.kernel - 1);
      return Range{first, std::clamp(ceil_div(y.input - y.start(line), y.dilation), first + 1, y.kernel)};
    };
    for (int64_t line = lines.begin; line < lines.end;) {
      const Range taps = taps_of(line);
      const int64_t end = std::min({lines.end, y.places_with(taps.end - 1, {0, y.input}).end,
                                    taps.begin > 0 ? y.places_with(taps.begin - 1, {0, y.input}).begin : y.output});
      run_taps(frame, in, first_pixel, {line, std::max(end, line + 1)}, channels, taps);
      line = std::max(end, line + 1);
    }
  }

  /// With only some of the taps along the first axis.
  void run_taps(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines, Range channels,
                Range taps) const {
    const PackedWeights& weights = layer_.weights;
    const int64_t each = std::ssize(runs_) / axes_[0].kernel;
    const std::span runs =
        taps.size() == axes_[0].kernel ? runs_ : std::span(runs_).subspan(taps.begin * each, taps.size() * each);
    for_each_batch(lines, [&](int64_t line, int64_t count) {
      const auto* a = reinterpret_cast<const float*>(stage(in, line, count, std::byte{0}, frame.scratch));
      if (weights.is_rounded()) {
        auto* rounded = reinterpret_cast<float*>(frame.scratch + staged_bytes_);
        simd::round_rows({std::exchange(a, rounded), in_channels_}, staged_pixels(count), in_channels_, rounded);
      }
      const int64_t pixel = first_pixel + line * out_line_;
      float* out = frame.at(frame.operands.size() - 1) + pixel * out_pitch_;
      for_each_item(channels, weights.outputs, [&](int64_t group, Range outputs) {
        const simd::Block c{out + group * weights.outputs, out_pitch_, count * out_line_, weights.outputs};
        simd::multiply({a + group * weights.inputs, 0, row_starts_.data(), runs, weights.panels(group), 0, c,
                        layer_.epilogue(frame, pixel, group), weights.arithmetic, taps.begin * tap_depth_,
                        (axes_[0].kernel - taps.end) * tap_depth_},
                       outputs);
      });
    });
  }

  BoundLayer layer_;
  std::vector<simd::Run> runs_;
  int64_t tap_depth_ = 0;  ///< The rows of the weights for one tap along the first axis.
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
  void run_lines(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines,
                 Range channels) const override {
    simd::Sweep work = sweep(frame, in, first_pixel, lines, channels);
    work.weights = layer_.weights.panels();
    work.epilogue = layer_.epilogue(frame, first_pixel);
    tiles_at_once_ == 0 ? simd::depthwise(work, static_cast<int32_t>(layer_.weights.inputs))
                        : simd::winograd(work, tiles_at_once_, layer_.weights.arithmetic);
  }

  BoundLayer layer_;
  int64_t tiles_at_once_ = 0;
};

class LinearKernel final : public Kernel {
 public:
  LinearKernel(const Linear& op, PackedWeights weights) : layer_{op, std::move(weights), Ending(op)} {}

  bool reads(size_t input) const override { return input == 0 || input == 3; }

  bool suits(const Node& node, Bindings& sizes) const override {
    return !is_mostly_padding(layer_.op.window, node, sizes);
  }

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
  return std::make_unique<LinearKernel>(*node.op.as<Linear>(), pack_weights(node, store));
}

}  // namespace ferrule::cpu
