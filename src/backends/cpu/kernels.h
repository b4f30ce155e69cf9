#pragma once

#include "backends/cpu/fused.h"
#include "backends/cpu/simd/kernels.h"
#include "backends/cpu/simd/processor.h"
#include "backends/cpu/weights.h"
#include "plan/kernel.h"

namespace ferrule::cpu {

using plan::Frame;
using plan::Kernel;
using plan::Range;
using plan::Task;
using plan::View;

constexpr int64_t kFloat = sizeof(float);

/// The size of a core's second-level cache.
inline int64_t cache_bytes() { return simd::processor().cache_bytes; }

/// The cycles that this many multiply-adds take at best, and that a pass over this many floats roughly does.
inline double multiply_cycles(double count) { return count / 2 / static_cast<double>(simd::geometry().lanes); }
inline double pass_cycles(int64_t count) { return 6 * multiply_cycles(static_cast<double>(count)); }

/// Each gives the kernel for a node, or null if it has none for that operator and those types.
std::unique_ptr<Kernel> linear_kernel(const Node& node, WeightStore& store);
std::unique_ptr<Kernel> integer_linear_kernel(const Node& node, WeightStore& store);
std::unique_ptr<Kernel> elementwise_kernel(const Node& node);
std::unique_ptr<Kernel> byte_binary_kernel(const Node& node);
std::unique_ptr<Kernel> lookup_kernel(const Node& node);
std::unique_ptr<Kernel> pool_kernel(const Node& node);
std::unique_ptr<Kernel> product_kernel(const Node& node, simd::Arithmetic arithmetic);
std::unique_ptr<Kernel> softmax_kernel(const Node& node);
std::unique_ptr<Kernel> layer_norm_kernel(const Node& node);
std::unique_ptr<Kernel> reduce_kernel(const Node& node);
std::unique_ptr<Kernel> gather_kernel(const Node& node);
std::unique_ptr<Kernel> indexing_kernel(const Node& node);

std::unique_ptr<Task> copy_task(const View& from, const View& to);

/// Copies a box of elements of `width` bytes. Strides count elements.
void copy_box(size_t width, std::span<const int64_t> sizes, const void* from, std::span<const int64_t> from_strides,
              void* to, std::span<const int64_t> to_strides);

/// The kernel of an operator `Op` on float32 that has nothing to pack, or null for any other node. `T` is its task,
/// which is made from the operator, the operands and the `extra` arguments, and has a static `accepts`.
template <class Op, class T, bool kAnyType = false, class... Extra>
std::unique_ptr<Kernel> plain_kernel(const Node& node, Extra... extra) {
  const Op* op = node.op.as<Op>();
  if (op == nullptr || (!kAnyType && node.type().dtype != DType::f32)) return nullptr;
  const auto make = [op, extra...](std::span<const View> operands) {
    return std::make_unique<T>(*op, operands, extra...);
  };
  struct Plain final : Kernel {
    explicit Plain(decltype(make) make_task) : make_task(make_task) {}
    bool accepts(size_t operand, const View& view) const override { return T::accepts(operand, view); }
    std::unique_ptr<Task> bind(std::span<const View> operands, Bindings&) const override { return make_task(operands); }
    decltype(make) make_task;
  };
  return std::make_unique<Plain>(make);
}

/// A task that makes each row of its output from the same row of its first input.
class RowTask : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& view) { return view.pitch().has_value(); }

 protected:
  explicit RowTask(std::span<const View> operands)
      : in_pitch_(*operands[0].pitch()), out_pitch_(*operands.back().pitch()), width_(operands.back().columns()) {
    rows = operands.back().rows();
    makes_rows = true;
    streamed_input = 0;
  }

  simd::Source input(const Frame& frame, Range range) const {
    return {frame.at(0) + range.begin * in_pitch_, in_pitch_};
  }
  simd::Block output(const Frame& frame, Range range) const {
    return {frame.at(frame.operands.size() - 1) + range.begin * out_pitch_, out_pitch_, range.size(), width_};
  }

 private:
  int64_t in_pitch_;
  int64_t out_pitch_;
  int64_t width_;
};

/// What follows the sums of a `Linear` node, whose operands are x, perhaps a residual, and the result.
class Ending {
 public:
  explicit Ending(const Linear& op)
      : low_(static_cast<float>(op.low)),
        high_(static_cast<float>(op.high)),
        activation_(op.activation ? operation_of(*op.activation) : std::nullopt) {}

  static int64_t residual_pitch(std::span<const View> operands) {
    return operands.size() > 2 ? *operands[1].pitch() : 0;
  }

  /// For the part of the result that starts at a row and a column.
  simd::Epilogue epilogue(const Frame& frame, const float* bias, int64_t residual_pitch, int64_t row,
                          int64_t column) const {
    const float* residual = frame.operands.size() > 2 ? frame.at(1) + row * residual_pitch + column : nullptr;
    return {bias, residual, residual_pitch, low_, high_, activation_ ? &*activation_ : nullptr};
  }

 private:
  float low_;
  float high_;
  std::optional<simd::Operation> activation_;
};

/// Calls `visit(item, part)` for each item that a range touches, where each item is `size` long.
template <class Visit>
void for_each_item(Range range, int64_t size, const Visit& visit) {
  for (int64_t item = range.begin / size; item * size < range.end; ++item) {
    visit(item, Range{std::max<int64_t>(range.begin - item * size, 0), std::min(range.end - item * size, size)});
  }
}

/// The strides that read a view as if it were broadcast to a higher rank.
Sizes broadcast_strides(const View& view, size_t rank);

/// The offset of the element that has this place in row-major order. Strides beyond the sizes are ignored.
inline int64_t offset_at(int64_t place, std::span<const int64_t> sizes, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = sizes.size(); axis-- > 0 && place > 0; place /= sizes[axis])
    offset += place % sizes[axis] * strides[axis];
  return offset;
}

}  // namespace ferrule::cpu
