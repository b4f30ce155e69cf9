#include "formats/sizes.h"
#include "formats/tflite/table.h"
#include "ops/axis_lists.h"
#include "ops/border.h"
#include "ops/range.h"
#include "ops/rearrange.h"

namespace ferrule::tflite {
namespace {

Values rescaled_inputs(Reader& n) {
  Values parts;
  for (size_t i = 0; i < n.op.inputs.size(); ++i) parts.push_back(n.rescaled(i));
  return parts;
}

/// The rank of an input of int32 decides whether it is the shape. In the option, a lone 0 stands for a scalar.
Value reshape_row(Reader& n) {
  const Sizes stated = n.options(0).list<int32_t>(0);
  if (n.has(1) && n.input(1).rank() == 1 && is_integer(n.input(1).dtype()))
    return reshape_with_rest(n.input(0), n.sizes(1));
  return reshape_with_rest(n.input(0), stated == Sizes{0} ? Shape() : to_shape(stated));
}

Value squeeze_row(Reader& n) {
  const Value x = n.input(0);
  std::set<int64_t> axes;
  for (const int64_t axis : n.options(0).list<int32_t>(0)) axes.insert(normalize_axis(axis, x.rank()));
  return axes.empty() ? squeeze_all(x) : squeeze(x, {axes.begin(), axes.end()});
}

Value concatenation(Reader& n) {
  expect(n.code(1) == 0 || !n.is_quantized(0), "a fused activation of integers is not supported");
  return activated(concat(rescaled_inputs(n), n.integer(0)), n.code(1));
}

Value pack(Reader& n) {
  n.dismiss({0});  // The number of inputs.
  return stack(rescaled_inputs(n), n.integer(1));
}

Values unpack(Reader& n) {
  n.dismiss({0});  // The number of outputs.
  return unstack(n.input(0), n.integer(1), std::ssize(n.op.outputs));
}

Values split_row(Reader& n) {
  n.dismiss({0});  // The number of outputs.
  return split_evenly(n.input(1), n.axis(0), std::ssize(n.op.outputs));
}

Values split_v(Reader& n) {
  n.dismiss({0});  // The number of outputs.
  return split_with_rest(n.input(0), n.axis(2), n.sizes(1));
}

Value strided_slice_row(Reader& n) {
  const Shape starts = n.sizes(1);
  Shape stops = n.sizes(2);
  const bool stops_are_lengths = n.flag(5);
  for (size_t i = 0; stops_are_lengths && i < std::min(starts.size(), stops.size()); ++i)
    stops[i] = starts[i] + stops[i];
  return strided_slice(n.input(0), starts, stops, n.sizes(3),
                       {n.integer(0), n.integer(1), n.integer(2), n.integer(3), n.integer(4)});
}

Value pad_row(Reader& n) {
  const auto [before, after] = margins_of(n.sizes(1));
  return pad(n.input(0), before, after, n.has(2) ? n.rescaled(2) : n.zero_point(0));
}

Value mirror_pad(Reader& n) {
  const auto [before, after] = margins_of(n.sizes(1));
  return extend(n.input(0), before, after, n.code(0) == 0 ? Border::reflect : Border::symmetric);
}

Value space_to_batch_nd(Reader& n) {
  const auto [before, after] = margins_of(n.sizes(2));
  const Shape none(before.size(), 0);
  expect(std::ssize(before) < n.input(0).rank(), "the padding {} does not suit {}", before, n.input(0).type());
  const auto for_all_axes = [&](Shape amounts) {
    amounts.insert(amounts.begin(), 0);
    amounts.resize(n.input(0).rank(), 0);
    return amounts;
  };
  return space_to_batch(pad(n.input(0), for_all_axes(before), for_all_axes(after), n.zero_point(0)), n.sizes(1), none,
                        none);
}

Value batch_to_space_nd(Reader& n) {
  const auto [before, after] = margins_of(n.sizes(2));
  return batch_to_space(n.input(0), n.sizes(1), before, after);
}

Blocks blocks_of(Reader& n) { return {{n.integer(0), n.integer(0)}, true}; }

Value shape_row(Reader& n) {
  n.dismiss({0});  // The result's type.
  return n.b.sizes(n.input(0).shape());
}

Value broadcast_args(Reader& n) {
  const Shape first = n.sizes(0);
  return n.b.sizes(broadcast_shapes(n.b, first, n.sizes(1)));
}

Value range_row(Reader& n) { return range(reshape(n.input(0), {}), reshape(n.input(1), {}), reshape(n.input(2), {})); }

constexpr Row kRows[] = {
    {"BATCH_TO_SPACE_ND", 0, batch_to_space_nd},
    {"BROADCAST_ARGS", 0, broadcast_args},
    {"BROADCAST_TO", 0, [](Reader& n) { return broadcast_to(n.input(0), n.sizes(1)); }, kComplexToo},
    {"CONCATENATION", 10, concatenation, kComplexToo},
    {"DENSIFY", 0, [](Reader& n) { return n.input(0); }},
    {"DEPTH_TO_SPACE", 94, [](Reader& n) { return depth_to_space(n.input(0), blocks_of(n)); }},
    {"EXPAND_DIMS", 0, [](Reader& n) { return unsqueeze(n.input(0), {n.axis(1)}); }, kComplexToo},
    {"FILL", 0, [](Reader& n) { return broadcast_to(reshape(n.rescaled(1), {}), n.sizes(0)); }},
    {"MIRROR_PAD", 77, mirror_pad},
    {"PACK", 59, pack, kComplexToo},
    {"PAD", 0, pad_row, kComplexToo},
    {"PADV2", 0, pad_row},
    {"RANGE", 0, range_row},
    {"RANK", 0, [](Reader& n) { return n.b.size(n.input(0).rank()); }, kComplexToo},
    {"RESHAPE", 17, reshape_row, kComplexToo},
    {"REVERSE_V2", 0, [](Reader& n) { return reverse_axes(n.input(0), n.known(1)); }, kComplexToo},
    {"SHAPE", 55, shape_row, kComplexToo},
    {"SLICE", 0, [](Reader& n) { return slice_box(n.input(0), n.sizes(1), n.sizes(2)); }, kComplexToo},
    {"SPACE_TO_BATCH_ND", 0, space_to_batch_nd},
    {"SPACE_TO_DEPTH", 19, [](Reader& n) { return space_to_depth(n.input(0), blocks_of(n)); }},
    {"SPLIT", 35, split_row, kComplexToo},
    {"SPLIT_V", 79, split_v, kComplexToo},
    {"SQUEEZE", 30, squeeze_row, kComplexToo},
    {"STRIDED_SLICE", 32, strided_slice_row, kComplexToo},
    {"TILE", 0, [](Reader& n) { return tile(n.input(0), n.sizes(1)); }, kComplexToo},
    {"TRANSPOSE", 0, [](Reader& n) { return transpose_axes(n.input(0), n.known(1)); }, kComplexToo},
    {"UNPACK", 64, unpack, kComplexToo},
    {"ZEROS_LIKE", 0, [](Reader& n) { return broadcast_to(n.zero_point(0), n.input(0).shape()); }},
};

}  // namespace

Rows movement_rows() { return kRows; }

}  // namespace ferrule::tflite
