#include "serve/rows.h"

#include <algorithm>

#include "ir/builtins.h"
#include "ir/rewriter.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "ops/scan.h"
#include "ops/softmax.h"
#include "ops/sort.h"

// The proof is an induction over the nodes. Each value is either *shared*, the same whatever the batch, or has one *row
// axis*, along which it is the concatenation of what each row gives alone. Its shape tells which: sizes are evaluated
// for every count of rows, and the row axis is the one that grows in proportion.
namespace ferrule::serve {
namespace {

constexpr int kShared = -1;

template <class... Ops>
bool is_any_of(const Node& node) {
  return (node.op.as<Ops>() || ...);
}

/// Operators that have no axis of their own to mix rows along, and no attribute that is a size.
bool is_pointwise(const Node& node) {
  return is_any_of<Unary, Binary, Select, Cast, Activation, Requantize, Broadcast, Transpose>(node);
}

/// Whether `Proof::keeps_rows_apart` has a rule for the operator. Other composites are lowered.
bool has_rule(const Node& node) {
  return is_pointwise(node) || is_any_of<Conv, ConvTranspose, Pool, MatMul, Attention, LayerNorm, Softmax, Reduce,
                                         Reshape, Slice, Pad, Concat, Gather, Resize>(node);
}

class Proof {
 public:
  Proof(const Graph& graph, const std::vector<Sizes>& shapes, int most_rows) : row_axes_(graph), batches_(most_rows) {
    for (int rows = 1; rows <= most_rows; ++rows) {
      std::vector<Sizes> batch = shapes;
      for (size_t i = 0; i < batch.size(); ++i) {
        const Shape& declared = graph.inputs[i].shape();
        expect(!declared.empty() && declared[0].is_symbol(), "the first size of input \"{}\" is not open",
               name_of(graph.inputs[i]));
        expect(batch[i].size() == declared.size(), "an input has the wrong rank");
        batch[i][0] = rows;
        batches_[rows - 1].bind(declared, batch[i]);
      }
      for (size_t i = 0; i < batch.size(); ++i) {
        expect(batches_[rows - 1](graph.inputs[i].shape()) == batch[i], "the sizes of input \"{}\" are tied to others",
               name_of(graph.inputs[i]));
      }
    }
  }

  /// Fails unless the node keeps the invariant.
  void step(Node& node) {
    const Values outputs = node.outputs();
    bool holds = node.op->defines().empty() && node.bodies.empty();
    for (const Value output : outputs) holds = holds && find_row_axis(output);
    const bool reads_rows = std::ranges::any_of(node.inputs, [&](Value input) { return row_axis(input) != kShared; });
    for (const Value output : outputs) holds = holds && (!reads_rows || row_axis(output) != kShared);
    if (holds && (node.is_constant || keeps_rows_apart(node))) return;
    fail("{} may mix rows, or depend on how many there are", node.describe());
  }

  int row_axis(Value value) const { return row_axes_[value]; }

 private:
  bool is_fixed(const Dim& dim) {
    const int64_t first = batches_[0](dim);
    return dim.is_constant() || std::ranges::all_of(batches_, [&](Bindings& sizes) { return sizes(dim) == first; });
  }

  bool is_fixed(const Shape& dims) {
    return std::ranges::all_of(dims, [&](const Dim& dim) { return is_fixed(dim); });
  }

  bool find_row_axis(Value value) {
    row_axes_[value] = kShared;
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (is_fixed(value.dim(axis))) continue;
      if (std::exchange(row_axes_[value], axis) != kShared) return false;
      const int64_t share = batches_[0](value.dim(axis));
      for (int64_t rows = 2; rows <= std::ssize(batches_); ++rows) {
        if (batches_[rows - 1](value.dim(axis)) != checked_mul(rows, share)) return false;
      }
    }
    return !is_container(value.dtype());
  }

  bool always_passes(const Check& check) {
    return std::ranges::all_of(batches_, [&](Bindings& sizes) {
      const int64_t left = sizes(check.left);
      const int64_t right = sizes(check.right);
      if (check.relation == Check::Relation::at_least) return left >= right;
      return left == right || (check.relation == Check::Relation::equal_or_one && left == 1);
    });
  }

  /// Whether an axis, which may count from the end, is not the value's row axis.
  bool spares(Value value, int axis) const {
    return row_axis(value) == kShared || row_axis(value) != normalize_axis(axis, value.rank());
  }

  bool slides_within_rows(const Node& node, const Window& window) {
    const auto is_shared = [&](Value value) { return row_axis(value) == kShared; };
    return row_axis(node.inputs[0]) <= 0 && std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_shared) &&
           is_fixed(window.before) && is_fixed(window.after);
  }

  /// Whether the row axis of `y` is that of `x`, with the same size.
  bool keeps_row_axis(Value x, Value y) {
    const int axis = row_axis(x);
    return axis == row_axis(y) && (axis == kShared || batches_[0](x.dim(axis)) == batches_[0](y.dim(axis)));
  }

  /// The product of the sizes in front of the row axis, or -1 for a shared value.
  int64_t outer_size(Value value) {
    if (row_axis(value) == kShared) return -1;
    return batches_[0](product(std::span(value.shape()).first(row_axis(value))));
  }

  bool keeps_rows_apart(Node& node) {
    const Op& op = node.op;
    if (op.as<Input>() || is_pointwise(node)) return true;
    // A check that fails sends its request to another build of the graph, which this proof does not cover.
    if (const auto* check = op.as<Check>()) return always_passes(*check);
    if (const auto* sizes = op.as<SizeValues>()) return is_fixed(sizes->elements);
    if (const auto* iota = op.as<Iota>()) return is_fixed(iota->count);
    if (node.inputs.empty() || node.results.empty()) return false;

    const Values& in = node.inputs;
    const Value x = in[0];
    const Value y = {&node, 0};
    const int axis = row_axis(x);
    if (const auto* conv = op.as<Conv>()) return slides_within_rows(node, conv->window);
    if (const auto* conv = op.as<ConvTranspose>()) return slides_within_rows(node, conv->window);
    if (const auto* pool = op.as<Pool>()) return slides_within_rows(node, pool->window) && is_fixed(pool->overhang);
    if (op.as<MatMul>()) return spares(x, -1) && spares(in[1], -2);
    if (op.as<Attention>()) return spares(x, -1) && spares(in[1], -2) && spares(in[2], -2) && spares(in[2], -1);
    if (op.as<LayerNorm>()) return spares(x, -1);
    if (const auto* softmax = op.as<Softmax>()) return spares(x, softmax->axis);
    if (const auto* cumulate = op.as<Cumulate>()) return spares(x, cumulate->axis);
    if (const auto* sort = op.as<Sort>()) return spares(x, sort->axis) && is_fixed(sort->count);
    if (const auto* search = op.as<ArgReduce>()) return spares(x, search->axis);
    if (const auto* gather = op.as<Gather>()) return spares(x, gather->axis);
    if (const auto* concat = op.as<Concat>()) return spares(y, concat->axis);
    if (const auto* reduce = op.as<Reduce>()) return std::ranges::count(reduce->axes, axis) == 0;
    if (op.as<Reshape>()) return outer_size(x) == outer_size(y);
    if (const auto* slice = op.as<Slice>()) {
      return keeps_row_axis(x, y) && is_fixed(slice->starts) && is_fixed(slice->steps);
    }
    if (const auto* pad = op.as<Pad>()) return keeps_row_axis(x, y) && is_fixed(pad->before);
    if (const auto* resize = op.as<Resize>()) {
      const double scale = axis == kShared || resize->scales.empty() ? 0 : resize->scales[axis];
      return in.size() == 1 && keeps_row_axis(x, y) && (scale == 0 || scale == 1) &&
             resize->coordinates != Resize::Coordinates::half_pixel_for_nearest;
    }
    return false;
  }

  ValueMap<int> row_axes_;
  std::vector<Bindings> batches_;  ///< The sizes with one row, with two, and so on.
};

}  // namespace

RowAnalysis::RowAnalysis(const Graph& graph) : graph_(lower(graph, has_rule)) {}

std::optional<std::string> RowAnalysis::obstacle(const std::vector<Sizes>& shapes, int most_rows) const {
  try {
    expect(!shapes.empty() && shapes.size() == graph_.inputs.size(), "it has no inputs to join");
    Proof proof(graph_, shapes, std::max(most_rows, 2));
    for (const auto& node : graph_.nodes) proof.step(*node);
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      expect(proof.row_axis(graph_.outputs[i]) == 0, "the first axis of output \"{}\" does not hold the rows",
             graph_.output_names[i]);
    }
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  } catch (const NeedsInputs&) {
    return "a size depends on data";
  }
}

}  // namespace ferrule::serve
