// The residual connections of a quantised network, in one pass over the bytes.
#include "backends/cpu/fusion.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/bytes.h"
#include "ops/quantized.h"

namespace ferrule::cpu {
namespace {

/// The operand with the larger scale, which the kernel takes first.
size_t coarser(const QuantizedBinary& op) { return op.first.scales[0] < op.second.scales[0] ? 1 : 0; }

std::optional<simd::ByteSum> byte_sum(QuantizedBinary op, DType dtype) {
  if (coarser(op) == 1) std::swap(op.first, op.second);
  const auto narrow = [](const Quantization& side) { return static_cast<int32_t>(side.zero_points[0]); };
  const std::array<Requantize, 3> steps = op.sum_steps(dtype);
  simd::ByteSum sum{dtype == DType::i8,
                    op.result.rounding,
                    {narrow(op.first), narrow(op.second)},
                    {op.first.scales[0], op.second.scales[0], op.result.quantization.scales[0]}};
  for (size_t i = 0; i < steps.size(); ++i) {
    std::optional<simd::Rescaling> step = simd::Rescaling::of(steps[i], 1);
    if (!step) return std::nullopt;
    sum.steps[i] = std::move(*step);
  }
  return sum;
}

class QuantizedSumTask final : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/) { return false; }

  QuantizedSumTask(const QuantizedBinary& op, std::span<const View> operands)
      : sum_(*byte_sum(op, operands[0].dtype)), first_(coarser(op)), width_(operands[0].columns()) {
    name = "add int8";
    rows = operands[0].rows();
    makes_rows = true;
    streamed_input = overwritable_input = 0;
    cycles = pass_cycles(operands[0].size());
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    const auto at = [&](size_t operand) { return frame.operands[operand] + range.begin * width_; };
    simd::add_bytes(sum_, at(first_), at(1 - first_), range.size() * width_, at(2));
  }

 private:
  simd::ByteSum sum_;
  size_t first_;
  int64_t width_;
};

}  // namespace

bool is_byte_sum(const Node& node) {
  const auto* op = node.op.as<QuantizedBinary>();
  return op != nullptr && op->kind == Binary::Kind::add && bits_of(node.type().dtype) == 8 &&
         node.inputs[0].type() == node.type() && node.inputs[1].type() == node.type() &&
         byte_sum(*op, node.type().dtype);
}

std::unique_ptr<Kernel> quantized_sum_kernel(const Node& node) {
  return plain_kernel<QuantizedBinary, QuantizedSumTask, true>(node);
}

}  // namespace ferrule::cpu
