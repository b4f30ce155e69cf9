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
    visit_slice_bytes(slice_bytes_, [&](auto bytes) {
      if (rows > indices_) return copy_repeatedly(frame, range, bytes);
      for_each_index(frame, range, [=, from = frame.operands[0], to = frame.operands[2]](int64_t i, int64_t slice) {
        std::memcpy(to + i * bytes, from + slice * bytes, bytes);
      });
    });
  }

 private:
  static constexpr int64_t kIndicesAtOnce = 1024;

  /// Calls `visit(i, slice)` for some of the indices.
  template <class Visit>
  [[gnu::noinline]] void for_each_index(const Frame& frame, const Range some, const Visit visit) const {
    const auto run = [&, size = size_, indices = frame.operands[1]]<class Index>(Index) {
      for (int64_t i = some.begin; i < some.end; ++i) visit(i, position(element<Index>(indices, i), size));
    };
    has_wide_indices_ ? run(int64_t{}) : run(int32_t{});
  }

  std::span<const int64_t> checked(const Frame& frame, Range some) const {
    auto* slices = reinterpret_cast<int64_t*>(frame.scratch);
    for_each_index(frame, some, [=](int64_t i, int64_t slice) { slices[i - some.begin] = slice; });
    return {slices, static_cast<size_t>(some.size())};
  }

  /// Where the indices serve several outer slices, some at a time are checked once for all of them.
  template <class Bytes>
  void copy_repeatedly(const Frame& frame, const Range range, Bytes bytes) const {
    const int64_t count = indices_;
    const int64_t block = size_ * bytes;
    std::byte* to = frame.operands[2];
    for (int64_t first = 0; first < count; first += kIndicesAtOnce) {
      const std::span slices = checked(frame, {first, std::min(first + kIndicesAtOnce, count)});
      const std::byte* from = frame.operands[0] + range.begin / count * block;
      for (int64_t row = range.begin / count * count + first; row < range.end; row += count, from += block) {
        const int64_t end = std::min(std::ssize(slices), range.end - row);
#pragma GCC unroll 4
        for (int64_t i = std::max<int64_t>(range.begin - row, 0); i < end; ++i)
          std::memcpy(to + (row + i) * bytes, from + slices[i] * bytes, bytes);
      }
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
