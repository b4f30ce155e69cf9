#include "backends/cpu/backend.h"
#include "backends/cpu/fused.h"
#include "backends/cpu/fusion.h"
#include "ir/rewriter.h"
#include "ops/attention.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/softmax.h"
#include "rewrite/layout.h"
#include "rewrite/rules.h"

namespace ferrule::cpu {
namespace {

bool is_named_movement(const Op& op) {
  return op.as<Transpose>() || op.as<Slice>() || op.as<Concat>() || op.as<Broadcast>() || op.as<Pad>();
}

bool stays_whole(const Node& node) {
  const Op& op = node.op;
  const bool has_kernel = op.as<Activation>() || op.as<Softmax>() || op.as<LayerNorm>() || op.as<Attention>();
  return node.is_constant || is_named_movement(op) || (has_kernel && node.type().dtype == DType::f32);
}

}  // namespace

Graph optimize(const Graph& graph, Precision precision) {
  static const Rules before_layout = join({portable_rules(), attention_rules()});
  // Once the channels are last, a norm over them is a layer norm.
  const Rules after_layout = join({normalization_rules(), shaping_rules(), linear_rules(precision)});

  Graph result = lower(graph, stays_whole);
  result = apply_rules(result, before_layout);
  result = with_layout(result, true);
  result = apply_rules(result, after_layout);
  return rewrite(result, [](Builder& b, Node& node) {
    if (node.is_constant) return Values();
    if (is_named_movement(node.op)) return node.op->lower(b, node.inputs);
    const Value chain = chained(b, node);
    return chain ? Values{chain} : Values();
  });
}

}  // namespace ferrule::cpu
