#include <algorithm>
#include <functional>

#include "backends/cpu/backend.h"
#include "backends/cpu/fused.h"
#include "backends/cpu/fusion.h"
#include "backends/cpu/layers.h"
#include "ir/rewriter.h"
#include "ops/attention.h"
#include "ops/control_flow.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/quantized.h"
#include "ops/softmax.h"
#include "rewrite/layout.h"
#include "rewrite/recurrence.h"
#include "rewrite/rules.h"

namespace ferrule::cpu {
namespace {

bool is_named_movement(const Op& op) {
  return op.as<Transpose>() || op.as<Slice>() || op.as<Concat>() || op.as<Broadcast>() || op.as<Pad>();
}

/// The operators whose kernels take float32, apart from the elementwise ones.
bool has_float_kernel(const Op& op) {
  return op.as<Softmax>() || op.as<LayerNorm>() || op.as<Attention>() || op.as<Conv>() || op.as<MatMul>() ||
         op.as<Pool>() || op.as<Reduce>();
}

bool is_formula(const Op& op) { return op.as<Unary>() || op.as<Binary>() || op.as<Activation>(); }

bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }

bool stays_whole(const Node& node) {
  if (node.is_constant || is_named_movement(node.op) || can_link(node) || is_byte_binary(node)) return true;
  if (has_layer_kernel(node) || has_indexing_kernel(node) || has_reduce_kernel(node) || is_norm_of_planes(node))
    return true;
  return has_float_kernel(node.op) && node.type().dtype == DType::f32;
}

/// Brings a node closer to the kernels, or returns no values if it is already there.
Values prepare(Builder& b, Node& node) {
  if (node.is_constant) return {};
  if (Values better = lower_layer(b, node); !better.empty()) return better;
  if (const Value wider = scatter_in_wider_type(b, node)) return {wider};
  Values inputs = node.inputs;
  // Half precision is computed in float32 and rounded once, as the reference does.
  if (!inputs.empty() && is_half(inputs[0].dtype()) &&
      (has_float_kernel(node.op) || is_formula(node.op) || node.op.as<GroupNorm>())) {
    std::ranges::transform(inputs, inputs.begin(), promoted);
    return {cast(b.add(node.op, inputs), node.type().dtype)};
  }
  if ((node.op.as<Quantize>() || node.op.as<Dequantize>()) && inputs.size() == 2) {
    inputs.push_back(full(b, node.op.as<Quantize>() ? node.type().dtype : inputs[0].dtype(), inputs[1].shape(), 0));
    return b.add_node(node.op, inputs);
  }
  if (const auto* norm = node.op.as<GroupNorm>(); norm != nullptr && node.type().dtype == DType::f32) {
    if (norm->axis > 1 && norm->axis == node.type().rank() - 1) return {lower_with_channels_last(*norm, inputs)};
  }
  return node.op->is_primitive || stays_whole(node) ? Values() : node.op->lower(b, inputs);
}

/// Lowers all that has no kernel, except what is to be kept for now.
Graph prepared(const Graph& graph, bool (*is_kept)(const Node&)) {
  const auto step = [&](Builder& b, Node& node) { return is_kept(node) ? Values() : prepare(b, node); };
  const auto is_ready = [&](const Node& node) { return node.op->is_primitive || stays_whole(node) || is_kept(node); };
  Graph result = rewrite(graph, step);
  while (!all_nodes(result, is_ready)) result = rewrite(result, step);  // A lowering may use other composites.
  return result;
}

/// These get their layout while they are whole, and a transposed convolution its scale and bias too.
bool is_lowered_late(const Node& node) {
  if (node.op.as<QuantizedBinary>()) return true;
  return (node.op.as<ConvTranspose>() || node.op.as<GroupNorm>()) && node.type().dtype == DType::f32;
}

/// The rules find these in any type, but only their parts have kernels for float64.
bool is_formula_on_doubles(const Node& node) {
  return (node.op.as<Activation>() || has_float_kernel(node.op)) && !node.op->is_primitive &&
         node.type().dtype == DType::f64;
}

}  // namespace

Graph optimize(const Graph& graph, Precision precision) {
  static const Rules for_any_graph = join({portable_rules(), attention_rules(), group_norm_rules()});
  const Rules planar = planar_rules(graph);
  const Rules before_layout = join({for_any_graph, planar, volume_rules()});
  // Once the channels are last, a norm over them is a layer norm.
  const Rules after_layout = join({normalization_rules(), planar, linear_rules(precision), integer_rules(),
                                   lookup_rules(), reduction_rules(), shaping_rules(), layer_rules()});

  // The casts that `prepare` puts around each step in half precision would hide these formulas.
  static const Rules before_casts = join({activation_rules(), normalization_rules()});

  const bool has_floats_only = all_nodes(graph, [](const Node& node) { return !node.op.as<Dequantize>(); });
  const bool has_halves =
      !all_nodes(graph, [](const Node& node) { return node.inputs.empty() || !is_half(node.inputs[0].dtype()); });
  std::optional<Graph> matched;
  if (!has_floats_only) matched = apply_rules(graph, join({quantization_rules(), quantized_mean_rules()}));
  if (has_halves) matched = apply_rules(matched ? *matched : graph, before_casts);
  if (!all_nodes(graph, [](const Node& node) { return !node.op.as<Loop>(); }))
    matched = rewrite(matched ? *matched : graph, find_recurrent_layer);
  Graph result = prepared(matched ? *matched : graph, is_lowered_late);
  result = apply_rules(result, before_layout);
  result = with_layout(result, true);
  if (!all_nodes(result, std::not_fn(is_lowered_late))) result = prepared(result, [](const Node&) { return false; });
  result = apply_rules(result, after_layout);
  if (!all_nodes(result, std::not_fn(is_formula_on_doubles)))
    result = lower(result, std::not_fn(is_formula_on_doubles));
  return rewrite(result, [](Builder& b, Node& node) {
    if (node.is_constant) return Values();
    if (is_named_movement(node.op)) return node.op->lower(b, node.inputs);
    if (const Value squares = as_square_sum(node)) return Values{squares};
    const Value chain = chained(b, node);
    return chain ? Values{chain} : Values();
  });
}

}  // namespace ferrule::cpu
