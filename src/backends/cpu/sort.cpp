#include "ops/sort.h"

#include "backends/cpu/layers.h"
#include "backends/cpu/slices.h"
#include "ops/ordering.h"

namespace ferrule::cpu {
namespace {

/// Shares the lanes along the last axis among threads. Each row is one lane.
class SortTask final : public Task {
 public:
  SortTask(const Sort& op, std::span<const View> operands)
      : dtype_(operands[0].dtype),
        length_(operands[0].columns()),
        count_(operands[1].columns()),
        descending_(op.descending) {
    name = "sort";
    rows = operands[0].rows();
    cycles = static_cast<double>(operands[0].size()) + 60 * static_cast<double>(operands[1].size());
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    const auto width = static_cast<int64_t>(size_of(dtype_));
    const std::byte* lane = frame.operands[0] + range.begin * length_ * width;
    int64_t* indices = frame.at<int64_t>(2);
    find_order(dtype_, lane, length_, count_, 1, descending_,
               {indices + range.begin * count_, static_cast<size_t>(range.size() * count_)});
    visit_slice_bytes(width, [&, values = frame.operands[1]](auto bytes) {
      for (int64_t row = range.begin; row < range.end; ++row, lane += length_ * bytes) {
        for (int64_t i = row * count_; i < (row + 1) * count_; ++i)
          std::memcpy(values + i * bytes, lane + indices[i] * bytes, bytes);
      }
    });
  }

 private:
  DType dtype_;
  int64_t length_;
  int64_t count_;
  bool descending_;
};

class SortKernel final : public Kernel {
 public:
  explicit SortKernel(const Sort& op) : op_(op) {}

  /// `find_order` has 32 bits for the index of a narrow element.
  bool suits(const Node& node, Bindings& sizes) const override { return sizes(node.inputs[0].dim(-1)) <= UINT32_MAX; }

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& /*sizes*/) const override {
    return std::make_unique<SortTask>(op_, operands);
  }

 private:
  const Sort& op_;
};

}  // namespace

std::unique_ptr<Kernel> sort_kernel(const Node& node) {
  const auto* op = node.op.as<Sort>();
  if (op == nullptr || op->axis != node.type().rank() - 1) return nullptr;
  const DType type = node.type().dtype;
  const bool is_ordered = type == DType::f32 || type == DType::f64 || type == DType::i32 || type == DType::i64;
  return is_ordered ? std::make_unique<SortKernel>(*op) : nullptr;
}

}  // namespace ferrule::cpu
