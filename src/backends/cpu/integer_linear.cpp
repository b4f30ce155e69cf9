// The tasks for each method of an `IntegerLinear` node.
#include <algorithm>
#include <array>

#include "backends/cpu/integer_weights.h"
#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/window_task.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kStagedRows = 192;

struct Layer {
  const IntegerLinear& op;
  IntegerWeights weights;
  std::optional<simd::Rescaling> rescaling;
  /// What the kernel's reading adds to each byte of the input: 128, -128, or nothing if it reads them as they are.
  int32_t lift;
  std::vector<int32_t> offsets = {};  ///< If the input's zero point is a constant.

  /// The kernels leave the zero point in the input, and these make up for it.
  void find_offsets(int32_t zero_point, Range columns, int32_t* out) const {
    const auto zero = static_cast<uint32_t>(zero_point + lift);
    for (int64_t i = columns.begin; i < columns.end; ++i)
      out[i] = static_cast<int32_t>(weights.bias[i] - zero * weights.totals[i]);
  }
};

/// What all methods share. The task's scratch starts with offsets.
class BoundLayer {
 public:
  BoundLayer(const Layer& layer, std::span<const View> operands, Task& task)
      : weights(layer.weights),
        flip(static_cast<std::byte>(layer.lift)),
        layer_(layer),
        out_pitch_(*operands.back().pitch() * static_cast<int64_t>(size_of(operands.back().dtype))),
        scratch_at_(round_up(std::ssize(weights.bias), 16) * kFloat) {
    const int64_t words = weights.groups * weights.depth() * weights.padded_outputs();
    task.weight_bytes = weights.bytes();
    task.rows_to_hide_weights *= 2;
    // The estimate matters for small layers, which reach about 70% of the peak.
    task.cycles = 1.4 * multiply_cycles(static_cast<double>(task.rows) * static_cast<double>(words)) +
                  pass_cycles(operands.back().size()) + static_cast<double>(words) / 8;
    task.scratch_bytes = scratch_at_;
  }

  static int32_t zero_point(const Frame& frame) { return *frame.at<int32_t>(1); }
  std::byte* scratch(const Frame& frame) const { return frame.scratch + scratch_at_; }

  /// Whether a product can read the input as it lies. The last word of a run must not reach past the input's end.
  bool reads_in_place() const {
    return flip == std::byte{0} && simd::product_width() == 1 && weights.taps_in_run * weights.inputs % 4 == 0;
  }

  /// For some columns of the result, from a row on.
  simd::Completion completion(const Frame& frame, int64_t row, Range columns) const {
    auto* offsets = reinterpret_cast<int32_t*>(frame.scratch);
    if (layer_.offsets.empty()) layer_.find_offsets(zero_point(frame), columns, offsets);
    return {layer_.offsets.empty() ? offsets : layer_.offsets.data(), layer_.rescaling ? &*layer_.rescaling : nullptr,
            frame.operands.back() + row * out_pitch_, out_pitch_};
  }

  /// Completes a product whose left side is given, for the output's rows from `row` on.
  void multiply(const Frame& frame, simd::ByteProduct product, int64_t row, Range columns) const {
    const simd::Completion completion = this->completion(frame, row, columns);
    product.depth = weights.depth();
    if (!weights.shifts.empty())
      std::tie(product.weight_shifts, product.ones) = std::tuple(weights.shifts.data(), weights.panels(weights.groups));
    for_each_item(columns, weights.outputs, [&, a = product.a](int64_t group, Range outputs) {
      product.a = a + group * weights.inputs * simd::product_width();
      product.b = weights.panels(group);
      product.first_column = group * weights.outputs;
      simd::multiply_bytes(product, outputs, completion);
    });
  }

  const IntegerWeights& weights;
  std::byte flip;

 private:
  const Layer& layer_;
  int64_t out_pitch_;
  int64_t scratch_at_;
};

class PointwiseTask final : public RowTask {
 public:
  PointwiseTask(const Layer& layer, std::span<const View> operands)
      : RowTask(operands), layer_(layer, operands, *this), pitch_(*operands[0].pitch()), staged_at_(scratch_bytes) {
    name = "matmul int8";
    columns = layer.weights.outputs;
    column_grain = simd::geometry().panel;
    if (!layer_.reads_in_place()) scratch_bytes += std::min(rows, kStagedRows) * layer.weights.depth() * kFloat;
  }

  void run(const Frame& frame, Range range, Range channels) const override {
    const int64_t inputs = layer_.weights.inputs;
    const simd::Run run{0, layer_.weights.depth()};
    const auto multiply = [&](const std::byte* a, int64_t pitch, int64_t row, int64_t count) {
      layer_.multiply(frame, {.a = a, .a_pitch = pitch, .runs = {&run, 1}, .rows = count}, row, channels);
    };
    const std::byte* in = frame.operands[0];
    if (layer_.reads_in_place()) return multiply(in + range.begin * pitch_, pitch_, range.begin, range.size());
    std::byte* staged = frame.scratch + staged_at_;
    const int64_t staged_pitch = inputs * simd::product_width();
    const int64_t step = round_up(ceil_div(range.size(), ceil_div(range.size(), kStagedRows)), 24);
    for (int64_t row = range.begin; row < range.end; row += step) {
      const int64_t count = std::min(step, range.end - row);
      const int64_t together = pitch_ == inputs ? count : 1;
      for (int64_t i = 0; i < count; i += together)
        simd::prepare_bytes(in + (row + i) * pitch_, together * inputs, layer_.flip, staged + i * staged_pitch);
      multiply(staged, staged_pitch, row, count);
    }
  }

 private:
  BoundLayer layer_;
  int64_t pitch_;
  int64_t staged_at_;
};

class DirectTask final : public TapTask {
 public:
  DirectTask(const Layer& layer, std::span<const View> operands, Bindings& sizes)
      : TapTask(layer.op.form.window, operands, sizes, false),
        layer_(layer, operands, *this),
        staged_at_(scratch_bytes) {
    const IntegerWeights& weights = layer.weights;
    name = "conv int8";
    if (weights.groups > 1) column_grain = weights.outputs;
    arrange(operands[0], in_channels_ * simd::product_width());
    scratch_bytes += staged_bytes_;
    if (!layer_.reads_in_place())
      scratch_bytes += staged_pixels(lines_at_once_) * in_channels_ * simd::product_width() + 3;
    const Sizes taps = tap_offsets();
    for (size_t i = 0; i < taps.size(); i += weights.taps_in_run) runs_.push_back({taps[i], weights.run_words()});
  }

 private:
  void run_lines(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines,
                 Range channels) const override {
    std::byte* staged = frame.scratch + staged_at_;
    for_each_batch(lines, [&](int64_t line, int64_t count) {
      const std::byte* a = stage(in, line, count, static_cast<std::byte>(BoundLayer::zero_point(frame)), staged);
      if (std::byte* prepared = staged + staged_bytes_; !layer_.reads_in_place())
        simd::prepare_bytes(std::exchange(a, prepared), staged_pixels(count) * in_channels_, layer_.flip, prepared);
      layer_.multiply(frame, {.a = a, .row_starts = row_starts_.data(), .runs = runs_, .rows = count * out_line_},
                      first_pixel + line * out_line_, channels);
    });
  }

  BoundLayer layer_;
  int64_t staged_at_;
  std::vector<simd::Run> runs_;
};

/// The depthwise and Winograd methods, which differ only in the code that sweeps.
class SweepTask final : public WindowTask {
 public:
  SweepTask(const Layer& layer, std::span<const View> operands, Bindings& sizes)
      : WindowTask(layer.op.form.window, operands, sizes, true), layer_(layer, operands, *this) {
    if (layer.weights.method == Linear::Method::depthwise) {
      name = "depthwise int8";
      column_grain = columns;
      scratch_bytes += simd::depthwise_bytes_scratch_bytes(axes_[0], axes_[1], in_channels_);
    } else {
      name = "winograd int8";
      tiles_at_once_ = std::min<int64_t>(ceil_div(axes_[0].output, 4) * ceil_div(axes_[1].output, 4), 36);
      scratch_bytes += simd::winograd_bytes_scratch_bytes(in_channels_, tiles_at_once_);
      row_grain *= 4;
      rows_to_hide_weights *= 8;
    }
  }

 private:
  void run_lines(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines,
                 Range channels) const override {
    simd::ByteSweep work{sweep(frame, in, 0, lines, channels), static_cast<std::byte>(BoundLayer::zero_point(frame)),
                         layer_.flip, layer_.completion(frame, first_pixel, channels)};
    work.sweep.weights = layer_.weights.data.get();
    work.sweep.scratch = layer_.scratch(frame);
    tiles_at_once_ == 0 ? simd::depthwise_bytes(work, layer_.weights.terms)
                        : simd::winograd_bytes(work, tiles_at_once_);
  }

  BoundLayer layer_;
  int64_t tiles_at_once_ = 0;
};

class IntegerLinearKernel final : public Kernel {
 public:
  explicit IntegerLinearKernel(Layer layer) : layer_(std::move(layer)) {}

  bool reads(size_t input) const override { return input == 0 || input == 3; }

  bool suits(const Node& node, Bindings& sizes) const override {
    return !is_mostly_padding(layer_.op.form.window, node, sizes);
  }

  bool accepts(size_t operand, const View& view) const override {
    if (operand == 0 && layer_.weights.method == Linear::Method::depthwise) return view.is_dense();
    return (operand == 0 && layer_.weights.method == Linear::Method::direct) || view.pitch();
  }

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& sizes) const override {
    switch (layer_.weights.method) {
      case Linear::Method::pointwise: return std::make_unique<PointwiseTask>(layer_, operands);
      case Linear::Method::direct: return std::make_unique<DirectTask>(layer_, operands, sizes);
      default: return std::make_unique<SweepTask>(layer_, operands, sizes);
    }
  }

 private:
  Layer layer_;
};

}  // namespace

std::unique_ptr<Kernel> integer_linear_kernel(const Node& node, WeightStore& store) {
  const IntegerLinear& op = *node.op.as<IntegerLinear>();
  const auto rescaling =
      op.requantize ? simd::Rescaling::of(*op.requantize, node.inputs[1].dim(0).value()) : std::nullopt;
  Layer layer{op, pack_integer_weights(node, store), rescaling, node.inputs[0].dtype() == DType::i8 ? 128 : 0};
  if (layer.weights.method == Linear::Method::winograd || simd::multiplies_signed_bytes()) layer.lift -= 128;
  if (const std::optional<double> zero_point = scalar_of(node.inputs[3])) {
    layer.offsets.resize(layer.weights.bias.size());
    layer.find_offsets(static_cast<int32_t>(*zero_point), {0, std::ssize(layer.offsets)}, layer.offsets.data());
  }
  return std::make_unique<IntegerLinearKernel>(std::move(layer));
}

}  // namespace ferrule::cpu
