#include "ops/gather.h"

#include <cstring>

#include "backends/cpu/kernels.h"

namespace ferrule::cpu {
namespace {

/// A constant's elements may be unaligned.
template <class T>
T element(const std::byte* list, int64_t i) {
  T value{};
  std::memcpy(&value, list + i * sizeof value, sizeof value);
  return value;
}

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
    has_wide_indices_ ? run_with<int64_t>(frame, range) : run_with<int32_t>(frame, range);
  }

 private:
  template <class Index>
  void run_with(const Frame& frame, Range range) const {
    switch (slice_bytes_) {
      case 1: return copy_slices<Index>(frame, range, std::integral_constant<int64_t, 1>());
      case 4: return copy_slices<Index>(frame, range, std::integral_constant<int64_t, 4>());
      case 8: return copy_slices<Index>(frame, range, std::integral_constant<int64_t, 8>());
      case 12: return copy_slices<Index>(frame, range, std::integral_constant<int64_t, 12>());  // An RGB pixel.
      default: return copy_slices<Index>(frame, range, slice_bytes_);
    }
  }

  template <class Index, class Bytes>
  void copy_slices(const Frame& frame, Range range, Bytes bytes) const {
    for_each_item(range, indices_, [&, size = size_](int64_t outer, Range part) {
      const std::byte* indices = frame.operands[1];
      const std::byte* from = frame.operands[0] + outer * size * bytes;
      std::byte* to = frame.operands[2] + outer * indices_ * bytes;
      for (int64_t i = part.begin; i < part.end; ++i) {
        std::memcpy(to + i * bytes, from + checked_index(element<Index>(indices, i), size) * bytes, bytes);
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
