#include "backends/c/soft.h"

#include <algorithm>
#include <numeric>

#include "backends/c/backend.h"
#include "ir/rewriter.h"
#include "ops/bitcast.h"
#include "ops/copy.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantized.h"
#include "ops/reduce.h"

namespace ferrule::c {
namespace {

bool is_real(Value value) { return is_float(value.dtype()); }

bool touches_floats(const Node& node) {
  const auto is_real_result = [](const Result& result) { return is_float(result.type.dtype); };
  return !node.is_constant &&
         (std::ranges::any_of(node.inputs, is_real) || std::ranges::any_of(node.results, is_real_result));
}

bool only_moves(const Op& op) {
  return op.as<Copy>() || op.as<Reshape>() || op.as<Gather>() || op.as<Select>() || op.as<Pad>() || op.as<Concat>() ||
         op.as<Slice>();
}

/// Whether kernels/soft.c has what a node needs.
bool can_be_soft(const Node& node) {
  const auto suits = [](DType dtype) {
    return dtype == DType::f32 || dtype == DType::boolean ||
           (is_integer(dtype) && is_native(dtype) && dtype != DType::u32 && dtype != DType::u64);
  };
  if (node.results.size() != 1 || !suits(node.type().dtype) || !std::ranges::all_of(node.inputs, suits, &Value::dtype))
    return false;
  if (const auto* op = node.op.as<Unary>()) {
    using enum Unary::Kind;
    constexpr std::array kKinds = {neg, abs, round, trunc, sqrt, reciprocal, exp, sigmoid, tanh, is_nan};
    return std::ranges::count(kKinds, op->kind) > 0;
  }
  if (const auto* op = node.op.as<Binary>()) return op->kind <= Binary::Kind::div || op->kind >= Binary::Kind::min;
  return only_moves(node.op) || node.op.as<Cast>() || node.op.as<Reduce>() || node.op.as<Pool>() ||
         is_simple_quantize(node);
}

/// For each node, whether it has floats that no floats connect with an input or an output of the graph.
std::vector<bool> between_integers(const Graph& graph) {
  const size_t outside = graph.nodes.size();
  std::vector<size_t> parents(outside + 1);
  std::iota(parents.begin(), parents.end(), 0);
  const auto island = [&](size_t id) {
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
  };
  const auto connect = [&](const Values& values, size_t id) {
    for (const Value value : values) {
      if (is_real(value) && !value.node->is_constant) parents[island(value.node->id)] = island(id);
    }
  };
  for (const auto& node : graph.nodes) connect(node->inputs, node->id);
  connect(graph.inputs, outside);
  connect(graph.outputs, outside);
  std::vector<bool> found;
  for (const auto& node : graph.nodes) found.push_back(touches_floats(*node) && island(node->id) != island(outside));
  return found;
}

bool is_float_product(const Node& node) { return touches_floats(node) && (node.op.as<Conv>() || node.op.as<MatMul>()); }

Value soft_copy(Builder& b, const Node& node, Values inputs) {
  for (Value& input : inputs) input = is_real(input) ? bitcast(input, DType::u32) : input;
  if (only_moves(node.op)) return b.add(node.op, inputs);
  return b.add(Soft{node.op, is_float(node.type().dtype) ? node.type().with(DType::u32) : node.type()}, inputs);
}

}  // namespace

bool is_simple_quantize(const Node& node) {
  const auto* op = node.op.as<Quantize>();
  const auto is_number = [](Value value) { return scalar_of(value).has_value(); };
  return op != nullptr && is_integer(op->to) && is_native(op->to) && bits_of(op->to) <= 16 &&
         node.inputs[0].dtype() == DType::f32 && node.inputs[1].dtype() == DType::f32 &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_number);
}

const Node* first_float_layer(const Graph& graph) {
  const std::vector<bool> is_inner = between_integers(graph);
  for (const auto& node : graph.nodes) {
    if (is_float_product(*node) || (is_inner[node->id] && !can_be_soft(*node))) return node.get();
    for (const Body& body : node->bodies) {
      if (const Node* found = first_float_layer(*body.graph)) return found;
    }
  }
  return nullptr;
}

Graph soften(const Graph& graph) {
  const std::vector<bool> is_inner = between_integers(graph);
  const bool softens = first_float_layer(graph) == nullptr;
  Builder b;
  ValueMap<Value> copies(graph);
  for (const Value input : graph.inputs) copies[input] = b.input(name_of(input), input.type());
  for (const auto& node : graph.nodes) {
    if (node->op.as<Input>()) continue;
    b.sources = node->sources;
    const Values inputs = std::as_const(copies)[node->inputs];
    const Values results = softens && is_inner[node->id]
                               ? Values{soft_copy(b, *node, inputs)}
                               : b.copy(*node, inputs, softens ? transform_bodies(*node, soften) : node->bodies);
    for (const Value old : node->outputs()) copies[old] = results[old.index];
  }
  return b.finish(std::as_const(copies)[graph.outputs], graph.output_names);
}

}  // namespace ferrule::c
