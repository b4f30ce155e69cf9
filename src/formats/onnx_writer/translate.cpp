#include <algorithm>

#include "formats/dense_list.h"
#include "formats/onnx_writer/graph_writer.h"
#include "formats/onnx_writer/node_writer.h"
#include "ir/rewriter.h"
#include "ops/movement.h"
#include "ops/unstack.h"
#include "rewrite/layout.h"
#include "rewrite/recurrence.h"
#include "rewrite/rules.h"

namespace ferrule::onnx_writer {
namespace {

/// Whether a node is evaluated now and stored as its result: all constants but dequantised weights and those far larger
/// than their formula.
bool is_folded(const Node& node) {
  constexpr int64_t kSmall = 1 << 16;
  if (!node.is_constant || node.op->stays_formula || is_container(node.type().dtype)) return false;
  int64_t formula = 0;
  for (const Value input : node.inputs) formula += product(input.shape()).value();
  return node.op.as<Constant>() != nullptr || product(node.type().shape).value() <= std::max(kSmall, 8 * formula);
}

bool is_final(const Node& node) {
  return node.results.empty() || node.op.as<OnnxNode>() || node.op.as<Input>() || node.op.as<SizeValues>() ||
         is_folded(node);
}

Values apply_rows(const NodeWriter& w, bool idioms) {
  for (const auto rows : {control_flow_rows, elementwise_rows, idiom_rows, indexing_rows, movement_rows, network_rows,
                          picture_rows, quantized_rows, recurrent_rows, string_rows, suppression_rows}) {
    for (const Row& row : rows()) {
      if (row.is_idiom != idioms || row.name != w.node.op->name) continue;
      if (Values values = row.write(w); !values.empty()) return values;
    }
  }
  return {};
}

Values write_or_lower(const NodeWriter& w) {
  if (const Value turned = in_layout(w.b, w.node, false)) return {turned};  // It came from a lowering.
  if (Values values = apply_rows(w, false); !values.empty()) return values;
  expect(!w.node.op->is_primitive, "there is no operator for {}", w.node.op->name);
  return w.node.op->lower(w.b, w.node.inputs);
}

/// Moves the symbols that a node defines to an alias of its replacements. The node itself can then be dropped.
Values take_over(Builder& b, Node& node, const Values& replacements) {
  const Shape symbols = node.op->defines();
  if (replacements.empty() || symbols.empty()) return replacements;
  node.op = OnnxNode{};
  return b.add_node(OnnxNode{.results = types_of(node.outputs()), .symbols = symbols}, replacements);
}

int count_transposes(const Graph& graph) {
  int count = 0;
  all_nodes(graph, [&](const Node& node) {
    if (node.op.as<Transpose>() != nullptr && !node.is_constant) ++count;
    return true;
  });
  return count;
}

/// Moving transposes can multiply them, as along the residual stream of a transformer. Then they stay where they are.
Graph with_channels_first(const Graph& graph) {
  Graph moved = with_layout(graph, false);
  Graph unmoved = rewrite(graph, [](Builder& b, Node& node) {
    const Value turned = in_layout(b, node, false);
    return turned ? Values{turned} : Values();
  });
  return std::move(count_transposes(moved) <= count_transposes(unmoved) ? moved : unmoved);
}

}  // namespace

Graph prepare(const Graph& graph) {
  // Lists are spelled out before the idioms of sequences are looked for.
  const Graph spelled_lists = lower(simplify(graph), [](const Node& node) {
    return !node.op.as<ListOf>() && !node.op.as<GrowAndWrite>() && !node.op.as<UnstackItems>();
  });
  const Graph layered = rewrite(spelled_lists, find_recurrent_layer);
  // The second round sees the convolutions that the first has spelled with floats.
  const Graph spelled = rewrite(rewrite(rewrite(layered, spell_quantized), spell_quantized), write_block_moves);
  return write_open_ranks(rewrite(simplify(with_channels_first(spelled)), move_integers));
}

Graph translate(const Graph& graph, int opset) {
  Graph result = rewrite(write_splits(graph, opset), [&](Builder& b, Node& node) {
    return is_final(node) ? Values() : take_over(b, node, apply_rows({b, node, opset}, true));
  });
  const auto write = [&](Builder& b, Node& node) {
    return is_final(node) ? Values() : take_over(b, node, write_or_lower({b, node, opset}));
  };
  for (int round = 0; !all_nodes(result, is_final); ++round) {
    expect(round < 64, "the translation does not end");
    result = rewrite(result, write);
  }
  return result;
}

}  // namespace ferrule::onnx_writer
