// Residual connections, gates and unfolded batch norms of a quantised network, in one pass over the bytes.
#include <algorithm>

#include "backends/cpu/fusion.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/bytes.h"
#include "ops/quantized.h"

namespace ferrule::cpu {
namespace {

/// The operand with the larger scale, which the kernel takes first.
size_t coarser(const QuantizedBinary& op) { return op.first.scales[0] < op.second.scales[0] ? 1 : 0; }

std::optional<simd::ByteBinary> byte_binary(QuantizedBinary op, DType dtype) {
  if (coarser(op) == 1) std::swap(op.first, op.second);
  const bool multiplies = op.kind == Binary::Kind::mul;
  const std::array<Requantize, 3> steps = op.sum_steps(dtype);
  std::optional<simd::Rescaling> second = simd::Rescaling::of(steps[1], 1);
  std::optional<simd::Rescaling> last = simd::Rescaling::of(multiplies ? op.product_step() : steps[2], 1);
  if (!second || !last) return std::nullopt;
  const auto narrow = [](const Quantization& side) { return static_cast<int32_t>(side.zero_points[0]); };
  return simd::ByteBinary{multiplies,
                          dtype == DType::i8,
                          {narrow(op.first), narrow(op.second)},
                          {op.first.scales[0], op.second.scales[0], op.result.quantization.scales[0]},
                          std::move(*second),
                          std::move(*last)};
}

/// Whether an operand is one row of the result, or one for each item of the batch.
bool is_row_of(const Shape& shape, const Shape& result) {
  const size_t first = shape.size() == result.size() ? 1 : 0;
  return !shape.empty() && result.size() > 1 && shape.back() == result.back() &&
         std::all_of(shape.begin() + first, shape.end() - 1, [](const Dim& size) { return size == 1; });
}

class ByteBinaryTask final : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/) { return false; }

  ByteBinaryTask(const QuantizedBinary& op, std::span<const View> operands)
      : op_(*byte_binary(op, operands[0].dtype)),
        first_(coarser(op)),
        whole_(operands[0].size() < operands[1].size() ? 1 : 0),
        width_(operands[2].columns()) {
    name = op_.multiplies ? "multiply int8" : "add int8";
    rows = operands[2].rows();
    makes_rows = true;
    streamed_input = overwritable_input = static_cast<int>(whole_);
    cycles = pass_cycles(operands[2].size());
    // An item's row is repeated in scratch, so that the kernel has long stretches.
    item_rows_ = rows / operands[1 - whole_].rows();
    repeats_ = std::min(ceil_div(int64_t{2048}, width_), item_rows_);
    if (item_rows_ > 1) scratch_bytes = repeats_ * width_;
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    const auto combine = [&](int64_t row, int64_t count, const std::byte* other) {
      std::array<const std::byte*, 2> sides = {other, other};
      sides[whole_] = frame.operands[whole_] + row * width_;
      simd::combine_bytes(op_, {sides[first_], sides[1 - first_]}, count * width_, frame.operands[2] + row * width_);
    };
    const std::byte* other = frame.operands[1 - whole_];
    if (item_rows_ == 1) return combine(range.begin, range.size(), other + range.begin * width_);
    for_each_item(range, item_rows_, [&](int64_t item, Range own) {
      for (int64_t i = 0; i < std::min(repeats_, own.size()); ++i)
        std::copy_n(other + item * width_, width_, frame.scratch + i * width_);
      for (int64_t row = own.begin; row < own.end; row += repeats_)
        combine(item * item_rows_ + row, std::min(repeats_, own.end - row), frame.scratch);
    });
  }

 private:
  simd::ByteBinary op_;
  size_t first_;
  size_t whole_;
  int64_t width_;
  int64_t item_rows_;
  int64_t repeats_;
};

}  // namespace

bool is_byte_binary(const Node& node) {
  const auto* op = node.op.as<QuantizedBinary>();
  const Type& type = node.type();
  if (op == nullptr || op->kind == Binary::Kind::sub || bits_of(type.dtype) != 8 ||
      node.inputs[0].dtype() != type.dtype)
    return false;
  const size_t whole = node.inputs[0].shape() == type.shape ? 0 : 1;
  const Shape& other = node.inputs[1 - whole].shape();
  return node.inputs[whole].shape() == type.shape && (other == type.shape || is_row_of(other, type.shape)) &&
         byte_binary(*op, type.dtype);
}

std::unique_ptr<Kernel> byte_binary_kernel(const Node& node) {
  return plain_kernel<QuantizedBinary, ByteBinaryTask, true>(node);
}

}  // namespace ferrule::cpu
