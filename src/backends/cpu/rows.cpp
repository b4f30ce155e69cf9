// Reductions, and the operators that normalise each row by one.
#include "backends/cpu/kernels.h"
#include "ops/normalize.h"
#include "ops/softmax.h"

namespace ferrule::cpu {
namespace {

class SoftmaxTask final : public RowTask {
 public:
  SoftmaxTask(const Softmax& op, std::span<const View> operands)
      : RowTask(operands), options_{.logarithm = op.logarithm} {
    name = "softmax";
    overwritable_input = 0;
    cycles = 3 * pass_cycles(operands[0].size()) + 30 * static_cast<double>(rows);
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    simd::softmax(input(frame, range), output(frame, range), options_);
  }

 private:
  simd::Softmaxing options_;
};

class LayerNormTask final : public RowTask {
 public:
  LayerNormTask(const LayerNorm& op, std::span<const View> operands) : RowTask(operands), op_(op) {
    name = "layer_norm";
    overwritable_input = 0;
    cycles = 2 * pass_cycles(operands[0].size()) + 30 * static_cast<double>(rows);
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    simd::layer_norm(input(frame, range), output(frame, range), frame.at(1), frame.at(2),
                     static_cast<float>(op_.epsilon), op_.centered);
  }

 private:
  LayerNorm op_;
};

/// Reduces the middle of [rows, count, columns].
class ReduceTask final : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/) { return false; }

  ReduceTask(const Reduce& op, std::span<const View> operands) : kind_(op.kind) {
    const std::span shape = operands[0].shape;
    name = "reduce";
    rows = product(shape.first(op.axes.front()));
    columns = product(shape.subspan(op.axes.back() + 1));
    column_grain = simd::geometry().lanes;
    count_ = operands[0].size() / rows / columns;
    cycles = pass_cycles(operands[0].size()) / 2;
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    if (columns == 1) {
      return simd::reduce_rows(kind_, {frame.at(0) + range.begin * count_, count_, range.size(), count_},
                               frame.at(1) + range.begin);
    }
    for (int64_t row = range.begin; row < range.end; ++row) {
      simd::reduce_columns(kind_, {frame.at(0) + row * count_ * columns + wanted.begin, columns, count_, wanted.size()},
                           frame.at(1) + row * columns + wanted.begin);
    }
  }

 private:
  Reduce::Kind kind_;
  int64_t count_;
};

}  // namespace

std::unique_ptr<Kernel> softmax_kernel(const Node& node) {
  const auto* op = node.op.as<Softmax>();
  return op != nullptr && op->axis == node.type().rank() - 1 ? plain_kernel<Softmax, SoftmaxTask>(node) : nullptr;
}

std::unique_ptr<Kernel> layer_norm_kernel(const Node& node) { return plain_kernel<LayerNorm, LayerNormTask>(node); }

std::unique_ptr<Kernel> reduce_kernel(const Node& node) {
  const auto* op = node.op.as<Reduce>();
  const bool is_one_run = op != nullptr && op->axes.back() - op->axes.front() + 1 == std::ssize(op->axes);
  return is_one_run ? plain_kernel<Reduce, ReduceTask>(node) : nullptr;
}

}  // namespace ferrule::cpu
