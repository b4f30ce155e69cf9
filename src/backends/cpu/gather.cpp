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
    scratch_bytes = std::min(indices_, kIndicesAtOnce) * static_cast<int64_t>(sizeof(int64_t));
    cycles = pass_cycles(operands[2].size()) + 2 * static_cast<double>(rows);
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    // Some indices at a time are checked, once for all the outer slices that they serve.
    auto* offsets = reinterpret_cast<int64_t*>(frame.scratch);
    const bool is_in_one = range.begin / indices_ == (range.end - 1) / indices_;
    const Range used =
        is_in_one ? Range{range.begin % indices_, range.begin % indices_ + range.size()} : Range{0, indices_};
    for (int64_t first = used.begin; first < used.end; first += kIndicesAtOnce) {
      const Range some = {first, std::min(first + kIndicesAtOnce, used.end)};
      const auto check = [&, size = size_, bytes = slice_bytes_, indices = frame.operands[1]]<class Index>(Index) {
        for (int64_t i = some.begin; i < some.end; ++i)
          offsets[i - first] = position(element<Index>(indices, i), size) * bytes;
      };
      has_wide_indices_ ? check(int64_t{}) : check(int32_t{});
      visit_slice_bytes(slice_bytes_, [&](auto bytes) { copy_slices(frame, range, some, offsets, bytes); });
    }
  }

 private:
  static constexpr int64_t kIndicesAtOnce = 1024;

  template <class Bytes>
  void copy_slices(const Frame& frame, const Range range, const Range some, const int64_t* offsets, Bytes bytes) const {
    const std::byte* from = frame.operands[0] + range.begin / indices_ * size_ * bytes;
    std::byte* to = frame.operands[2];
    const int64_t block = size_ * bytes;
    for (int64_t row = range.begin / indices_ * indices_ + some.begin, step = indices_; row < range.end;
         row += step, from += block) {
      const int64_t end = std::min(some.size(), range.end - row);
#pragma GCC unroll 4
      for (int64_t i = std::max<int64_t>(range.begin - row, 0); i < end; ++i)
        std::memcpy(to + (row + i) * bytes, from + offsets[i], bytes);
    }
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
