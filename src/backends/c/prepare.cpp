#include <algorithm>

#include "backends/c/backend.h"
#include "backends/c/integers.h"
#include "backends/c/loops.h"
#include "backends/c/soft.h"
#include "core/elements.h"
#include "ir/interpreter.h"
#include "ir/rewriter.h"
#include "ops/audio.h"
#include "ops/bitcast.h"
#include "ops/copy.h"
#include "ops/detection.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/quantize.h"
#include "ops/resize.h"
#include "ops/roi.h"
#include "ops/scatter.h"
#include "rewrite/layout.h"
#include "rewrite/rules.h"

namespace ferrule::c {
namespace {

/// A product with all the waves of a spectrum is quick, but they would fill the flash.
Values choose_transform(Builder&, Node& node) {
  return node.op.as<HannSpectra>() ? Values{HannSpectra::by_transform(node.inputs[0])} : Values();
}

/// Whether the layout and the rewrites for integers want a composite whole.
bool has_rules(const Node& node) {
  const Op& op = node.op;
  return node.is_constant || op.as<Transpose>() || op.as<Slice>() || op.as<Concat>() || op.as<Broadcast>() ||
         op.as<Pad>() || op.as<Dequantize>() || is_simple_quantize(node) || is_byte_sum(node);
}

/// Whether a loop makes a node's result row by row, where a `Copy` would make it whole or could not be bounded.
bool moves_in_nest(const Node& node) {
  constexpr size_t kMostParts = 8;
  const Op& op = node.op;
  if (!op.as<Pad>() && !op.as<Concat>() && !op.as<Slice>()) return false;
  const bool is_fixed = is_constant(node.type().shape) && !op->uses_symbols();
  return !is_fixed || (!op.as<Slice>() && node.inputs.size() <= kMostParts);
}

/// Makes a gather by evenly spaced constants, as of the frames of a signal, a view with no table.
Values gather_by_strides(Builder& b, Node& node) {
  const auto* op = node.op.as<Gather>();
  if (op == nullptr || node.is_constant || !node.inputs[1].node->is_constant || !is_constant(node.inputs[0].shape()))
    return {};
  const Sizes shape = to_sizes(node.inputs[1].shape());
  const Sizes places = widen<int64_t>(evaluate(node.inputs[1]));
  const Sizes whole = to_sizes(node.inputs[0].shape());
  if (places.empty() || std::ranges::min(places) < 0 || std::ranges::max(places) >= whole[op->axis]) return {};
  Sizes steps = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    steps[axis] = shape[axis] > 1 ? places[steps[axis]] - places[0] : 0;
  if (!std::ranges::equal(places, offsets(shape, steps), {}, {}, [&](int64_t offset) { return places[0] + offset; }))
    return {};
  Sizes strides = dense_strides(whole);
  const int64_t stride = strides[op->axis];
  for (int64_t& step : steps) step *= stride;
  strides.insert(strides.erase(strides.begin() + op->axis), steps.begin(), steps.end());
  const Shape& sizes = node.type().shape;
  return {b.add(Copy{sizes, {{sizes, {places[0] * stride, to_shape(strides)}, {0, dense_strides(sizes)}}}},
                {node.inputs[0]})};
}

/// Computes in float32 or int32 what C has no arithmetic for, and rounds once, as the reference does. The kernels for
/// boxes and regions also want one type throughout.
Values widen_arithmetic(Builder& b, Node& node) {
  const Op& op = node.op;
  const bool only_moves = op.as<Cast>() || op.as<Bitcast>() || op.as<Copy>() || op.as<Reshape>() || op.as<Select>() ||
                          op.as<Gather>() || (op.as<Scatter>() && !op.as<Scatter>()->reduction) || !node.bodies.empty();
  if (node.is_constant || only_moves || !op->is_primitive) return {};
  Values in = node.inputs;
  for (Value& x : in)
    x = !is_numeric(x.dtype()) || is_native(x.dtype()) ? x : cast(x, is_float(x.dtype()) ? DType::f32 : DType::i32);
  if (op.as<RoiPool>()) in[1] = cast(in[1], in[0].dtype());
  for (size_t i = 1; op.as<NonMaxSuppression>() && i < in.size(); ++i) in[i] = cast(in[i], in[0].dtype());
  if (in == node.inputs) return {};
  Values results = b.add_node(op, in);
  for (size_t i = 0; i < results.size(); ++i) results[i] = cast(results[i], node.type(i).dtype);
  return results;
}

}  // namespace

Graph prepare(const Graph& graph) {
  check_carried_sizes(graph);
  Graph result = apply_rules(rewrite(graph, choose_transform), softmax_rules());
  result = apply_rules(result, join({quantization_rules(), quantized_mean_rules()}));
  result = lower(result, [](const Node& node) { return has_rules(node) || node.op.as<Resize>(); });
  result = lower(with_layout(apply_rules(result, convolution_rules()), true), has_rules);
  for (const auto pass : {quantize_early, tabulate_curves, stay_narrow, project_in_trips})
    result = rewrite(result, pass);
  const auto is_final = [](const Node& node) { return node.is_constant || moves_in_nest(node) || is_byte_sum(node); };
  result = lower(result, [&](const Node& node) { return is_final(node) || is_simple_quantize(node); });
  return lower(soften(rewrite(rewrite(result, gather_by_strides), widen_arithmetic)), is_final);
}

}  // namespace ferrule::c
