#include "rewrite/layout.h"

#include <algorithm>

#include "ir/rewriter.h"
#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/quantized.h"
#include "ops/reduce.h"
#include "ops/resampling.h"
#include "ops/resize.h"
#include "ops/softmax.h"
#include "ops/sort.h"
#include "ops/whole.h"

namespace ferrule {
namespace {

/// A convolution or pool in the wanted layout, between two transposes.
template <class T>
Value turn(Builder& b, const Node& node, bool channels_last) {
  const T* old = node.op.as<T>();
  if (old == nullptr || old->window.channels_last == channels_last) return {};
  T op = *old;
  op.window.channels_last = channels_last;
  Values inputs = node.inputs;
  inputs[0] = move_axis(inputs[0], old->window.channel_axis(), op.window.channel_axis());
  return move_axis(b.add(op, inputs), op.window.channel_axis(), old->window.channel_axis());
}

bool is_elementwise(const Op& op) {
  return op.as<Unary>() || op.as<Binary>() || op.as<Select>() || op.as<Cast>() || op.as<Activation>() ||
         op.as<QuantizedBinary>();
}

/// Whether a transpose leaves every element where it is in memory, since it moves only axes of size 1.
bool keeps_order(const Shape& shape, Axes permutation) {
  std::erase_if(permutation, [&](int axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(permutation);
}

/// The permutation to pass through a node, if that leaves no more real transposes in front of it than it takes away.
const Axes* common_permutation(const Values& inputs, int rank) {
  const Axes* best = nullptr;
  int best_gain = -1;
  for (const Value candidate : inputs) {
    const auto* op = candidate.as<Transpose>();
    if (op == nullptr || candidate.rank() != rank || candidate.node->is_constant) continue;
    int gain = 0;
    for (const Value input : inputs) {
      Shape shape = input.shape();
      shape.insert(shape.begin(), rank - input.rank(), 1);
      if (input.node->is_constant || keeps_order(shape, inverse(op->permutation))) continue;
      if (input.as<Transpose>() == nullptr) --gain;
      if (input.as<Transpose>() != nullptr && *input.as<Transpose>() == *op) ++gain;
    }
    if (gain > best_gain) std::tie(best, best_gain) = std::tuple(&op->permutation, gain);
  }
  return best;
}

template <class T>
std::optional<Op> along_source_axis(T op, const Axes& permutation) {
  op.granularity.axis = permutation[op.granularity.axis];
  return op.granularity.block == 0 ? std::optional<Op>(op) : std::nullopt;
}

/// What does to x that which `op` does to x transposed by `permutation`, up to the same transpose.
std::optional<Op> untransposed(const Op& op, const Axes& permutation) {
  const auto back = [&](const Shape& list) { return permute(list, inverse(permutation)); };
  if (is_elementwise(op)) return op;
  if (const auto* concat = op.as<Concat>()) return Concat{permutation[concat->axis]};
  if (const auto* softmax = op.as<Softmax>()) return Softmax{permutation[softmax->axis], softmax->logarithm};
  if (const auto* gather = op.as<Gather>()) return Gather{permutation[gather->axis]};
  if (const auto* resample = op.as<Resample>()) return Resample{permutation[resample->axis]};
  if (const auto* slice = op.as<Slice>()) return Slice{back(slice->starts), back(slice->sizes), back(slice->steps)};
  if (const auto* pad = op.as<Pad>()) return Pad{back(pad->before), back(pad->after)};
  if (const auto* broadcast = op.as<Broadcast>()) return Broadcast{back(broadcast->shape)};
  if (const auto* extend = op.as<Extend>()) return Extend{extend->border, back(extend->before), back(extend->after)};
  if (const auto* arg = op.as<ArgReduce>()) return ArgReduce{permutation[arg->axis], arg->largest};
  if (const auto* quantize = op.as<Quantize>()) return along_source_axis(*quantize, permutation);
  if (const auto* dequantize = op.as<Dequantize>()) return along_source_axis(*dequantize, permutation);
  if (const auto* norm = op.as<ResponseNorm>())
    return ResponseNorm{{}, permutation[norm->axis], norm->size, norm->bias, norm->alpha, norm->beta};
  if (const auto* norm = op.as<GroupNorm>(); norm != nullptr && permutation[0] == 0) {
    return GroupNorm{{}, permutation[norm->axis], norm->groups, norm->epsilon};
  }
  if (const auto* requantize = op.as<Requantize>()) {
    Requantize turned = *requantize;
    turned.axis = permutation[normalize_axis(turned.axis, static_cast<int>(permutation.size()))];
    return turned;
  }
  if (const auto* resize = op.as<Resize>()) {
    Resize turned = *resize;
    turned.shape = back(turned.shape);
    if (!turned.scales.empty()) turned.scales = permute(turned.scales, inverse(permutation));
    return turned;
  }
  if (const auto* reduce = op.as<Reduce>()) {
    Axes axes = permute(permutation, reduce->axes);
    std::ranges::sort(axes);
    return Reduce{reduce->kind, std::move(axes)};
  }
  return std::nullopt;
}

Value sink(Builder& b, const Node& node) {
  const size_t data_inputs = is_elementwise(node.op) || node.op.as<Concat>() ? node.inputs.size() : 1;
  const Values data(node.inputs.begin(), node.inputs.begin() + static_cast<ptrdiff_t>(data_inputs));
  const int rank = node.type().rank();
  if (std::ranges::any_of(data, [&](Value input) { return input.rank() > rank; })) return {};
  if (node.op.as<Gather>() && node.inputs[1].rank() != 1) return {};
  const Axes* permutation = common_permutation(data, rank);
  const std::optional<Op> op = permutation != nullptr ? untransposed(node.op, *permutation) : std::nullopt;
  if (!op) return {};
  Values inputs = node.inputs;
  for (Value& input : std::span(inputs).first(data_inputs)) {
    if (input.rank() > 0) input = transpose(with_rank(input, rank), inverse(*permutation));
  }
  return transpose(b.add(*op, inputs), *permutation);
}

/// Neighbouring axes of a reshape's input and output that hold the same elements.
struct AxisGroup {
  Axes inputs;
  Axes outputs;
};

/// The smallest groups, or none if the sizes' formulas do not show them.
std::vector<AxisGroup> group_axes(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  size_t i = 0;
  size_t o = 0;
  const auto take = [](const Shape& shape, size_t& next, Axes& axes, Dim& count) {
    axes.push_back(static_cast<int>(next));
    count = count * shape[next++];
  };
  while (i < from.size() || o < to.size()) {
    AxisGroup& group = groups.emplace_back();
    Dim in = 1;
    Dim out = 1;
    const bool in_is_unit = i < from.size() && from[i] == 1;
    const bool out_is_unit = o < to.size() && to[o] == 1;
    if (i < from.size() && (in_is_unit || !out_is_unit)) take(from, i, group.inputs, in);
    if (o < to.size() && (out_is_unit || !in_is_unit)) take(to, o, group.outputs, out);
    while (in != out) {
      if (in == 0 || out == 0) return {};
      const bool out_divides = floor_div(in, out) * out == in;
      if (out_divides ? o == to.size() : i == from.size()) return {};
      out_divides ? take(to, o, group.outputs, out) : take(from, i, group.inputs, in);
    }
  }
  return groups;
}

/// Reshapes first and transposes after, which can be done if no axes are merged that the transpose brought together.
Value sink_through_reshape(Value transposed, const Shape& shape) {
  const Axes& permutation = transposed.as<Transpose>()->permutation;
  const Value x = transposed.operand(0);
  std::vector<std::pair<int, Axes>> placed;  // Each group's first axis in x, and its axes in the result.
  for (const AxisGroup& group : group_axes(transposed.shape(), shape)) {
    Axes sources = permute(permutation, group.inputs);
    if (sources.size() > 1) std::erase_if(sources, [&](int axis) { return x.dim(axis) == 1; });
    for (size_t i = 1; i < sources.size(); ++i) {
      if (sources[i] < sources[i - 1]) return {};
      if (product(std::span(x.shape()).subspan(sources[i - 1] + 1, sources[i] - sources[i - 1] - 1)) != 1) return {};
    }
    placed.emplace_back(!sources.empty() ? sources[0] : placed.empty() ? -1 : placed.back().first, group.outputs);
  }
  if (placed.empty()) return {};
  std::ranges::sort(placed);
  Axes order;
  for (const auto& [first, outputs] : placed) order.insert(order.end(), outputs.begin(), outputs.end());
  return transpose(reshape(x, permute(shape, order)), inverse(order));
}

/// Lets the input of a named transpose stand for it, since the transpose itself may be about to vanish.
void pass_name_back(Value value) {
  const auto* op = value.as<Transpose>();
  if (op == nullptr || name_of(value).empty() || !name_of(value.operand(0)).empty()) return;
  const Axes& known = result_of(value).permutation;
  Result& inner = result_of(value.operand(0));
  inner.name = name_of(value);
  inner.permutation = known.empty() ? inverse(op->permutation) : permute(known, inverse(op->permutation));
}

Value move_transposes(Builder& b, const Node& node, bool channels_last) {
  std::ranges::for_each(node.inputs, pass_name_back);
  if (const Value turned = in_layout(b, node, channels_last)) return turned;
  if (std::ranges::none_of(node.inputs, [](Value input) { return input.as<Transpose>(); })) return {};
  return node.op.as<Reshape>() ? sink_through_reshape(node.inputs[0], node.type().shape) : sink(b, node);
}

}  // namespace

Value in_layout(Builder& b, const Node& node, bool channels_last) {
  if (const Value turned = turn<Conv>(b, node, channels_last)) return turned;
  if (const Value turned = turn<ConvTranspose>(b, node, channels_last)) return turned;
  return turn<Pool>(b, node, channels_last);
}

Graph with_layout(const Graph& graph, bool channels_last) {
  return rewrite(graph, [&](Builder& b, Node& node) {
    if (node.results.size() != 1 || node.is_constant) return Values();
    const Value moved = move_transposes(b, node, channels_last);
    return moved ? Values{moved} : Values();
  });
}

}  // namespace ferrule
