#include "ir/eval.h"

#include <algorithm>

#include "core/elements.h"
#include "core/memory.h"
#include "ir/builtins.h"

namespace ferrule {
namespace {

double longest_string(const Tensor& tensor) {
  size_t longest = 0;
  if (tensor.dtype() != DType::string) return 0;
  for (const std::string& text : tensor.elements<std::string>()) longest = std::max(longest, text.size());
  return static_cast<double>(longest);
}

/// Reference code computes in wide numbers and in strings, which no budget pays for. So a result that outgrows its
/// inputs is refused before the code starts.
void expect_modest_results(const Eval& e) {
  if (e.node.op.as<Constant>() != nullptr || !e.node.bodies.empty()) return;
  double given = 0;
  for (const Tensor& input : e.inputs) given += static_cast<double>(input.size());
  for (const Result& result : e.node.results) {
    double count = 1;
    if (!is_constant(result.type.shape) && !e.node.op->defines().empty()) continue;
    for (const Dim& size : result.type.shape) count *= static_cast<double>(e(size));
    double width = count > given ? sizeof(double) : 0;
    if (result.type.dtype == DType::string) {
      for (const Tensor& input : e.inputs) width += longest_string(input);
    }
    if (width > 0) MemoryBudget::expect_within(count * width);
  }
}

}  // namespace

void Eval::run(const Node& node, std::span<const Tensor> inputs, Tensors& outputs, Context& context,
               std::span<const std::unique_ptr<Executable>> bodies) {
  outputs.resize(node.results.size());
  Eval eval(node, inputs, outputs, context, bodies);
  const auto compute = [&] {
    expect_modest_results(eval);
    const MemoryBudget::Step step(node.bodies.empty());
    node.op->eval(eval);
  };
  if (node.sources.empty()) return compute();
  with_context([&] { return node.describe(); }, compute);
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
