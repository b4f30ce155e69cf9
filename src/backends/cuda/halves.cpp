// Each layer goes between two casts. Those that meet cancel, and the rest become part of a neighbouring kernel, so all
// else still computes in float32.
#include <algorithm>

#include "backends/cuda/passes.h"
#include "ir/rewriter.h"

namespace ferrule::cuda {
namespace {

// Shorter sums gain nothing, and are often of positions or coordinates, which halves would spoil.
constexpr double kLeastDepth = 16;

bool is_widened(Value x) { return x.as<Cast>() && x.operand(0).dtype() == DType::f16; }

/// Rounds before rearranging, where the cast can join the kernel that makes the value.
Value narrowed(Value x) {
  if (is_widened(x)) return x.operand(0);
  const bool is_rearranged = !x.node->is_constant && (x.as<Reshape>() || x.as<Transpose>() || x.as<Broadcast>());
  return is_rearranged ? x.builder().add(x.node->op, {narrowed(x.operand(0))}) : cast(x, DType::f16);
}

/// How many of a node's first inputs become halves.
size_t inputs_to_narrow(const Node& node) {
  const Op& op = node.op;
  const Values& in = node.inputs;
  if (const auto* layer = op.as<Layer>()) {
    return layer->kind != Layer::Kind::matmul || in[0].dim(-1).highest() >= kLeastDepth || is_widened(in[0]) ? in.size()
                                                                                                             : 0;
  }
  if (op.as<Attention>()) return 3;  // A mask may be far beyond their range.
  if (op.as<Pad>()) return is_widened(in[0]) && scalar_of(in[1]) == 0 ? 2 : 0;
  const bool keeps_range = op.as<Reshape>() || op.as<Transpose>() || op.as<Slice>() || op.as<Broadcast>() ||
                           op.as<Concat>() || (op.as<Pool>() && op.as<Pool>()->kind != Pool::Kind::sum);
  return keeps_range && std::ranges::all_of(in, is_widened) ? in.size() : 0;
}

}  // namespace

Graph with_halves(const Graph& graph) {
  return rewrite(graph, [](Builder& b, Node& node) {
    if (node.is_constant || node.results.size() != 1 || node.type().dtype != DType::f32) return Values();
    const size_t count = inputs_to_narrow(node);
    if (count == 0) return Values();
    Values in = node.inputs;
    std::ranges::transform(std::span(in).first(count), in.begin(), narrowed);
    // Attention's own rule would refuse a bias of another type.
    Node half = node;
    half.results[0].type.dtype = DType::f16;
    return Values{cast(b.copy(half, in, {})[0], DType::f32)};
  });
}

}  // namespace ferrule::cuda
