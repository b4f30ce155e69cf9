#include "backends/c/fusion.h"

#include "backends/c/soft.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantized.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/sort.h"

namespace ferrule::c {
namespace {

bool is_elementwise(const Op& op) {
  return op.as<Unary>() || op.as<Binary>() || op.as<Select>() || op.as<Cast>() || op.as<Requantize>() ||
         op.as<Quantize>() || op.as<QuantizedBinary>();
}

/// Whether each element of a node's result takes just the same element of one of its inputs.
bool reads_in_place(const Node& node, size_t input) {
  return is_elementwise(plain(node.op)) || (node.op.as<Gather>() && input == 1 && node.inputs[0].rank() == 1);
}

}  // namespace

bool fits_nest(const Node& node) {
  const Op& op = plain(node.op);
  return is_elementwise(op) || op.as<Gather>() || op.as<Reduce>() || op.as<ArgReduce>() || op.as<Pool>() ||
         op.as<Conv>() || op.as<MatMul>() || op.as<Pad>() || op.as<Concat>() || op.as<Slice>() || op.as<Iota>();
}

std::optional<Centered> as_centered(Value value) {
  if (value.node->is_constant || (value.dtype() != DType::i32 && value.dtype() != DType::i64)) return std::nullopt;
  const auto* binary = value.as<Binary>();
  const bool subtracts = binary != nullptr && binary->kind == Binary::Kind::sub;
  const std::optional<double> zero_point = subtracts ? scalar_of(value.operand(1)) : 0;
  const Value wide = subtracts ? value.operand(0) : value;
  if (!zero_point || !wide.as<Cast>() || wide.type() != value.type()) return std::nullopt;
  const DType narrow = wide.operand(0).dtype();
  if (!is_integer(narrow) || bits_of(narrow) < 8 || bits_of(narrow) > 16 || *zero_point < lowest_of(narrow) ||
      *zero_point > highest_of(narrow))
    return std::nullopt;
  return Centered{wide.operand(0), static_cast<int64_t>(*zero_point)};
}

Value table_index(Value value) {
  if (!value.as<Gather>() || !value.operand(0).node->is_constant || value.operand(0).shape() != Shape{256}) return {};
  const std::optional<Centered> index = as_centered(value.operand(1));
  return index && index->zero_point == 0 && size_of(index->integers.dtype()) == 1 ? index->integers : Value();
}

bool is_widened(Value value) {
  constexpr int kMostSteps = 4;
  if (table_index(value)) return size_of(value.dtype()) >= 4;
  for (int steps = 0; steps < kMostSteps && !value.node->is_constant && size_of(value.dtype()) >= 4; ++steps) {
    const Op& op = plain(value.node->op);
    const bool scales = op.as<Binary>() && op.as<Binary>()->kind <= Binary::Kind::div && scalar_of(value.operand(1));
    if ((!scales && !op.as<Cast>()) || value.operand(0).shape() != value.shape()) return false;
    value = value.operand(0);
    if (size_of(value.dtype()) <= 2) return value.dtype() != DType::boolean;
  }
  return false;
}

// A node is computed inside the step that all its readers are in, if that needs each element just once.
Fusion::Fusion(const Graph& graph) : roots_(graph.nodes.size()), products_(graph.nodes.size()) {
  constexpr int kMostNodes = 64;  // In one step. It keeps both our recursion and the step's frame small.
  std::vector<int> sizes(graph.nodes.size());
  std::vector<bool> is_stored(graph.nodes.size());
  for (const Value output : graph.outputs) is_stored[output.node->id] = true;
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    Node& node = *graph.nodes[id];
    const bool fits = !node.is_constant && fits_nest(node);
    const bool is_product = node.op.as<Conv>() || node.op.as<MatMul>();
    const bool widens = fits && is_widened({&node});
    // What is quantised is the best thing to keep: the sums before it are several times as large.
    const bool narrows = node.op.as<Requantize>() && bits_of(node.type().dtype) <= 16;
    Node*& root = roots_[id];
    if (!fits || is_stored[id] || root == nullptr || narrows || root->type().shape != node.type().shape ||
        (is_product && products_[root->id]) || sizes[root->id] == kMostNodes)
      root = &node;
    ++sizes[root->id];
    if (fits && is_product) products_[root->id] = {&node};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const size_t input = node.inputs[i].node->id;
      if (!fits || widens || !reads_in_place(node, i) || (roots_[input] != nullptr && roots_[input] != root))
        is_stored[input] = true;
      roots_[input] = root;
    }
  }
}

}  // namespace ferrule::c
