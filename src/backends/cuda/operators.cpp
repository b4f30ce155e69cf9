#include "backends/cuda/operators.h"

#include <algorithm>
#include <cmath>

#include "backends/cuda/host/entry.h"
#include "ir/rewriter.h"

namespace ferrule::cuda {

Value Layer::lower(Builder& b, const Values& in) const {
  const Value x = input_activation ? b.add(*input_activation, {in[0]}) : in[0];
  const Value filters = kind == Kind::depthwise ? move_axis(move_axis(in[1], -1, 0), 1, -1) : in[1];
  Value y = kind == Kind::matmul ? matmul(x, is_transposed ? transpose_matrices(in[1]) : in[1])
                                 : conv(x, move_axis(filters, -1, 1), {}, window, groups);
  for (const Value addend : std::span(in).subspan(2)) y = y + addend;
  return reshape(activation ? b.add(*activation, {y}) : y, shape);
}

Dim Layer::work(const Node& node) const {
  if (kind == Kind::matmul) return MatMul::work(node);
  return 2 * product(shape) * product(window.kernel) * (kind == Kind::conv ? node.inputs[1].dim(-1) : 1);
}

Value Fused::lower(Builder& b, const Values& in) const {
  ValueMap<Value> copies(*formula);
  for (size_t i = 0; i < in.size(); ++i) copies[formula->inputs[i]] = in[i];
  for (const auto& node : formula->nodes) {
    if (!node->op.as<Input>()) copies[{node.get()}] = b.copy(*node, std::as_const(copies)[node->inputs], {})[0];
  }
  return copies[formula->outputs[0]];
}

Dim Fused::work(const Node&) const {
  Dim total = 0;
  for (const auto& node : formula->nodes) total = total + node->op->work(*node);
  return total;
}

Graph formula_of(const Op& op, DType dtype) {
  Builder b;
  return lower(b.finish({b.add(op, {b.input({}, {dtype, {}})})}));
}

bool is_relu(const Op& op) {
  return op.as<Activation>() && *op.as<Activation>() == Activation{Activation::Kind::clamp, 0, HUGE_VAL};
}

bool has_kernel_types(const Node& node) {
  const auto is_known = [](DType dtype) {
    return dtype <= DType::bf16 || dtype == DType::boolean || (is_integer(dtype) && bits_of(dtype) >= 8);
  };
  return std::ranges::all_of(node.inputs, is_known, &Value::dtype) &&
         std::ranges::all_of(node.results, [&](const Result& result) { return is_known(result.type.dtype); });
}

bool runs_on_card(const Node& node) {
  const Op& op = node.op;
  if (op.as<Copy>() || op.as<Reshape>()) return is_numeric(node.type().dtype);
  if (const auto* pool = op.as<Pool>()) return pool->window.channels_last && has_kernel_types(node);
  using WithKernels =
      OperatorList<Fused, Layer, Attention, Gather, Scatter, Cumulate, Iota, Bitcast, SizeValues, Check>;
  return WithKernels::identify(op).attributes != nullptr && has_kernel_types(node);
}

}  // namespace ferrule::cuda
