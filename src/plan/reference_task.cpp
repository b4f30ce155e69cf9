#include "plan/reference_task.h"

#include "core/elements.h"
#include "ir/builder.h"
#include "ir/interpreter.h"

namespace ferrule::plan {
namespace {

class ReferenceTask final : public Task {
 public:
  ReferenceTask(const Node& node, const Kernel* kernel, std::span<const View> operands)
      : node_(node), operands_(operands.begin(), operands.end()) {
    name = node.op->name;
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
    Tensors inputs;
    Tensors outputs;
    for (size_t i = 0; i < operands_.size(); ++i) {
      Tensors& list = i + node_.results.size() < operands_.size() ? inputs : outputs;
      list.push_back(Tensor::borrow(operands_[i].dtype, operands_[i].shape, frame.operands[i]));
    }
    if (!lowered_) return Eval::run(node_, inputs, outputs, frame.context);
    Tensors results;
    lowered_->run(inputs, results, frame.context);
    for (size_t i = 0; i < results.size(); ++i) copy_elements(results[i], 0, outputs[i], 0, outputs[i].size());
  }

 private:
  const Node& node_;
  std::vector<View> operands_;
  std::unique_ptr<Executable> lowered_;
};

}  // namespace

std::unique_ptr<Task> reference_task(const Node& node, const Kernel* kernel, std::span<const View> operands) {
  return std::make_unique<ReferenceTask>(node, kernel, operands);
}

}  // namespace ferrule::plan
