#include "ops/movement.h"

#include <algorithm>
#include <cmath>

#include "formats/onnx_writer/node_writer.h"
#include "ir/rewriter.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/whole.h"

namespace ferrule::onnx_writer {
namespace {

/// The axes without which `longer` would be `shorter`, or none. Each has size 1, or must have for the two to be of one
/// size.
Axes extra_axes(const Shape& longer, const Shape& shorter) {
  Axes extra;
  size_t matched = 0;
  for (int axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else {
      extra.push_back(axis);
    }
  }
  return matched == shorter.size() ? extra : Axes();
}

Value write_reshape(const NodeWriter& w, const Reshape& op) {
  if (const Value wide = w.widened(kMovable)) return wide;
  const Value x = w[0];
  if (std::ranges::count(op.shape, Dim(0)) > 0) return full(w.b, x.dtype(), op.shape, 0);
  if (const Axes axes = extra_axes(x.shape(), op.shape); !axes.empty()) return w.emit_with_axes(13, "Squeeze", x, axes);
  if (const Axes axes = extra_axes(op.shape, x.shape()); !axes.empty() && product(permute(op.shape, axes)) == 1)
    return w.emit_with_axes(13, "Unsqueeze", x, axes);
  const auto open_sizes = [](const Shape& shape) {
    return std::ssize(shape) - std::ranges::count_if(shape, &Dim::is_constant);
  };

  // Where it can, the target says 0 for "as the input has it" and -1 for "the rest", and so is a constant.
  Shape target = op.shape;
  for (int axis = 0; axis < std::min<int>(x.rank(), std::ssize(target)) && open_sizes(target) > 1; ++axis) {
    if (!target[axis].is_constant() && target[axis] == x.dim(axis)) target[axis] = 0;
  }
  if (open_sizes(target) <= 1) {
    std::ranges::replace_if(target, [](const Dim& size) { return !size.is_constant(); }, -1);
    return w.emit("Reshape", {x, w.b.sizes(target)});
  }
  if (target.size() == 2) {
    for (int axis = 0; axis <= x.rank(); ++axis) {
      if (product(std::span(x.shape()).first(axis)) == op.shape[0]) return w.emit("Flatten", {x}, {{"axis", axis}});
    }
  }
  if (w.opset < 14) return w.emit("Reshape", {x, w.b.sizes(op.shape)});
  return w.emit("Reshape", {x, w.b.sizes(op.shape)}, {{"allowzero", 1}});
}

Value write_transpose(const NodeWriter& w, const Transpose& op) {
  if (const Value wide = w.widened(kMovable)) return wide;
  return w.emit("Transpose", {w[0]}, {{"perm", op.permutation}});
}

/// What a size comes to if every symbol is large.
double typical(const Dim& size, int& budget) {
  using enum Dim::Step::Kind;
  if (size.is_constant()) return static_cast<double>(size.value());
  const Dim::Step step = size.last_step();
  if (step.kind == leaf || --budget < 0) return 1 << 20;
  const double a = typical(step.a, budget);
  const double b = typical(step.b, budget);
  if (step.kind == floor_div) return std::floor(a / b);
  return step.kind == add ? a + b : step.kind == mul ? a * b : step.kind == min ? std::min(a, b) : std::max(a, b);
}

/// Constant bounds, as in Python, that give one axis of a slice whatever its open size. They are guessed from a large
/// size and then proved.
std::optional<std::pair<int64_t, int64_t>> constant_bounds(Value x, const Slice& op, int axis) {
  if (!op.steps[axis].is_constant()) return std::nullopt;
  int budget = 1000;
  const int64_t step = op.steps[axis].value();
  const double length = typical(x.dim(axis), budget);
  const double start = typical(op.starts[axis], budget);
  const double end = start + typical(op.sizes[axis], budget) * static_cast<double>(step);
  if (!(std::abs(length) + std::abs(start) + std::abs(end) < Dim::kLimit)) return std::nullopt;
  const auto bound = [&](double place) -> int64_t {
    if (place < 0 || place >= length) return place < 0 ? -INT64_MAX : INT64_MAX;
    return std::llround(place < length / 2 ? place : place - length);
  };
  // Several ends give the same count when the step is long.
  for (int64_t slack = 0; slack < std::min<int64_t>(std::abs(step), 16); ++slack) {
    const std::pair bounds(bound(start), bound(end - static_cast<double>(step > 0 ? slack : -slack)));
    const Value tried = slice(x, axis, bounds.first, bounds.second, step);
    const auto* same = tried.as<Slice>();
    if (same != nullptr && same->starts[axis] == op.starts[axis] && same->sizes[axis] == op.sizes[axis]) return bounds;
  }
  return std::nullopt;
}

std::pair<Dim, Dim> slice_bounds(Value x, const Slice& op, int axis) {
  const Dim& length = x.dim(axis);
  const Dim& start = op.starts[axis];
  const Dim end = start + op.sizes[axis] * op.steps[axis];
  if (!start.is_constant() || !end.is_constant()) {
    if (const auto bounds = constant_bounds(x, op, axis)) return *bounds;
  }
  const auto from_either_end = [&](const Dim& place) -> Dim {
    const Dim past = place - length;
    return place.is_constant() || !past.is_constant() ? place : past.value() < 0 ? past : INT64_MAX;
  };
  if (op.steps[axis].lowest() > 0) return {from_either_end(start), from_either_end(end)};
  if (start == length - 1 && op.sizes[axis] == length) return {-1, -INT64_MAX};
  // Going backward, an end before the first element can only be said by counting from the last.
  return {start, select(less(op.steps[axis], 0), select(less(0, op.sizes[axis]), end - length, length), end)};
}

Value write_slice(const NodeWriter& w, const Slice& op) {
  if (const Value wide = w.widened(kMovable)) return wide;
  Shape starts;
  Shape ends;
  Axes axes;
  for (int axis = 0; axis < w[0].rank(); ++axis) {
    if (op.starts[axis] == 0 && op.sizes[axis] == w[0].dim(axis) && op.steps[axis] == 1) continue;
    const auto [start, end] = slice_bounds(w[0], op, axis);
    starts.push_back(start);
    ends.push_back(end);
    axes.push_back(axis);
  }
  const Shape steps = permute(op.steps, axes);
  return w.emit("Slice", {w[0], w.b.sizes(starts), w.b.sizes(ends), w.list(axes),
                          steps == Shape(steps.size(), 1) ? Value() : w.b.sizes(steps)});
}

Value write_concat(const NodeWriter& w, const Concat& op) {
  if (const Value wide = w.widened(kMovable)) return wide;
  return w.emit("Concat", w.node.inputs, {{"axis", op.axis}});
}

Value write_broadcast(const NodeWriter& w, const Broadcast& op) {
  if (const Value wide = w.widened(kFloats | kIntegers | DTypes{DType::boolean, DType::string})) return wide;
  Shape target = op.shape;
  for (int i = 1; i <= w[0].rank(); ++i) {
    if (Dim& size = target[target.size() - i]; !size.is_constant() && size == w[0].dim(-i)) size = 1;
  }
  return w.emit("Expand", {w[0], w.b.sizes(is_constant(target) ? target : op.shape)});
}

Value write_pad(const NodeWriter& w, const Pad& op) {
  if (const Value wide = w.widened(kWideNumbers | kBytes | DTypes{DType::string})) return wide;
  Shape amounts = op.before;
  amounts.insert(amounts.end(), op.after.begin(), op.after.end());
  return w.emit("Pad", {w[0], w.b.sizes(amounts), scalar_of(w[1]) == 0 ? Value() : w[1]});
}

Value write_gather(const NodeWriter& w, const Gather& op) {
  if (const Value wide = w.widened(kMovable)) return wide;
  return w.emit("Gather", {w[0], kWideIntegers.has(w[1].dtype()) ? w[1] : as_int64(w[1])}, {{"axis", op.axis}});
}

/// The row-major offset of each element of a region.
Value region_offsets(const NodeWriter& w, const Shape& sizes, const Access<Dim>& access) {
  Value offsets = w.b.size(access.offset);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Value count =
        w.emit_as({DType::i64, {sizes[axis]}}, "Range", {w.b.size(0), w.b.size(sizes[axis]), w.b.size(1)});
    offsets = unsqueeze(offsets, {-1}) + count * w.b.size(access.strides[axis]);
  }
  return flatten(offsets, 0, offsets.rank());
}

Value write_copy(const NodeWriter& w, const Copy& op) {
  if (const Value wide = w.widened(kMovable)) return wide;
  Values elements;
  Values places;
  for (size_t i = 0; i < op.regions.size(); ++i) {
    const auto& [sizes, from, to] = op.regions[i];
    elements.push_back(gather(flatten(w[i], 0, w[i].rank()), region_offsets(w, sizes, from), 0));
    if (op.regions.size() == 1 && to == Access<Dim>{0, dense_strides(sizes)}) return reshape(elements[0], op.shape);
    places.push_back(region_offsets(w, sizes, to));
  }
  const Value all = concat(elements, 0);
  return reshape(w.emit_as(all.type(), "ScatterElements", {all, concat(places, 0), all}), op.shape);
}

constexpr Row kRows[] = {
    row<Reshape, write_reshape>(), row<Transpose, write_transpose>(), row<Slice, write_slice>(),
    row<Concat, write_concat>(),   row<Broadcast, write_broadcast>(), row<Pad, write_pad>(),
    row<Gather, write_gather>(),   row<Copy, write_copy>(),
};

}  // namespace

std::span<const Row> movement_rows() { return kRows; }

Graph write_open_ranks(const Graph& graph) {
  std::vector<Sources> at_outputs;
  for (const Value output : graph.outputs) {
    if (sole<SqueezeOnes>(output) != nullptr) at_outputs.push_back(output.node->sources);
  }
  return rewrite(graph, [&](Builder& b, Node& node) -> Values {
    const auto* op = node.op.as<SqueezeOnes>();
    if (op == nullptr || std::ranges::count(at_outputs, node.sources) == 0) return {};
    const NodeWriter w = {b, node, 11};
    // The target says 0 for the axes in front, so that outputs which differ only there share it.
    const int64_t first = std::ranges::min(op->axes);
    const Shape tail(w[0].shape().begin() + first, w[0].shape().end());
    Shape dropped(tail.size(), -1);
    for (const int64_t axis : op->axes) dropped[axis - first] = 1;
    const Type vector = {DType::i64, {std::ssize(tail)}};
    const Value sizes = b.sizes(tail);
    const Value is_dropped = w.emit_as(vector.with(DType::boolean), "Equal", {sizes, b.sizes(dropped)});
    const Value kept = w.emit_as(vector.with(Shape{Dim::symbol()}), "Compress", {sizes, ~is_dropped}, {{"axis", 0}});
    return {w.emit("Reshape", {w[0], first == 0 ? kept : concat({b.sizes(Shape(first, 0)), kept}, 0)})};
  });
}

}  // namespace ferrule::onnx_writer
