#include "plan/reference_task.h"

#include "core/elements.h"
#include "ir/builder.h"
#include "ir/interpreter.h"

namespace ferrule::plan {
namespace {

class ReferenceTask final : public Task {
 public:
  ReferenceTask(const Node& node, const Kernel* kernel, std::span<const View> operands) : node_(node) {
    name = node.op->name;
    for (const View& view : operands) {
      Tensors& list = inputs_.size() + node.results.size() < operands.size() ? inputs_ : outputs_;
      list.push_back(Tensor::borrow(view.dtype, view.shape, nullptr));
    }
    if (kernel == nullptr && node.op->is_primitive) return;
    Builder b;
    b.sources = node.sources;
    Values inputs;
    for (const Value input : node.inputs) {
      const bool is_read = kernel == nullptr || kernel->reads(inputs.size());
      inputs.push_back(is_read ? b.input({}, input.type()) : b.constant(evaluate(input)));
    }
    lowered_ = compile_reference(b.finish(b.copy(node, inputs, {})));
  }

  void run(const Frame& frame, Range /*rows*/, Range /*columns*/) const override {
    for (size_t i = 0; i < frame.operands.size(); ++i) {
      Tensor& tensor = i < inputs_.size() ? inputs_[i] : outputs_[i - inputs_.size()];
      if (tensor.data() != frame.operands[i])
        tensor = Tensor::borrow(tensor.dtype(), tensor.shape(), frame.operands[i]);
    }
    if (!lowered_) return Eval::run(node_, inputs_, outputs_, frame.context);
    Tensors results;
    lowered_->run(inputs_, results, frame.context);
    for (size_t i = 0; i < results.size(); ++i) copy_elements(results[i], 0, outputs_[i], 0, outputs_[i].size());
  }

 private:
  const Node& node_;
  // The operands of the last run, which mostly lie where the next's do. A plan serves one call at a time.
  mutable Tensors inputs_;
  mutable Tensors outputs_;
  std::unique_ptr<Executable> lowered_;
};

}  // namespace

std::unique_ptr<Task> reference_task(const Node& node, const Kernel* kernel, std::span<const View> operands) {
  return std::make_unique<ReferenceTask>(node, kernel, operands);
}

}  // namespace ferrule::plan
