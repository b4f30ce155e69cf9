// The operators that normalise each row by a reduction of it.
#include "backends/cpu/fusion.h"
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
    simd::layer_norm(input(frame, range), output(frame, range),
                     {frame.operands[1], frame.operands[2], 0, static_cast<float>(op_.epsilon), op_.centered});
  }

 private:
  LayerNorm op_;
};

/// Each row is one group of planes.
class GroupNormTask final : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/) { return false; }

  GroupNormTask(const GroupNorm& op, std::span<const View> operands)
      : groups_(op.groups.value()),
        planes_(operands[0].shape[1] / groups_),
        plane_(product(std::span(operands[0].shape).subspan(2))),
        epsilon_(static_cast<float>(op.epsilon)) {
    name = "group_norm";
    rows = operands[0].shape[0] * groups_;
    overwritable_input = 0;
    cycles = 2 * pass_cycles(operands[0].size()) + 30 * static_cast<double>(rows);
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    const int64_t length = planes_ * plane_;
    for_each_item(range, groups_, [&](int64_t picture, Range groups) {
      const int64_t first = (picture * groups_ + groups.begin) * length;
      const int64_t skipped = groups.begin * planes_ * kFloat;
      simd::layer_norm({frame.at(0) + first, length}, {frame.at(3) + first, length, groups.size(), length},
                       {frame.operands[1] + skipped, frame.operands[2] + skipped, plane_, epsilon_, true});
    });
  }

 private:
  int64_t groups_;
  int64_t planes_;
  int64_t plane_;
  float epsilon_;
};

}  // namespace

std::unique_ptr<Kernel> softmax_kernel(const Node& node) {
  const auto* op = node.op.as<Softmax>();
  return op != nullptr && op->axis == node.type().rank() - 1 ? plain_kernel<Softmax, SoftmaxTask>(node) : nullptr;
}

bool is_norm_of_planes(const Node& node) {
  const auto* op = node.op.as<GroupNorm>();
  if (op == nullptr || op->axis != 1 || !op->groups.is_constant() || node.type().dtype != DType::f32) return false;
  const Shape& shape = node.type().shape;
  return node.inputs[1].shape() == Shape{shape[1]} && node.inputs[2].shape() == Shape{shape[1]} &&
         product(std::span(shape).subspan(2)).highest() >= 8;
}

std::unique_ptr<Kernel> layer_norm_kernel(const Node& node) {
  return is_norm_of_planes(node) ? plain_kernel<GroupNorm, GroupNormTask>(node)
                                 : plain_kernel<LayerNorm, LayerNormTask>(node);
}

}  // namespace ferrule::cpu
