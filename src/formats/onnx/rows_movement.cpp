#include <algorithm>

#include "formats/onnx/table.h"
#include "ops/axis_lists.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/rearrange.h"

namespace ferrule::onnx {
namespace {

Value reshape_row(NodeReader& n) {
  const Value x = n.input(0);
  Shape shape = n.has("shape") ? to_shape(n.integers("shape")) : n.sizes(1);
  return n.flag("allowzero") ? reshape_with_rest(x, std::move(shape)) : reshape_copying_zeros(x, std::move(shape));
}

Value flatten_row(NodeReader& n) {
  const Value x = n.input(0);
  const int64_t axis = n.integer("axis", 1);
  const size_t first = axis == x.rank() ? axis : normalize_axis(axis, x.rank());
  const std::span shape = x.shape();
  return reshape(x, {product(shape.first(first)), product(shape.subspan(first))});
}

Value squeeze_row(NodeReader& n) {
  const Value x = n.input(0);
  const Sizes axes = n.attribute_or_input("axes", 1).value_or(Sizes());
  return axes.empty() ? squeeze_all(x) : squeeze(x, axes);
}

Value unsqueeze_row(NodeReader& n) {
  return unsqueeze(n.input(0), n.has("axes") ? n.integers("axes") : n.known_integers(1));
}

Value transpose_row(NodeReader& n) {
  const Value x = n.input(0);
  const Sizes axes = n.integers("perm", {});
  const Axes in_order = axis_range(0, x.rank());
  return transpose_axes(x, axes.empty() ? Sizes(in_order.rbegin(), in_order.rend()) : axes);
}

Value slice_row(NodeReader& n) {
  Value x = n.input(0);
  const Shape starts = n.has("starts") ? to_shape(n.integers("starts")) : n.sizes(1);
  const Shape ends = n.has("ends") ? to_shape(n.integers("ends")) : n.sizes(2);
  const Shape steps = n.has_input(4) ? n.sizes(4) : Shape(starts.size(), 1);
  const std::optional<Sizes> axes = n.attribute_or_input("axes", 3);
  expect(ends.size() == starts.size() && steps.size() == starts.size() && (!axes || axes->size() == starts.size()),
         "the starts, ends, axes and steps differ in number");
  for (int i = 0; i < std::ssize(starts); ++i) {
    const int64_t axis = axes ? (*axes)[i] : i;
    Dim start = starts[i];
    // Going backward from before the axis, ONNX starts at its first element where Python takes nothing.
    if (steps[i].lowest() < 0 && start.lowest() < 0 && start != -1) start = max(start, -max(x.dim(axis), 1));
    // Exporters write "to the end" as the largest int32 too; taken at its word, it would clutter symbolic sizes.
    const bool to_end = ends[i] == INT32_MAX && !x.dim(axis).is_constant();
    if (to_end) n.b.require_at_least(INT32_MAX, x.dim(axis), "the axis is longer than the slice's end");
    x = slice(x, axis, start, to_end ? INT64_MAX : ends[i], steps[i]);
  }
  return x;
}

Values split_row(NodeReader& n) {
  const Value x = n.input(0);
  const int64_t axis = n.integer("axis", 0);
  const auto parts = static_cast<int64_t>(n.output_count());
  expect(n.integer("num_outputs", parts) == parts, "num_outputs is not the number of outputs");
  Shape sizes = n.has_input(1) ? n.sizes(1) : to_shape(n.integers("split", {}));
  if (sizes.empty() && n.opset < 18) return split_evenly(x, axis, parts);
  if (sizes.empty()) {
    const Dim most = ceil_div(x.dim(axis), parts);
    for (int64_t i = 0; i < parts; ++i) sizes.push_back(clamp(x.dim(axis) - most * i, 0, most));
    if (!is_constant(sizes)) {  // Plain formulas are worth more than the rare case of several short parts.
      sizes.assign(parts - 1, most);
      sizes.push_back(x.dim(axis) - most * (parts - 1));
    }
  }
  expect(std::ssize(sizes) == parts, "there are {} sizes for {} outputs", sizes.size(), parts);
  return split(x, axis, sizes);
}

Value concat_row(NodeReader& n) {
  const int64_t axis = n.integer("axis", n.opset < 4 ? std::optional<int64_t>(1) : std::nullopt);
  Values parts = n.inputs();
  // Exporters join with empty tensors whose other sizes do not match.
  const auto is_empty = [&](Value part) { return part.rank() == n.input(0).rank() && part.dim(axis) == 0; };
  if (!std::ranges::all_of(parts, is_empty)) std::erase_if(parts, is_empty);
  return concat(parts, axis);
}

Value expand(NodeReader& n) {
  const Shape shape = n.sizes(1);
  for (const Dim& size : shape) n.b.require_at_least(size, 0, "a size is negative");
  return broadcast_to(n.input(0), broadcast_shapes(n.b, n.input(0).shape(), shape));
}

Value tile_row(NodeReader& n) {
  const Shape repeats = n.sizes(1);
  for (const Dim& count : repeats) n.b.require_at_least(count, 0, "a number of repeats is negative");
  return tile(n.input(0), repeats);
}

constexpr Row kRows[] = {
    {"Concat", 1, concat_row},
    {"DynamicSlice", 1, slice_row},  // Experimental, until Slice took inputs.
    {"Expand", 8, expand},
    {"Flatten", 1, flatten_row},
    {"Gather", 1, [](NodeReader& n) { return gather(n.input(0), n.input(1), n.integer("axis", 0)); }},
    {"Reshape", 1, reshape_row},
    {"Slice", 1, slice_row},
    {"Split", 1, split_row},
    {"Squeeze", 1, squeeze_row},
    {"Tile", 6, tile_row},
    {"Transpose", 1, transpose_row},
    {"Unsqueeze", 1, unsqueeze_row},
};

}  // namespace

Rows movement_rows() { return kRows; }

}  // namespace ferrule::onnx
