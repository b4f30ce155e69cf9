#include <algorithm>

#include "formats/paddle/node_reader.h"
#include "ops/axis_lists.h"
#include "ops/border.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/rearrange.h"
#include "ops/whole.h"

namespace ferrule::paddle {
namespace {

Value reshape_row(NodeReader& n) {
  return reshape_copying_zeros(n.input(), n.sizes("shape", {"ShapeTensor", "Shape"}));
}

Value flatten_range(NodeReader& n) {
  const Value x = with_rank(n.input(), std::max(n.input().rank(), 1));
  const int first = normalize_axis(n.integer("start_axis", 1), x.rank());
  const int last = normalize_axis(n.integer("stop_axis", 1), x.rank());
  expect(first <= last, "the axes {} to {} are not in order", first, last);
  return flatten(x, first, last + 1);
}

/// Axes whose size is not 1 are left alone.
Value squeeze_row(NodeReader& n) {
  const Value x = n.input();
  const Sizes named = n.axes("axes", {}, Sizes());
  Sizes axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim& size = x.dim(axis);
    if (size.lowest() > 1 || size == 0) continue;
    const auto is_this = [&](int64_t other) { return normalize_axis(other, x.rank()) == axis; };
    if (named.empty() ? size.value() == 1 : std::ranges::any_of(named, is_this)) axes.push_back(axis);
  }
  const bool is_certain = std::ranges::all_of(axes, [&](int64_t axis) { return x.dim(axis) == 1; });
  return is_certain ? squeeze(x, axes) : x.builder().add(SqueezeOnes{{}, axes}, {x});
}

/// Each axis counts those that were added before it.
Value unsqueeze_row(NodeReader& n) {
  Value x = n.input();
  for (const int64_t axis : n.axes("axes", {"AxesTensorList", "AxesTensor"})) x = unsqueeze(x, {axis});
  return x;
}

Value transpose_row(NodeReader& n) {
  n.dismiss({"data_format"});
  return transpose_axes(n.input(), n.integers(n.either("axis", "perm")));
}

Value concat_row(NodeReader& n) {
  Values parts = n.list("X");
  // Old files join scalars, which they took for vectors. An empty part may have any rank.
  for (Value& part : parts) part = with_rank(part, std::max(part.rank(), 1));
  const auto is_empty = [](Value part) { return part.rank() == 1 && part.dim(0) == 0; };
  if (!std::ranges::all_of(parts, is_empty)) std::erase_if(parts, is_empty);
  return concat(parts, n.axis("axis", 0, {"AxisTensor"}));
}

Value split_row(NodeReader& n) {
  const Value x = n.input();
  const int64_t axis = n.axis("axis", 0, {"AxisTensor"});
  const Shape sections = n.sizes("sections", {"SectionsTensorList"}, Sizes());
  n.dismiss({"num"});
  n.set("Out", sections.empty() ? split_evenly(x, axis, n.count("Out")) : split_with_rest(x, axis, sections));
  return {};
}

Value unstack_row(NodeReader& n) {
  const std::string_view slot = n.op.type == "unstack" ? "Y" : "Out";
  n.dismiss({"num"});
  n.set(slot, unstack(n.input(), n.integer("axis", 0), n.count(slot)));
  return {};
}

Value expand_to(Value x, Shape shape) {
  x = with_rank(x, static_cast<int>(shape.size()));
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = select(less(shape[axis], 0), x.dim(axis), shape[axis]);
  return broadcast_to(x, shape);
}

Value expand_as(NodeReader& n) {
  const Shape stated = n.sizes("target_shape", {}, Sizes());
  return expand_to(n.input(), n.optional("Y") ? n.input("Y").shape() : stated);
}

Value repeat(Value x, Shape repeats) {
  if (std::ssize(repeats) < x.rank()) repeats.insert(repeats.begin(), x.rank() - repeats.size(), 1);
  return tile(with_rank(x, static_cast<int>(repeats.size())), repeats);
}

Value meshgrid(NodeReader& n) {
  Values grids = n.list("X");
  Shape shape;
  for (const Value vector : grids) shape.push_back(product(vector.shape()));
  for (size_t axis = 0; axis < grids.size(); ++axis) {
    Shape spaced(shape.size(), 1);
    spaced[axis] = shape[axis];
    grids[axis] = broadcast_to(reshape(grids[axis], spaced), shape);
  }
  n.set("Out", grids);
  return {};
}

Value crop(NodeReader& n) {
  return slice_box(n.input(), n.sizes("offsets", {"OffsetsTensor", "Offsets"}),
                   n.sizes("shape", {"ShapeTensor", "Shape"}));
}

Value roll_row(NodeReader& n) {
  const Shape shifts = n.sizes("shifts", {"ShiftsTensor"});
  const Sizes axes = n.integers("axis", {});
  const Value x = n.input();
  return axes.empty() ? reshape(roll_axes(flatten(x, 0, x.rank()), {0}, shifts), x.shape())
                      : roll_axes(x, axes, shifts);
}

/// `amounts` has a pair for each of the axes.
Value pad_axes(NodeReader& n, const Axes& axes, const Shape& amounts) {
  const Value x = n.input();
  expect(amounts.size() == 2 * axes.size(), "the padding {} does not suit {}", amounts, x.type());
  Shape before(x.rank(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[normalize_axis(axes[i], x.rank())] = amounts[2 * i];
    after[normalize_axis(axes[i], x.rank())] = amounts[2 * i + 1];
  }
  const Value value = n.scalar(n.has("value") ? "value" : "pad_value", x.dtype(), 0);
  switch (n.choice("mode", {"constant", "reflect", "circular", "replicate", "edge"})) {
    case 0: return pad(x, before, after, value);
    case 1: return extend(x, before, after, Border::reflect);
    case 2: return extend(x, before, after, Border::wrap);
    default: return extend(x, before, after, Border::edge);
  }
}

Value pad2d(NodeReader& n) {
  return pad_axes(n, n.channels_last() ? Axes{1, 2} : Axes{2, 3}, n.sizes("paddings", {"Paddings"}));
}

Value pad3d(NodeReader& n) {
  return pad_axes(n, n.channels_last() ? Axes{3, 2, 1} : Axes{4, 3, 2}, n.sizes("paddings", {"Paddings"}));
}

Blocks pixel_blocks(NodeReader& n, std::string_view factor) {
  return {Sizes(2, n.integer(factor, 1)), n.channels_last(), 0};
}

Value channel_shuffle(NodeReader& n) {
  return shuffle_channels(n.input(), n.channels_last() ? -1 : 1, n.integer(n.either("group", "groups"), 1));
}

/// The batch is clips of `seg_num` frames. One share of the channels comes from the frame before, and one from the
/// next.
Value temporal_shift(NodeReader& n) {
  const Value x = n.input();
  const int axis = n.channels_last() ? 4 : 2;
  const int64_t frames = n.integer("seg_num");
  const auto ratio = static_cast<float>(n.number("shift_ratio", 0.25));
  expect(x.rank() == 4 && frames > 0 && ratio >= 0 && ratio <= 0.5F, "cannot shift {} by {} in clips of {}", x.type(),
         ratio, frames);
  const Value clips = reshape(x, {floor_div(x.dim(0), frames), frames, x.dim(1), x.dim(2), x.dim(3)});
  const auto channels = static_cast<float>(clips.dim(axis).value());
  const auto first = static_cast<int64_t>(channels * ratio);
  const auto second = static_cast<int64_t>(channels * 2 * ratio);
  Values shares = split(clips, axis, {first, second - first, clips.dim(axis) - second});
  shares[0] = pad(shares[0], {0, 1, 0, 0, 0}, {0, -1, 0, 0, 0});
  shares[1] = pad(shares[1], {0, -1, 0, 0, 0}, {0, 1, 0, 0, 0});
  return reshape(concat(shares, axis), x.shape());
}

/// The same columns of each input.
Values partial_inputs(NodeReader& n) {
  Values parts = n.list("X");
  const int64_t start = n.integer("start_index", 0);
  const int64_t length = n.integer("length", -1);
  for (Value& part : parts) {
    part = slice(part, 1, start, Dim::kLimit);
    if (length >= 0) part = narrow(part, 1, 0, length);
  }
  return parts;
}

Value partial_sum(NodeReader& n) {
  Value total;
  for (const Value part : partial_inputs(n)) total = total ? total + part : part;
  return total;
}

constexpr Row kRows[] = {
    {"channel_shuffle shuffle_channel", kSame, "X > Out", channel_shuffle},
    {"concat", kSame, "X axis > Out", concat_row},
    {"crop_tensor", "crop", "X shape offsets > Out", crop},
    {"expand", "", "X > Out",
     [](NodeReader& n) { return repeat(n.input(), n.sizes("expand_times", {"ExpandTimes", "expand_times_tensor"})); }},
    {"expand_as_v2", "expand_as", "X Y > Out", expand_as},
    {"expand_v2", "expand", "X shape > Out",
     [](NodeReader& n) { return expand_to(n.input(), n.sizes("shape", {"Shape", "expand_shapes_tensor"})); }},
    {"flatten flatten2", "", "X > Out", [](NodeReader& n) { return as_matrix(n.input(), n.integer("axis", 1)); }},
    {"flatten_contiguous_range", "flatten", "X > Out XShape", flatten_range},
    {"flip reverse", "flip", "X > Out", [](NodeReader& n) { return reverse_axes(n.input(), n.axes("axis")); }},
    {"meshgrid", kSame, "X > Out", meshgrid},
    {"pad", kSame, "X pad_value > Out",
     [](NodeReader& n) { return pad_axes(n, axis_range(0, n.input().rank()), n.sizes("paddings")); }},
    {"pad2d", "", "X > Out", pad2d},
    {"pad3d", kSame, "X paddings > Out", pad3d},
    {"partial_concat", kSame, "X > Out", [](NodeReader& n) { return concat(partial_inputs(n), 1); }},
    {"partial_sum", kSame, "X > Out", partial_sum},
    {"pixel_shuffle", kSame, "X > Out",
     [](NodeReader& n) { return depth_to_space(n.input(), pixel_blocks(n, "upscale_factor")); }},
    {"pixel_unshuffle", kSame, "X > Out",
     [](NodeReader& n) { return space_to_depth(n.input(), pixel_blocks(n, "downscale_factor")); }},
    {"reshape reshape2", "reshape", "X shape > Out XShape", reshape_row},
    {"roll", kSame, "X shifts > Out", roll_row},
    {"split", kSame, "X sections axis > Out", split_row},
    {"", "split_with_num", "X axis > Out", split_row},
    {"squeeze squeeze2", "squeeze", "X axes > Out XShape", squeeze_row},
    {"stack", kSame, "X > Y", [](NodeReader& n) { return stack(n.list("X"), n.integer("axis", 0)); }},
    {"temporal_shift", kSame, "X > Out", temporal_shift},
    {"tile", kSame, "X repeat_times > Out",
     [](NodeReader& n) { return repeat(n.input(), n.sizes("repeat_times", {"RepeatTimes", "repeat_times_tensor"})); }},
    {"transpose transpose2", "transpose", "X > Out", transpose_row},
    {"unbind", kSame, "X > Out", unstack_row},
    {"unsqueeze unsqueeze2", "unsqueeze", "X axes > Out XShape", unsqueeze_row},
    {"unstack", kSame, "X > Y", unstack_row},
};

}  // namespace

Value as_matrix(Value x, int64_t axis) {
  const int first = axis == x.rank() ? x.rank() : normalize_axis(axis, x.rank());
  return flatten(flatten(x, first, x.rank()), 0, first);
}

std::span<const Row> movement_rows() { return kRows; }

}  // namespace ferrule::paddle
