#include <algorithm>

#include "formats/caffe/layer_reader.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/nonzero.h"
#include "ops/rearrange.h"
#include "ops/resize.h"

namespace ferrule::caffe {
namespace {

Value concatenate(LayerReader& n) {
  return concat(n.inputs(), n.axis(n.attributes.has("concat_dim") ? "concat_dim" : "axis", 1));
}

Values copies(LayerReader& n) { return Values(n.tops, n.input()); }

Values slices(LayerReader& n) {
  const int axis = n.axis(n.attributes.has("slice_dim") ? "slice_dim" : "axis", 1);
  const Sizes points = n.attributes.integers("slice_point", {});
  if (points.empty()) return split_evenly(n.input(), axis, static_cast<int64_t>(n.tops));
  expect(points.size() + 1 == n.tops, "{} tops need {} slice points, got {}", n.tops, n.tops - 1, points.size());
  Shape sizes;
  int64_t start = 0;
  for (const int64_t point : points) {
    expect(point > start, "the slice points {} do not rise", points);
    sizes.emplace_back(point - std::exchange(start, point));
  }
  sizes.push_back(n.input().dim(axis) - start);
  return split(n.input(), axis, sizes);
}

Value crop(LayerReader& n) {
  Value x = n.input(0);
  const Value model = n.input(1);
  const int first = n.axis("axis", 2);
  const Sizes offsets = n.attributes.integers("offset", {0});
  expect(x.rank() == model.rank(), "cannot crop {} to {}", x.type(), model.type());
  expect(offsets.size() == 1 || std::ssize(offsets) == x.rank() - first, "the offsets {} do not suit {} axes", offsets,
         x.rank() - first);
  for (int axis = first; axis < x.rank(); ++axis)
    x = narrow(x, axis, offsets[offsets.size() == 1 ? 0 : axis - first], model.dim(axis));
  return x;
}

Value flatten_layer(LayerReader& n) {
  const int first = n.axis("axis", 1);
  const int last = n.axis("end_axis", -1);
  expect(first <= last, "end_axis {} comes before axis {}", last, first);
  return flatten(n.input(), first, last + 1);
}

Value reshape_layer(LayerReader& n) {
  const Value x = n.input();
  const int first = normalize_axis(n.attributes.integer("axis", 0), x.rank() + 1);
  const int64_t count = n.attributes.integer("num_axes", -1);
  expect(count >= -1 && count <= x.rank() - first, "{} has no {} axes from axis {} on", x.type(), count, first);
  Shape shape(x.shape().begin(), x.shape().begin() + first);
  for (const int64_t size : n.attributes.integers("shape.dim", {}))
    shape.push_back(size == 0 ? x.dim(std::ssize(shape)) : size);
  if (count >= 0) shape.insert(shape.end(), x.shape().begin() + first + count, x.shape().end());
  return reshape_with_rest(x, shape);
}

Value permute_layer(LayerReader& n) {
  Axes order;
  for (const int64_t axis : n.attributes.integers("order", {})) order.push_back(normalize_axis(axis, n.input().rank()));
  for (int axis = 0; axis < n.input().rank(); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  return transpose(n.input(), order);
}

Value tile_layer(LayerReader& n) {
  Shape repeats(n.input().rank(), 1);
  const int axis = n.axis("axis", 1);
  repeats[axis] = n.attributes.integer("tiles");
  return tile(n.input(), repeats);
}

Value shuffle(LayerReader& n) { return shuffle_channels(n.input(), 1, n.attributes.integer("group", 1)); }

Value batch_reindex(LayerReader& n) {
  expect(n.input(1).rank() == 1, "the indices must be a vector, got {}", n.input(1).type());
  return gather(n.input(0), cast(n.input(1), DType::i64), 0);
}

Values filter(LayerReader& n) {
  Values kept = n.inputs();
  const Value chosen = nonzero_offsets(reshape(kept.back(), {kept[0].dim(0)}));
  kept.pop_back();
  for (Value& x : kept) x = gather(x, chosen, 0);
  return kept;
}

Value parameter(LayerReader& n) { return n.blob(to_shape(n.attributes.integers("shape.dim", {}))); }

Value interpolate(LayerReader& n) {
  const int64_t before = n.attributes.integer("pad_beg", 0);
  const int64_t after = n.attributes.integer("pad_end", 0);
  expect(before <= 0 && after <= 0, "pad_beg and pad_end can only crop");
  const Value x = pad(n.picture(), {0, 0, before, before}, {0, 0, after, after});
  const int64_t shrink = n.attributes.integer("shrink_factor", 1);
  const int64_t zoom = n.attributes.integer("zoom_factor", 1);
  expect(shrink > 0 && zoom > 0, "the factors must be positive");
  const bool by_factors = n.attributes.has("shrink_factor") || n.attributes.has("zoom_factor");
  Shape shape = x.shape();
  for (const int axis : {2, 3}) {
    shape[axis] = n.bottoms.size() > 1 ? n.picture(1).dim(axis)
                  : by_factors         ? floor_div(shape[axis] - 1, shrink) * zoom + 1
                                       : n.attributes.integer(axis == 2 ? "height" : "width");
  }
  return resize(x, {shape, {Filter::Kind::linear}, Resize::Coordinates::align_corners});
}

Value upsample(LayerReader& n) {
  const Value x = n.picture();
  const int64_t scale = n.attributes.integer("scale", 2);
  return resize(x, {{x.dim(0), x.dim(1), x.dim(2) * scale, x.dim(3) * scale}});
}

constexpr Row kRows[] = {
    {"BatchReindex", "", one<batch_reindex>},
    {"Concat", "concat", one<concatenate>},
    {"Crop", "crop", one<crop>},
    {"Filter", "", filter},
    {"Flatten", "flatten", one<flatten_layer>},
    {"Interp", "interp", one<interpolate>},
    {"Parameter", "parameter", one<parameter>},
    {"Permute", "permute", one<permute_layer>},
    {"Reshape", "reshape", one<reshape_layer>},
    {"ShuffleChannel", "shuffle_channel", one<shuffle>},
    {"Slice", "slice", slices},
    {"Split", "", copies},
    {"Tile", "tile", one<tile_layer>},
    {"Upsample", "upsample", one<upsample>},
};

}  // namespace

std::span<const Row> movement_rows() { return kRows; }

}  // namespace ferrule::caffe
