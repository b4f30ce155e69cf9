// The operators that normalise each row by a reduction of it.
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

}  // namespace

std::unique_ptr<Kernel> softmax_kernel(const Node& node) {
  const auto* op = node.op.as<Softmax>();
  return op != nullptr && op->axis == node.type().rank() - 1 ? plain_kernel<Softmax, SoftmaxTask>(node) : nullptr;
}

std::unique_ptr<Kernel> layer_norm_kernel(const Node& node) { return plain_kernel<LayerNorm, LayerNormTask>(node); }

}  // namespace ferrule::cpu
