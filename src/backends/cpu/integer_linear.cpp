// The tasks for each method of an `IntegerLinear` node. Sums wrap in 32 bits and never saturate, so every instruction
// set gives the reference's answer exactly.
#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/integer_weights.h"
#include "backends/cpu/matrix.h"
#include "backends/cpu/window_task.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kRowsAtOnce = 192;

struct Layer {
  const IntegerLinear& op;
  IntegerWeights weights;
  std::optional<simd::Rescaling> rescaling;
};

/// What all methods share. Its scratch, at the start of the task's, holds offsets, then sums and then sums of inputs.
class BoundLayer {
 public:
  BoundLayer(const Layer& layer, std::span<const View> operands, Task& task)
      : weights(layer.weights),
        is_signed(operands[0].dtype == DType::i8),
        rescaling_(layer.rescaling ? &*layer.rescaling : nullptr),
        out_pitch_(*operands.back().pitch()),
        out_width_(static_cast<int64_t>(size_of(operands.back().dtype))),
        sums_at_(round_up(std::ssize(weights.bias), 16)) {
    task.weight_bytes = weights.groups * weights.group_size() * kFloat;
    task.rows_to_hide_weights *= 2;
    task.cycles = multiply_cycles(static_cast<double>(task.rows) * static_cast<double>(task.weight_bytes) / kFloat) +
                  pass_cycles(operands.back().size());
    task.scratch_bytes = (sums_at_ + kRowsAtOnce * (64 + 16)) * kFloat;
  }

  static int32_t zero_point(const Frame& frame) { return *frame.at<int32_t>(1); }

  /// Sets the offsets for inputs that are read as unsigned bytes, with their zero point still in them.
  void set_offsets(const Frame& frame, Range columns) const {
    const int32_t zero = zero_point(frame) + (is_signed ? 128 : 0);
    auto* offsets = reinterpret_cast<uint32_t*>(frame.scratch);
    for (int64_t i = columns.begin; i < columns.end; ++i)
      offsets[i] = weights.bias[i] - static_cast<uint32_t>(zero) * weights.totals[i];
  }

  simd::Completion completion(const Frame& frame) const {
    return {.offsets = reinterpret_cast<int32_t*>(frame.scratch), .rescaling = rescaling_};
  }

  std::byte* output(const Frame& frame, int64_t row, int64_t column = 0) const {
    return frame.operands.back() + (row * out_pitch_ + column) * out_width_;
  }

  /// Completes a product whose left side is given, for some columns of one group and the output's rows from `first_row`
  /// on.
  void multiply(const Frame& frame, simd::Product product, int64_t rows, int64_t first_row, int64_t group,
                Range columns) const {
    const int64_t panel = simd::geometry().panel;
    float* sums = reinterpret_cast<float*>(frame.scratch) + sums_at_;
    simd::Completion completion = this->completion(frame);
    if (!weights.shifts.empty()) completion.weight_shifts = weights.shifts.data();
    std::tie(completion.row_sums, completion.sum_pitch) = std::tuple(sums + kRowsAtOnce * 64, 16);
    product.arithmetic = simd::Arithmetic::int8;
    // Few rows keep the sums in the first-level cache, and many make large weights worth reading.
    const int64_t most = weights.group_size() * kFloat <= cache_bytes() / 4 ? 48 : kRowsAtOnce;
    const int64_t step = round_up(ceil_div(rows, ceil_div(rows, most)), 6);
    for (int64_t row = 0; row < rows; row += step) {
      const auto run = [&](const float* b, const simd::Block& c) {
        std::tie(product.b, product.c) = std::tuple(b, c);
        simd::multiply(product, {0, c.columns});
      };
      const int64_t count = std::min(step, rows - row);
      if (!weights.shifts.empty()) run(weights.ones(), {sums + kRowsAtOnce * 64, 16, count, 1});
      for (int64_t column = columns.begin; column < columns.end; column += panel) {
        run(weights.panel(group, column), {sums, panel, count, std::min(panel, columns.end - column)});
        const int64_t first = group * weights.outputs + column;
        simd::complete(product.c, first, completion, output(frame, first_row + row, first), out_pitch_);
      }
      product.row_starts != nullptr ? void(product.row_starts += step) : void(product.a += step * product.a_pitch);
    }
  }

  const IntegerWeights& weights;
  bool is_signed;

 private:
  const simd::Rescaling* rescaling_;
  int64_t out_pitch_;
  int64_t out_width_;
  int64_t sums_at_;
};

class PointwiseTask final : public RowTask {
 public:
  PointwiseTask(const Layer& layer, std::span<const View> operands)
      : RowTask(operands), layer_(layer, operands, *this), pitch_(*operands[0].pitch()), staged_at_(scratch_bytes) {
    name = "matmul int8";
    columns = layer.weights.outputs;
    column_grain = simd::geometry().panel;
    scratch_bytes += std::min(rows, kRowsAtOnce) * layer.weights.words() * kFloat;
  }

  void run(const Frame& frame, Range range, Range channels) const override {
    const IntegerWeights& weights = layer_.weights;
    layer_.set_offsets(frame, channels);
    const simd::Run run{0, weights.words()};
    const int64_t row_bytes = run.length * kFloat;
    std::byte* staged = frame.scratch + staged_at_;
    const int64_t step = round_up(ceil_div(range.size(), ceil_div(range.size(), kRowsAtOnce)), 6);
    for (int64_t row = range.begin; row < range.end; row += step) {
      const int64_t count = std::min(step, range.end - row);
      const std::byte* a = frame.operands[0] + row * pitch_;
      if (pitch_ != row_bytes || weights.inputs != row_bytes || reinterpret_cast<uintptr_t>(a) % kFloat != 0) {
        copy_box(1, std::array{count, weights.inputs}, std::exchange(a, staged), std::array{pitch_, int64_t{1}}, staged,
                 std::array{row_bytes, int64_t{1}});
      }
      if (layer_.is_signed) simd::flip_signs(std::exchange(a, staged), count * row_bytes, staged);
      layer_.multiply(frame,
                      {.a = reinterpret_cast<const float*>(a), .a_pitch = run.length, .runs = std::span(&run, 1)},
                      count, row, 0, channels);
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
    arrange(operands[0], weights.groups, weights.words() * kFloat, weights.groups * weights.words());
    scratch_bytes += staged_bytes_;
    for (const int64_t offset : tap_offsets()) add_runs(runs_, offset, weights.words(), simd::Arithmetic::int8);
  }

 private:
  void run_lines(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines,
                 Range channels) const override {
    const IntegerWeights& weights = layer_.weights;
    const int32_t zero_point = BoundLayer::zero_point(frame);
    layer_.set_offsets(frame, channels);
    std::byte* staged = frame.scratch + staged_at_;
    for_each_batch(lines, [&](int64_t line, int64_t count) {
      stage(in, line, count, static_cast<std::byte>(zero_point), staged);
      if (layer_.is_signed)
        simd::flip_signs(staged, staged_pixels(count) * weights.groups * weights.words() * kFloat, staged);
      for_each_item(channels, weights.outputs, [&](int64_t group, Range outputs) {
        const float* a = reinterpret_cast<float*>(staged) + group * weights.words();
        layer_.multiply(frame, {.a = a, .row_starts = row_starts_.data(), .runs = runs_}, count * out_line_,
                        first_pixel + line * out_line_, group, outputs);
      });
    });
  }

  BoundLayer layer_;
  int64_t staged_at_;
  std::vector<simd::Run> runs_;
};

/// Its scratch has a pixel of padding after the layer's, and then the sweep's own.
class DepthwiseTask final : public WindowTask {
 public:
  DepthwiseTask(const Layer& layer, std::span<const View> operands, Bindings& sizes)
      : WindowTask(layer.op.form.window, operands, sizes, true),
        layer_(layer, operands, *this),
        padding_at_(scratch_bytes),
        table_at_(padding_at_ + round_up(in_channels_, 64)) {
    name = "depthwise int8";
    column_grain = 64;  // A cache line.
    scratch_bytes = table_at_ + simd::sweep_scratch_bytes(axes_[0], axes_[1]);
  }

 private:
  void run_lines(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines,
                 Range channels) const override {
    layer_.set_offsets(frame, channels);
    std::fill_n(frame.scratch + padding_at_, in_channels_, static_cast<std::byte>(BoundLayer::zero_point(frame)));
    simd::Sweep work = sweep(frame, in, 0, lines, channels);
    work.padding = reinterpret_cast<float*>(frame.scratch + padding_at_);
    work.weights = layer_.weights.data.get();
    work.out = reinterpret_cast<float*>(layer_.output(frame, first_pixel));
    work.scratch = frame.scratch + table_at_;
    simd::depthwise_bytes(work, layer_.is_signed, layer_.completion(frame));
  }

  BoundLayer layer_;
  int64_t padding_at_;
  int64_t table_at_;
};

class IntegerLinearKernel final : public Kernel {
 public:
  explicit IntegerLinearKernel(Layer layer) : layer_(std::move(layer)) {}

  bool reads(size_t input) const override { return input == 0 || input == 3; }

  bool suits(const Node& node, Bindings& sizes) const override {
    return !is_mostly_padding(layer_.op.form.window, node, sizes);
  }

  bool accepts(size_t operand, const View& view) const override {
    return (operand == 0 && layer_.op.form.method == Linear::Method::direct) || view.pitch();
  }

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& sizes) const override {
    switch (layer_.op.form.method) {
      case Linear::Method::pointwise: return std::make_unique<PointwiseTask>(layer_, operands);
      case Linear::Method::depthwise: return std::make_unique<DepthwiseTask>(layer_, operands, sizes);
      default: return std::make_unique<DirectTask>(layer_, operands, sizes);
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
  return std::make_unique<IntegerLinearKernel>(Layer{op, pack_integer_weights(node, store), rescaling});
}

}  // namespace ferrule::cpu
