#include <array>

#include "formats/onnx_writer/node_writer.h"
#include "ops/determinant.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/random.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/signal.h"
#include "ops/sort.h"
#include "ops/whole.h"

namespace ferrule::onnx_writer {
namespace {

Value write_iota(const NodeWriter& w, const Iota& op) {
  const auto [start, step] = std::pair(w[0], w[1]);
  if (kWideIntegers.has(start.dtype()) && scalar_of(step).value_or(0) != 0) {
    return w.emit("Range", {start, start + size_like(start, op.count) * step, step});
  }
  // Range would divide floats to find its count, and might round otherwise.
  const Value steps = iota(w.b, op.count, start.dtype() == DType::i64 ? DType::i32 : DType::i64);
  const Value scaled = cast(steps, start.dtype()) * step;
  return scalar_of(start) == 0 ? scaled : scaled + start;
}

AttributeList reduction_attribute(const NodeWriter& w, const Reduction& reduction) {
  if (!reduction) return {};
  constexpr std::array kNames = {"add", "", "mul", "min", "max"};
  const char* name = kNames[static_cast<size_t>(*reduction)];
  expect(w.opset >= (*reduction < Reduce::Kind::min ? 16 : 18), "a scatter has no reduction \"{}\"", name);
  return {{"reduction", name}};
}

Value write_scatter(const NodeWriter& w, const Scatter& op) {
  expect(kMovable.has(w[0].dtype()), "cannot scatter into {}", w[0].type());
  if (op.axis == 0)
    return w.emit("ScatterND", {w[0], as_int64(unsqueeze(w[1], {-1})), w[2]}, reduction_attribute(w, op.reduction));
  const Value updates = move_axis(flatten(w[2], op.axis, op.axis + w[1].rank()), op.axis, 0);
  const Value indices = flatten(w[1], 0, w[1].rank());
  return move_axis(scatter(move_axis(w[0], op.axis, 0), indices, updates, 0, op.reduction), 0, op.axis);
}

Value write_gather_elements(const NodeWriter& w, const GatherElements& op) {
  return kMovable.has(w[0].dtype()) ? w.emit("GatherElements", {w[0], as_int64(w[1])}, {{"axis", op.axis}}) : Value();
}

Value write_gather_rows(const NodeWriter& w, const GatherRows& op) {
  if (!kMovable.has(w[0].dtype()) || w[1].dim(-1) == 0) return {};
  if (op.batch_axes == 0) return w.emit("GatherND", {w[0], as_int64(w[1])});
  return w.opset >= 12 ? w.emit("GatherND", {w[0], as_int64(w[1])}, {{"batch_dims", op.batch_axes}}) : Value();
}

Value write_scatter_elements(const NodeWriter& w, const ScatterElements& op) {
  if (!kMovable.has(w[0].dtype()) || op.reduction == Reduce::Kind::mean) return {};
  AttributeList attributes = reduction_attribute(w, op.reduction);
  attributes.emplace_back("axis", op.axis);
  return w.emit("ScatterElements", {w[0], as_int64(w[1]), w[2]}, std::move(attributes));
}

Value write_scatter_rows(const NodeWriter& w, const ScatterRows& op) {
  if (!kMovable.has(w[0].dtype()) || op.reduction == Reduce::Kind::mean || w[1].dim(-1) == 0) return {};
  return w.emit("ScatterND", {w[0], as_int64(w[1]), w[2]}, reduction_attribute(w, op.reduction));
}

Value accumulate(const Cumulate& op, Value earlier, Value later) {
  if (op.kind == Reduce::Kind::product) return earlier * later;
  if (op.kind == Reduce::Kind::min) return minimum(earlier, later);
  const Value larger = maximum(earlier, later);
  return op.logarithm
             ? larger + unary(Unary::Kind::log1p, exp(where(is_equal(earlier, later), 0, -abs(earlier - later))))
             : larger;
}

Value write_cumulate(const NodeWriter& w, const Cumulate& op) {
  if (const Value wide = w.widened(kWideNumbers)) return wide;
  Value x = w[0];
  if (op.kind == Reduce::Kind::sum && !op.logarithm) {
    if (const Value wide = w.widened(kWideIntegers | DTypes{DType::u64, DType::f32, DType::f64})) return wide;
    return w.emit("CumSum", {x, w.b.size(op.axis)});
  }
  if (op.kind == Reduce::Kind::product && w.has("CumProd")) return w.emit("CumProd", {x, w.b.size(op.axis)});
  expect(x.dim(op.axis).is_constant(), "there is no such running total along an open size");
  // Each round doubles the span of the totals.
  for (int64_t length = x.dim(op.axis).value(), span = 1; span < length; span *= 2) {
    const Value tail = accumulate(op, narrow(x, op.axis, 0, length - span), narrow(x, op.axis, span, length - span));
    x = concat({narrow(x, op.axis, 0, span), tail}, op.axis);
  }
  return x;
}

/// `x` in a type that runtimes sort and compare.
Value sortable(Value x) {
  if (x.dtype() == DType::u64) return as_int64(x + 0x1p63);
  if (x.dtype() == DType::string || kWideNumbers.has(x.dtype())) return x;
  return cast(x, is_float(x.dtype()) ? DType::f32 : DType::i64);
}

Values write_sort(const NodeWriter& w, const Sort& op) {
  if (op.count == 0) return {narrow(w[0], op.axis, 0, 0), full(w.b, DType::i64, w.node.type().shape, 0)};
  const Value x = sortable(w[0]);
  Values results = w.emit_all({w.node.type(0).with(x.dtype()), w.node.type(1)}, "TopK", {x, w.b.sizes({op.count})},
                              {{"axis", op.axis}, {"largest", op.descending}});
  results[0] = cast(results[0], w[0].dtype());
  if (w[0].dtype() == DType::u64) results[0] = results[0] + 0x1p63;
  return results;
}

Value emit_arg_reduce(const NodeWriter& w, const ArgReduce& op, Value x, bool keep_dims) {
  return w.emit(op.largest ? "ArgMax" : "ArgMin", {kBytes.has(x.dtype()) ? x : sortable(x)},
                {{"axis", op.axis}, {"keepdims", keep_dims}});
}

Value write_arg_reduce(const NodeWriter& w, const ArgReduce& op) { return emit_arg_reduce(w, op, w[0], true); }

Value arg_reduce_and_drop(const NodeWriter& w, const Reshape& op) {
  const auto* found = sole<ArgReduce>(w[0]);
  return found != nullptr && without(w[0].shape(), {found->axis}) == op.shape
             ? emit_arg_reduce(w, *found, w[0].operand(0), false)
             : Value();
}

Values write_unique(const NodeWriter& w, const Unique& op) {
  const Value x = w[0].dtype() == DType::i32 ? as_int64(w[0]) : sortable(w[0]);
  const Types types = {x.type().with({op.groups, x.dim(1)}), w.node.type(0), w.node.type(1), w.node.type(2)};
  const Values results = w.emit_all(types, "Unique", {x}, {{"axis", 0}, {"sorted", op.sorted}});
  return {results.begin() + 1, results.end()};
}

Value write_nonzero(const NodeWriter& w, const NonZero& op) {
  return squeeze(w.emit_as({DType::i64, {1, op.count}}, "NonZero", {w[0]}), {0});
}

/// What `nonzero` builds: offsets, divided by the strides, modulo the sizes.
Value coordinates_of_nonzero(const NodeWriter& w, const Binary& op) {
  if (op.kind != Binary::Kind::rem || !is_binary(w[0], Binary::Kind::div) || w[1].rank() != 1) return {};
  const Value column = w[0].operand(0);
  const std::optional<Shape> shape = known_elements(w[1]);
  if (!shape || known_elements(w[0].operand(1)) != dense_strides(*shape) || column.as<Reshape>() == nullptr) return {};
  const Value offsets = column.operand(0);
  if (offsets.as<NonZero>() == nullptr || column.shape() != Shape{offsets.dim(0), 1} ||
      offsets.operand(0).dim(0) != product(*shape))
    return {};
  return transpose_matrices(
      w.emit_as({DType::i64, {std::ssize(*shape), offsets.dim(0)}}, "NonZero", {reshape(offsets.operand(0), *shape)}));
}

Value write_determinant(const NodeWriter& w, const Determinant&) {
  if (const Value wide = w.widened(kFloats)) return wide;
  return w.emit("Det", {w[0]});
}

Value write_fourier(const NodeWriter& w, const Fourier& op) {
  if (const Value wide = w.widened(kFloats)) return wide;
  const Value x = flatten(w[0], 0, w[0].rank() - 2);  // With one batch axis, every opset's default axis is right.
  return reshape(w.emit_as(x.type(), "DFT", {x}, {{"inverse", op.inverse}}), w[0].shape());
}

Value write_random(const NodeWriter& w, const Random& op) {
  const Attribute dtype = {"dtype", type_code(op.type.dtype)};
  if (is_constant(op.type.shape) && op.type.rank() > 0)
    return w.emit("RandomUniform", {}, {dtype, {"shape", to_sizes(op.type.shape)}});
  return w.emit("RandomUniformLike", {full(w.b, op.type.dtype, op.type.shape, 0)}, {dtype});
}

constexpr Row kRows[] = {
    idiom<Reshape, arg_reduce_and_drop>(),
    idiom<Binary, coordinates_of_nonzero>(),
    row<Iota, write_iota>(),
    row<Scatter, write_scatter>(),
    row<GatherElements, write_gather_elements>(),
    row<GatherRows, write_gather_rows>(),
    row<ScatterElements, write_scatter_elements>(),
    row<ScatterRows, write_scatter_rows>(),
    row<Cumulate, write_cumulate>(),
    row<Sort, write_sort>(),
    row<ArgReduce, write_arg_reduce>(),
    row<Unique, write_unique>(),
    row<NonZero, write_nonzero>(),
    row<Determinant, write_determinant>(),
    row<Fourier, write_fourier>(),
    row<Random, write_random>(),
};

}  // namespace

std::span<const Row> indexing_rows() { return kRows; }

}  // namespace ferrule::onnx_writer
