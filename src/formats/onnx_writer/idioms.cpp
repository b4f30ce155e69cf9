#include <algorithm>
#include <map>

#include "formats/onnx_writer/network.h"
#include "ir/rewriter.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace ferrule::onnx_writer {
namespace {

Value gemm(const NodeWriter& w, Value product, Value bias) {
  if (sole<MatMul>(product) == nullptr || product.rank() != 2 || product.type() != w.node.type()) return {};
  Values inputs = {product.operand(0), product.operand(1), bias};
  AttributeList attributes;
  for (const int i : {0, 1}) {
    if (inputs[i].as<Transpose>() == nullptr) continue;
    inputs[i] = inputs[i].operand(0);
    attributes.emplace_back(i == 0 ? "transA" : "transB", 1);
  }
  return w.emit("Gemm", inputs, std::move(attributes));
}

/// x · scale + offset, with one constant of each for each channel.
Value batch_normalization(const NodeWriter& w, Value scaled, Value offset) {
  if (!is_binary(scaled, Binary::Kind::mul) || scaled.dtype() != DType::f32 || scaled.rank() < 2) return {};
  const Value x = scaled.operand(0);
  if (x.type() != w.node.type() || !x.dim(1).is_constant()) return {};
  Shape per_channel(x.rank(), 1);
  per_channel[1] = x.dim(1);
  Values inputs = {x};
  for (const Value vector : {scaled.operand(1), offset}) {
    if (!vector.node->is_constant || with_rank(vector, x.rank()).shape() != per_channel) return {};
    inputs.push_back(reshape(vector, {x.dim(1)}));
  }
  constexpr double kEpsilon = 1.0 / 65536;  // Some runtimes refuse 0. With this variance, the sum is exactly 1.
  for (const double statistic : {0.0, 1 - kEpsilon}) inputs.push_back(full(w.b, x.dtype(), {x.dim(1)}, statistic));
  return w.emit("BatchNormalization", inputs, {{"epsilon", kEpsilon}});
}

Value end_in_sum(const NodeWriter& w, const Binary& op) {
  if (op.kind != Binary::Kind::add || !kFloats.has(w[0].dtype())) return {};
  if (const Value found = gemm(w, w[0], w[1])) return found;
  if (const Value found = gemm(w, w[1], w[0])) return found;
  return batch_normalization(w, w[0], w[1]);
}

/// where(x < 0, x · slope, x), or the same with the test and the sides turned round.
Value prelu(const NodeWriter& w, const Select&) {
  if (!is_binary(w[0], Binary::Kind::less) && !is_binary(w[0], Binary::Kind::less_equal)) return {};
  const int side = scalar_of(w[0].operand(1)) == 0 ? 0 : 1;
  const Value x = w[0].operand(side);
  const Value scaled = w[1 + side];
  if (scalar_of(w[0].operand(1 - side)) != 0 || w[2 - side] != x || !is_binary(scaled, Binary::Kind::mul)) return {};
  const int slope = scaled.operand(0) == x ? 1 : 0;
  if (scaled.operand(1 - slope) != x || x.type() != w.node.type() || x.dtype() != DType::f32) return {};
  return w.emit("PRelu", {x, scaled.operand(slope)});
}

/// A transpose that moves only axes of size 1, as a reshape, which merges with its neighbours.
Value needless_transpose(const NodeWriter& w, const Transpose& op) {
  Axes order = op.permutation;
  std::erase_if(order, [&](int axis) { return w[0].dim(axis) == 1; });
  const Shape& shape = w.node.type().shape;
  const bool is_simple = std::ranges::count_if(shape, &Dim::is_constant) + 1 >= std::ssize(shape);
  return std::ranges::is_sorted(order) && is_simple ? reshape(w[0], shape) : Value();
}

Value reduce_and_drop(const NodeWriter& w, const Shape& shape) {
  const auto* op = sole<Reduce>(w[0]);
  if (op == nullptr || !kWideNumbers.has(w[0].dtype()) || without(w[0].shape(), op->axes) != shape) return {};
  return emit_reduction(w, *op, w[0].operand(0), false);
}

/// x[i] along one axis, which is dropped.
Value pick(const NodeWriter& w, const Shape& shape) {
  const auto* op = sole<Slice>(w[0]);
  if (op == nullptr || op->steps != Shape(op->steps.size(), 1) || is_all_zeros(w[0])) return {};
  const Value x = w[0].operand(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (op->sizes[axis] != 1 || without(x.shape(), {axis}) != shape || without(op->sizes, {axis}) != shape) continue;
    const Dim& start = op->starts[axis];
    return gather(
        x, w.b.size(start.is_constant() || !(start - x.dim(axis)).is_constant() ? start : start - x.dim(axis)), axis);
  }
  return {};
}

/// What `tile` builds.
Value tiled(const NodeWriter& w, const Shape& shape) {
  if (sole<Broadcast>(w[0]) == nullptr || sole<Reshape>(w[0].operand(0)) == nullptr) return {};
  const Value x = w[0].operand(0).operand(0);
  if (x.rank() != std::ssize(shape) || !kWideNumbers.has(x.dtype())) return {};
  Shape repeats;
  for (int axis = 0, place = 0; axis < x.rank(); ++axis, ++place) {
    const bool repeated = shape[axis] != x.dim(axis);
    if (place >= w[0].rank()) return {};
    repeats.push_back(repeated ? w[0].dim(place++) : 1);
  }
  const Value same = tile(x, repeats);  // The builder merges equal nodes.
  return same.node == &w.node ? w.emit("Tile", {x, w.b.sizes(repeats)}) : Value();
}

Value end_in_reshape(const NodeWriter& w, const Reshape& op) {
  for (const auto find : {reduce_and_drop, pick, tiled}) {
    if (const Value found = find(w, op.shape)) return found;
  }
  return {};
}

constexpr Row kRows[] = {idiom<Binary, end_in_sum>(), idiom<Select, prelu>(), idiom<Transpose, needless_transpose>(),
                         idiom<Reshape, end_in_reshape>()};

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

std::span<const Row> idiom_rows() { return kRows; }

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
