#include "ops/gather.h"

#include "backends/cpu/kernels.h"
#include "backends/cpu/slices.h"

namespace ferrule::cpu {
namespace {

/// Each row is one slice of the data, picked by one index.
class GatherTask final : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/) { return false; }

  GatherTask(const Gather& op, std::span<const View> operands)
      : size_(operands[0].shape[op.axis]),
        indices_(operands[1].size()),
        has_wide_indices_(operands[1].dtype == DType::i64) {
    const int64_t inner = product(std::span(operands[0].shape).subspan(op.axis + 1));
    slice_bytes_ = inner * static_cast<int64_t>(size_of(operands[0].dtype));
    name = "gather";
    rows = operands[2].size() / inner;
    cycles = pass_cycles(operands[2].size()) + 2 * static_cast<double>(rows);
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    visit_slice_bytes(slice_bytes_, [&](auto bytes) {
      has_wide_indices_ ? copy_slices<int64_t>(frame, range, bytes) : copy_slices<int32_t>(frame, range, bytes);
    });
  }

 private:
  template <class Index, class Bytes>
  void copy_slices(const Frame& frame, Range range, Bytes bytes) const {
    for_each_item(range, indices_, [&, size = size_](int64_t outer, Range part) {
      const std::byte* indices = frame.operands[1];
      const std::byte* from = frame.operands[0] + outer * size * bytes;
      std::byte* to = frame.operands[2] + outer * indices_ * bytes;
      for (int64_t i = part.begin; i < part.end; ++i) {
        std::memcpy(to + i * bytes, from + position(element<Index>(indices, i), size) * bytes, bytes);
      }
    });
  }

  int64_t size_;
  int64_t indices_;
  bool has_wide_indices_;
  int64_t slice_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> gather_kernel(const Node& node) {
  const bool suits =
      node.op.as<Gather>() && (node.inputs[1].dtype() == DType::i64 || node.inputs[1].dtype() == DType::i32);
  return suits ? plain_kernel<Gather, GatherTask, true>(node) : nullptr;
}

}  // namespace ferrule::cpu
