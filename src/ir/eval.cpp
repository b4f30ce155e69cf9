#include "ir/eval.h"

#include <algorithm>

#include "core/elements.h"

namespace ferrule {

void Eval::run(const Node& node, std::span<const Tensor> inputs, Tensors& outputs, Context& context,
               std::span<const std::unique_ptr<Executable>> bodies) {
  outputs.resize(node.results.size());
  Eval eval(node, inputs, outputs, context, bodies);
  if (node.sources.empty()) return node.op->eval(eval);
  with_context([&] { return node.describe(); }, [&] { node.op->eval(eval); });
}

const Tensor& Eval::output(size_t i) {
  if (!outputs_[i]) outputs_[i] = Tensor(node.type(i).dtype, (*this)(node.type(i).shape));
  return outputs_[i];
}

void Eval::yield(size_t i, const Tensor& tensor) {
  const Type& type = node.type(i);
  expect(tensor.dtype() == type.dtype && tensor.rank() == type.rank(), "expected {}, got {}", type, type_of(tensor));
  const Shape symbols = node.op->defines();
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (std::ranges::count(symbols, type.shape[axis]) > 0) define(type.shape[axis], tensor.shape()[axis]);
  }
  const Sizes shape = (*this)(type.shape);
  expect(tensor.shape() == shape, "expected the shape {}, got {}", shape, tensor.shape());
  if (outputs_[i]) {
    copy_elements(tensor, 0, outputs_[i], 0, tensor.size());
  } else {
    outputs_[i] = tensor;
  }
}

Tensors Eval::call(size_t body, Tensors arguments) const {
  const auto captured = inputs.subspan(node.bodies[body].first_capture, node.bodies[body].captures);
  arguments.insert(arguments.end(), captured.begin(), captured.end());
  if (context.poll) context.poll();
  Tensors results;
  bodies_[body]->run(arguments, results, context);
  return results;
}

}  // namespace ferrule
