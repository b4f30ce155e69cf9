#include <algorithm>
#include <map>

#include "formats/onnx_writer/node_writer.h"
#include "ir/rewriter.h"
#include "ops/movement.h"

namespace ferrule::onnx_writer {
namespace {

/// The one axis that a node cuts at constant places with a step of 1, if it does so.
std::optional<int> cut_axis(const Node& node) {
  const auto* op = node.op.as<Slice>();
  if (op == nullptr || node.is_constant || op->steps != Shape(op->steps.size(), 1) || !is_constant(op->starts))
    return {};
  const Value x = node.inputs[0];
  const auto axis = static_cast<int>(std::ranges::mismatch(op->sizes, x.shape()).in1 - op->sizes.begin());
  if (axis == x.rank() || !op->sizes[axis].is_constant() || !kMovable.has(x.dtype()) || is_all_zeros(x)) return {};
  return without(op->sizes, {axis}) == without(x.shape(), {axis}) ? std::optional(axis) : std::nullopt;
}

/// Adds a Split if the slices, keyed by where they start, cover the axis of `x`.
Values add_split(const NodeWriter& w, Value x, int axis, const std::map<int64_t, Node*>& slices) {
  Sizes sizes;
  Types types;
  int64_t end = 0;
  for (const auto& [start, slice] : slices) {
    if (start != end) return {};
    sizes.push_back(slice->type().shape[axis].value());
    types.push_back(slice->type());
    end += sizes.back();
  }
  if (x.dim(axis) != end) return {};
  if (w.opset < 13) return w.emit_all(types, "Split", {x}, {{"axis", axis}, {"split", sizes}});
  return w.emit_all(types, "Split", {x, w.b.sizes(to_shape(sizes))}, {{"axis", axis}});
}

}  // namespace

Graph write_splits(const Graph& graph, int opset) {
  ValueMap<std::map<int, std::map<int64_t, Node*>>> cuts(graph);
  for (const auto& node : graph.nodes) {
    if (const auto axis = cut_axis(*node))
      cuts[node->inputs[0]][*axis][node->op.as<Slice>()->starts[*axis].value()] = node.get();
  }
  Builder b;
  ValueMap<Value> mapped(graph);
  for (const Value input : graph.inputs) mapped[input] = b.input(name_of(input), input.type());
  for (const auto& node : graph.nodes) {
    b.sources = node->sources;
    if (const auto axis = cut_axis(*node)) {
      const auto slices = std::exchange(cuts[node->inputs[0]][*axis], {});
      auto slice = slices.begin();
      for (const Value part : add_split({b, *node, opset}, mapped[node->inputs[0]], *axis, slices)) {
        mapped[Value{slice++->second}] = part;
      }
    }
    const Values results = node->outputs();
    if (results.empty() || !mapped[results[0]]) {
      const auto bodies = transform_bodies(*node, [&](const Graph& body) { return write_splits(body, opset); });
      const Values copies = b.copy(*node, std::as_const(mapped)[node->inputs], bodies);
      for (const Value result : results) mapped[result] = copies[result.index];
    }
    for (const Value result : results) {
      if (result_of(result).permutation.empty()) Builder::name(mapped[result], name_of(result));
    }
  }
  return b.finish(std::as_const(mapped)[graph.outputs], graph.output_names);
}

}  // namespace ferrule::onnx_writer
