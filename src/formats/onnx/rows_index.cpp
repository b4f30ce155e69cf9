#include "formats/onnx/table.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"

namespace ferrule::onnx {
namespace {

using Kind = Reduce::Kind;

Value flattened(Value x) { return flatten(x, 0, x.rank()); }

Value range_row(NodeReader& n) {
  n.dismiss({"stash_type"});  // Each element is computed by itself, in float64.
  return range(n.input(0), n.input(1), n.input(2));
}

Value arg_row(NodeReader& n, bool largest) {
  return arg_reduce(n.input(0), n.integer("axis", 0), largest, n.flag("keepdims", true), n.flag("select_last_index"));
}

Value hardmax(Value x, int64_t axis) {
  return cast(is_equal(positions(x, axis), arg_reduce(x, axis, true, true)), x.dtype());
}

Value hardmax_of_flattened_tail(NodeReader& n) {
  const Value x = n.input(0);
  return reshape(hardmax(flatten(x, normalize_axis(n.integer("axis", 1), x.rank()), x.rank()), -1), x.shape());
}

Values top_k_row(NodeReader& n) {
  n.dismiss({"sorted"});  // If it is off, any order will do.
  const Dim count = n.opset < 10 ? n.integer("k") : n.size(1);
  const auto [values, indices] = top_k(n.input(0), n.integer("axis", -1), count, n.flag("largest", true));
  return {values, indices};
}

Values unique_row(NodeReader& n) {
  const Value x = n.has("axis") ? n.input(0) : flattened(n.input(0));
  return unique(x, n.integer("axis", 0), n.flag("sorted", true));
}

Value compress_row(NodeReader& n) {
  const Value x = n.has("axis") ? n.input(0) : flattened(n.input(0));
  return compress(x, n.input(1), n.integer("axis", 0));
}

Value cumulative(NodeReader& n, Kind kind) {
  return cumulate(kind, n.input(0), n.known_integer(1), {n.flag("exclusive"), n.flag("reverse")});
}

Value log_cumulative_sum_exp(NodeReader& n) {
  return cumulate(Kind::sum, n.input(0), n.integer("axis", 0), {.logarithm = true});
}

Reduction reduction(NodeReader& n) {
  constexpr Reduction kReductions[] = {std::nullopt, Kind::sum, Kind::product, Kind::min, Kind::max, Kind::mean};
  return kReductions[n.choice("reduction", {"none", "add", "mul", "min", "max", "mean"})];
}

Value scatter_elements_row(NodeReader& n) {
  return scatter_elements(n.input(0), n.input(1), n.input(2), n.integer("axis", 0), reduction(n));
}

Value tensor_scatter(NodeReader& n) {
  const Value cache = n.input(0);
  const int axis = normalize_axis(n.integer("axis", -2), cache.rank());
  expect(axis > 0 && n.input(1).rank() == cache.rank(), "cannot write {} along axis {} of {}", n.input(1).type(), axis,
         cache.type());
  const Value update = flatten(n.input(1), 0, axis);
  const Shape lanes = {cache.dim(0), product(std::span(cache.shape()).subspan(1, axis - 1)), update.dim(1)};
  Value steps = iota(n.b, update.dim(1));
  if (n.has_input(2)) steps = steps + reshape(n.input(2), {cache.dim(0), 1, 1});
  if (n.choice("mode", {"linear", "circular"}) == 1)
    steps = binary(Binary::Kind::mod, steps, n.b.size(cache.dim(axis)));
  steps = flatten(broadcast_to(steps, lanes), 0, 2);
  const Value places = stack({broadcast_to(positions(steps, 0), steps.shape()), steps}, -1);
  return reshape(scatter_nd(flatten(cache, 0, axis), places, update), cache.shape());
}

Value one_hot_row(NodeReader& n) {
  const Value indices = cast(n.input(0), DType::i64);
  const Value depth = cast(reshape(n.input(1), {}), DType::i64);
  const Values values = split(n.input(2), 0, {1, 1});
  return one_hot(where(is_less(indices, 0), indices + depth, indices), n.b.read_sizes(depth)[0], n.integer("axis", -1),
                 values[1], values[0]);
}

Value eye_like(NodeReader& n) {
  const Value x = n.input(0);
  expect(x.rank() == 2, "expected a matrix, got {}", x.type());
  return eye(n.b, n.dtype("dtype", x.dtype()), x.dim(0), x.dim(1), n.integer("k", 0));
}

Value reverse_sequence(NodeReader& n) {
  return reverse_sequences(n.input(0), n.input(1), n.integer("time_axis", 0), n.integer("batch_axis", 1));
}

constexpr Row kRows[] = {
    {"ArgMax", 1, [](NodeReader& n) { return arg_row(n, true); }},
    {"ArgMin", 1, [](NodeReader& n) { return arg_row(n, false); }},
    {"Compress", 9, compress_row},
    {"CumProd", 26, [](NodeReader& n) { return cumulative(n, Kind::product); }},
    {"CumSum", 11, [](NodeReader& n) { return cumulative(n, Kind::sum); }},
    {"EyeLike", 9, eye_like},
    {"GatherElements", 11, [](NodeReader& n) { return gather_elements(n.input(0), n.input(1), n.integer("axis", 0)); }},
    {"GatherND", 11, [](NodeReader& n) { return gather_nd(n.input(0), n.input(1), n.integer("batch_dims", 0)); }},
    {"Hardmax", 1, hardmax_of_flattened_tail},
    {"Hardmax", 13, [](NodeReader& n) { return hardmax(n.input(0), n.integer("axis", -1)); }},
    {"LogCumSumExp", 29, log_cumulative_sum_exp},
    {"NonZero", 9, [](NodeReader& n) { return transpose_matrices(nonzero(n.input(0))); }},
    {"OneHot", 9, one_hot_row},
    {"Range", 11, range_row},
    {"ReverseSequence", 10, reverse_sequence},
    {"Scatter", 9, scatter_elements_row},
    {"ScatterElements", 11, scatter_elements_row},
    {"ScatterND", 11, [](NodeReader& n) { return scatter_nd(n.input(0), n.input(1), n.input(2), reduction(n)); }},
    {"TensorScatter", 24, tensor_scatter},
    {"TopK", 1, top_k_row},
    {"Trilu", 14,
     [](NodeReader& n) { return triangle(n.input(0), n.flag("upper", true), n.has_input(1) ? n.size(1) : 0); }},
    {"Unique", 11, unique_row},
};

}  // namespace

Rows index_rows() { return kRows; }

}  // namespace ferrule::onnx
