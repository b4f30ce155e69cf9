#include "ops/pool.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "backends/cpu/fusion.h"
#include "backends/cpu/window_task.h"
#include "ops/waste.h"

namespace ferrule::cpu {
namespace {

class PoolTask final : public WindowTask {
 public:
  PoolTask(const Pool& op, std::span<const View> operands, Bindings& sizes)
      : WindowTask(op.window, operands, sizes, true), is_max_(op.kind == Pool::Kind::max), dtype_(operands[0].dtype) {
    name = "pool";
    padding_.assign(in_channels_, is_max_ ? -HUGE_VALF : 0);
    if (dtype_ != DType::f32) std::memset(padding_.data(), dtype_ == DType::i8 ? 0x80 : 0, in_channels_);
    scratch_bytes = simd::sweep_scratch_bytes(axes_[0], axes_[1]);
    cycles = pass_cycles(operands[1].size()) * static_cast<double>(product(op.window.kernel)) / 2;
    cycles *= static_cast<double>(size_of(dtype_)) / kFloat;
    column_grain = simd::geometry().lanes * kFloat / static_cast<int64_t>(size_of(dtype_));
    Sizes after = sizes(op.window.after);
    after.insert(after.begin(), 2 - after.size(), 0);
    for (size_t i = 0; i < 2; ++i) {
      const simd::Axis& axis = axes_[i];
      const bool counts_padding = op.kind == Pool::Kind::padded_mean;
      for (int64_t place = 0; place < axis.output; ++place) {
        const auto taps_below = [&](int64_t end) {
          return std::clamp<int64_t>(ceil_div(end - axis.start(place), axis.dilation), 0, axis.kernel);
        };
        const int64_t count =
            counts_padding ? taps_below(axis.input + after[i]) : taps_below(axis.input) - taps_below(0);
        has_empty_window_ |= count == 0;
        factors_.push_back(op.kind == Pool::Kind::sum ? 1 : 1 / static_cast<float>(std::max<int64_t>(count, 1)));
      }
    }
  }

 private:
  void run_lines(const Frame& frame, const std::byte* in, int64_t first_pixel, Range lines,
                 Range channels) const override {
    simd::Sweep work = sweep(frame, in, dtype_ == DType::f32 ? first_pixel : 0, lines, channels);
    if (dtype_ != DType::f32) {
      work.out = reinterpret_cast<float*>(frame.operands[1] + first_pixel * out_pitch_);
      for (int64_t* bytes : {&work.in_pitch, &work.out_pitch, &work.channels.begin, &work.channels.end})
        *bytes /= kFloat;
      return simd::max_pool_bytes(work, dtype_ == DType::i8);
    }
    work.weights = factors_.data();
    if (is_max_ && has_empty_window_) work.epilogue.low = std::numeric_limits<float>::lowest();
    is_max_ ? simd::max_pool(work) : simd::scaled_sum_pool(work);
  }

  bool is_max_;
  DType dtype_;
  bool has_empty_window_ = false;
  std::vector<float> factors_;
};

class PoolKernel final : public Kernel {
 public:
  explicit PoolKernel(const Pool& op) : op_(op) {}

  bool suits(const Node& node, Bindings& sizes) const override {
    double taps = 1;
    double useful = 1;
    for (int i = 0; i < op_.window.rank(); ++i) {
      const int64_t fitting = ceil_div(sizes(node.inputs[0].dim(i + 1)), op_.window.dilations[i]);
      taps *= static_cast<double>(op_.window.kernel[i]);
      useful *= static_cast<double>(std::min(op_.window.kernel[i], fitting));
    }
    return !is_wasteful(taps, useful) && !is_mostly_padding(op_.window, node, sizes);
  }

  bool accepts(size_t /*operand*/, const View& view) const override {
    return view.pitch() && *view.pitch() * size_of(view.dtype) % kFloat == 0;
  }
  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& sizes) const override {
    return std::make_unique<PoolTask>(op_, operands, sizes);
  }

 private:
  const Pool& op_;
};

}  // namespace

bool is_byte_pool(const Node& node) {
  const auto* op = node.op.as<Pool>();
  if (op == nullptr || op->kind != Pool::Kind::max || op->window.rank() > 2) return false;
  const Dim& channels = node.type().shape[op->window.channel_axis()];
  return (node.type().dtype == DType::u8 || node.type().dtype == DType::i8) && channels.is_constant() &&
         channels.value() % kFloat == 0;
}

std::unique_ptr<Kernel> pool_kernel(const Node& node) {
  const auto* op = node.op.as<Pool>();
  if (op == nullptr || (node.type().dtype != DType::f32 && !is_byte_pool(node)) || op->window.rank() > 2 ||
      !op->window.channels_last)
    return nullptr;
  return std::make_unique<PoolKernel>(*op);
}

}  // namespace ferrule::cpu
