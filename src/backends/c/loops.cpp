#include "backends/c/loops.h"

#include <algorithm>

#include "backends/c/fusion.h"
#include "core/elements.h"
#include "ir/interpreter.h"
#include "ir/rewriter.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantize.h"

namespace ferrule::c {
namespace {

/// A body that stores into a tensor by cutting it up and joining the parts does not show that the size stays. So the
/// first trip is tried, with zeros for all that is not constant.
bool keeps_carried_sizes(const Node& node) {
  if (!node.op.as<Loop>() || !node.has_effects()) return true;
  const Graph& body = *node.bodies[0].graph;
  const bool can_try = all_nodes(body, [](const Node& inner) { return !inner.op.as<Loop>(); });
  Tensors inputs = {make_tensor<double>(DType::i64, {}, {0})};
  for (const Value input : std::span(node.inputs).subspan(2)) {
    if (!is_numeric(input.dtype()) || !is_constant(input.shape())) return true;  // It is refused later.
    const Sizes shape = to_sizes(input.shape());
    inputs.push_back(input.node->is_constant ? evaluate(input)
                                             : make_tensor(input.dtype(), shape, Sizes(product(shape))));
  }
  const auto describe = [&] { return node.describe(); };
  const Tensors next = with_context(describe, [&] { return can_try ? interpret(body, inputs) : Tensors(); });
  for (size_t i = 1; i <= node.op.as<Loop>()->carried; ++i) {
    expect(can_try && next[i].shape() == inputs[i].shape(),
           "{}: the size of {} changes from trip to trip, with no bound", describe(), type_of(inputs[i]));
  }
  return true;
}

/// So many nodes back a projection may start.
constexpr int kDeepest = 8;

/// Whether each slice of a value along its first axis comes from constants and that slice of its other operands.
bool works_by_slices(Value value) {
  const auto* rescales = value.as<Requantize>();
  const bool suits = (value.as<MatMul>() && value.operand(1).node->is_constant) || value.as<Binary>() ||
                     value.as<Cast>() || (value.as<Concat>() && value.as<Concat>()->axis > 0) ||
                     (rescales != nullptr && (rescales->factors.size() == 1 || rescales->axis == -1));
  const auto is_sliced_or_shared = [&](Value input) {
    if (input.node->is_constant) return input.rank() < value.rank();
    return input.rank() == value.rank() && input.dim(0) == value.dim(0);
  };
  return suits && !value.node->is_constant && value.rank() > 1 &&
         (result_of(value).readers <= 1 || is_widened(value)) &&
         std::ranges::all_of(value.node->inputs, is_sliced_or_shared);
}

/// What a value comes from by slices, and whether there is a product on the way.
struct Projection {
  Values starts;
  bool multiplies = false;

  void trace(Value value, int depth) {
    if (value.node->is_constant || std::ranges::count(starts, value) > 0) return;
    if (depth == 0 || !works_by_slices(value)) return starts.push_back(value);
    multiplies |= value.as<MatMul>() != nullptr;
    for (const Value input : value.node->inputs) trace(input, depth - 1);
  }
};

bool is_worth_projecting(Value value) {
  const auto bytes = [](Value x) { return product(x.shape()).highest() * static_cast<double>(size_of(x.dtype())); };
  Projection projection;
  projection.trace(value, kDeepest);
  double total = 0;
  for (const Value start : projection.starts) total += bytes(start);
  // An LSTM may have a projection for each of its gates, and they share their start.
  return projection.multiplies && total <= 2 * bytes(value);
}

/// One slice of a value, which keeps its axis.
Value slice_of(Value value, Value number, int depth) {
  if (value.node->is_constant) return value;
  if (depth == 0 || !works_by_slices(value)) return gather(value, reshape(number, {1}), 0);
  Values in = value.node->inputs;
  for (Value& input : in) input = slice_of(input, number, depth - 1);
  number.builder().sources = value.node->sources;
  return number.builder().add(value.node->op, in);
}

}  // namespace

void check_carried_sizes(const Graph& graph) { all_nodes(graph, keeps_carried_sizes); }

Values project_in_trips(Builder& b, Node& node) {
  if (!node.op.as<Loop>() || node.has_effects()) return {};
  const Graph& body = *node.bodies[0].graph;
  const auto parameters = std::span(body.inputs).first(1 + node.op.as<Loop>()->carried);
  ValueMap<Value> copies(body);
  for (size_t i = parameters.size(); i < body.inputs.size(); ++i) copies[body.inputs[i]] = node.inputs[i + 1];
  const auto takes_projection = [&](const std::unique_ptr<Node>& inner) {
    const Values& in = inner->inputs;
    return inner->op.as<Gather>() && inner->op.as<Gather>()->axis == 0 && in[1] == parameters[0] && in[0].as<Input>() &&
           std::ranges::count(parameters, in[0]) == 0 && result_of(in[0]).readers == 1 &&
           is_worth_projecting(copies[in[0]]);
  };
  if (std::ranges::none_of(body.nodes, takes_projection)) return {};

  const Closure closure = b.body(types_of({parameters.begin(), parameters.end()}), [&](const Values& given) {
    for (size_t i = 0; i < given.size(); ++i) copies[parameters[i]] = given[i];
    for (const auto& inner : body.nodes) {
      if (inner->op.as<Input>()) continue;
      b.sources = inner->sources;
      const Values in = std::as_const(copies)[inner->inputs];
      const Values results = takes_projection(inner) ? Values{squeeze(slice_of(in[0], in[1], kDeepest), {0})}
                                                     : b.copy(*inner, in, inner->bodies);
      for (const Value old : inner->outputs()) copies[old] = results[old.index];
    }
    return std::as_const(copies)[body.outputs];
  });
  return b.add_node(node.op, {node.inputs.begin(), node.inputs.begin() + std::ssize(parameters) + 1}, {closure});
}

}  // namespace ferrule::c
