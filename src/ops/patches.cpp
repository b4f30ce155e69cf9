#include "ops/patches.h"

#include "ops/activation.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/overlap.h"
#include "ops/range.h"
#include "ops/sample.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "ops/waste.h"

namespace ferrule {
namespace {

Shape spatial_sizes(const Shape& channels_first) { return {channels_first.begin() + 2, channels_first.end()}; }

Shape prefixed(Shape front, const Shape& rest) {
  front.insert(front.end(), rest.begin(), rest.end());
  return front;
}

/// The offset that each kernel element reads at each place, or -1 in the padding: [1, 1, kernel elements, places...].
Value patch_offsets(Builder& b, const Shape& sizes, const Window& window, const Shape& overhang, bool column_major) {
  Value numbers = iota(b, product(sizes));
  if (column_major) {
    const Axes forward = axis_range(0, static_cast<int>(sizes.size()));
    const Axes backward(forward.rbegin(), forward.rend());
    numbers = transpose(reshape(numbers, permute(sizes, backward)), backward);
  }
  return unfold(reshape(numbers, prefixed({1, 1}, sizes)), window, -1, overhang);
}

Value adaptive_pool_axis(Value x, bool takes_maximum, int axis, const Dim& cells) {
  Builder& b = x.builder();
  const Dim size = x.dim(axis);
  const Value cell = unsqueeze(iota(b, cells), {1});
  const Value start = cell * b.size(size) / b.size(cells);
  const Value end = ((cell + 1) * b.size(size) + b.size(cells - 1)) / b.size(cells);
  const Value places = start + iota(b, ceil_div(size, cells) + 1);
  const Value members = gather(x, minimum(places, end - 1), axis);  // A short cell repeats its last element.
  if (takes_maximum) return reduce(Reduce::Kind::max, members, {axis + 1}, false);
  const auto aligned = [&](Value table) {
    return reshape(table, prefixed(table.shape(), Shape(x.rank() - axis - 1, 1)));
  };
  const Value total = sum(where(aligned(is_less(places, end)), promoted(members), 0), {axis + 1});
  return cast(squeeze(total / aligned(cast(end - start, total.dtype())), {axis + 1}), x.dtype());
}

}  // namespace

Value unfold(Value x, const Window& window, double fill, const Shape& overhang) {
  Builder& b = x.builder();
  const Shape places = window.output_shape(x, 1, overhang);
  const int rank = window.rank();
  const int first = window.spatial_axis(0);
  Shape before(x.rank(), 0);
  Shape after = before;
  for (int i = 0; i < rank; ++i) {
    // One element stands for all of a side's padding, however wide that is.
    before[first + i] = min(window.before[i], 1);
    after[first + i] = min(window.after[i] + (overhang.empty() ? 0 : overhang[i]), 1);
  }
  x = pad(x, before, after, scalar_like(x, fill));
  // Each spatial axis becomes a pair, in the order of the result: (kernel, places), or (places, kernel).
  for (int i = rank - 1; i >= 0; --i) {
    const Value taps = iota(b, window.kernel[i]) * b.size(window.dilations[i]);
    const Value starts =
        iota(b, places[first + i]) * b.size(window.strides[i]) - b.size(window.before[i] - before[first + i]);
    const Value read = window.channels_last ? unsqueeze(starts, {1}) + taps : unsqueeze(taps, {1}) + starts;
    x = gather(x, minimum(maximum(read, 0), b.size(x.dim(first + i) - 1)), first + i);
  }
  Axes order = axis_range(0, x.rank());
  for (int i = 0; i < 2 * rank; ++i) order[first + i] = first + i % rank * 2 + i / rank;
  const int kernel = window.channels_last ? first + rank : first;
  return flatten(transpose(x, order), kernel, kernel + rank);
}

Type OverlapAdd::infer(Builder& b, const Values& in) const {
  window.validate(in[0]);
  expect(std::ssize(sizes) == window.rank() && is_numeric(in[0].dtype()), "cannot add {} up to {}", in[0].type(),
         sizes);
  b.require_equal(in[0].dim(-1), product(window.kernel) * channels, "the columns are not a whole number of patches");
  return {in[0].dtype(), prefixed(prefixed({in[0].dim(0)}, sizes), {channels})};
}

Value OverlapAdd::lower(Builder& b, const Values& in) const {
  const Shape places(in[0].shape().begin() + 1, in[0].shape().end() - 1);
  Value offsets = full(b, DType::i64, prefixed(places, to_shape(window.kernel)), 0);
  Value inside = b.scalar(DType::boolean, 1);
  for (int i = 0; i < window.rank(); ++i) {
    const Value at = positions(offsets, i) * b.size(window.strides[i]) +
                     positions(offsets, window.rank() + i) * b.size(window.dilations[i]) - b.size(window.before[i]);
    inside = inside & is_inside(at, sizes[i]);
    offsets = offsets * b.size(sizes[i]) + at;
  }
  // The offset -1 puts what falls outside into an extra last pixel.
  offsets = flatten(where(inside, offsets, -1), 0, offsets.rank());
  const Value zeros = full(b, in[0].dtype(), {in[0].dim(0), product(sizes) + 1, channels}, 0);
  const Value updates = reshape(in[0], {in[0].dim(0), offsets.dim(0), channels});
  return reshape(narrow(scatter(zeros, offsets, updates, 1, Reduce::Kind::sum), 1, 0, product(sizes)),
                 infer(b, in).shape);
}

Value fold(Value columns, const Shape& sizes, const Window& window) {
  Builder& b = columns.builder();
  expect(columns.rank() == 3, "expected columns of rank 3, got {}", columns.type());
  const Shape places = spatial_sizes(window.output_shape(full(b, DType::u8, prefixed({1, 1}, sizes), 0), 1));
  const int64_t taps = product(window.kernel);
  const Dim channels = floor_div(columns.dim(1), taps);
  b.require_equal(channels * taps, columns.dim(1), "the columns are not a whole number of patches");
  const Shape shape = prefixed({columns.dim(0), channels}, sizes);
  const Dim planes = columns.dim(0) * channels;

  bool are_tiles = true;
  Axes order = {0};
  for (int i = 0; i < window.rank(); ++i) {
    are_tiles &= window.strides[i] == window.kernel[i] && window.dilations[i] == 1 && window.before[i] == 0 &&
                 places[i] * window.kernel[i] == sizes[i];
    order.insert(order.end(), {1 + window.rank() + i, 1 + i});
  }
  if (are_tiles)
    return reshape(transpose(reshape(columns, prefixed(prefixed({planes}, to_shape(window.kernel)), places)), order),
                   shape);
  const Value patches = move_axis(reshape(columns, prefixed({planes, taps}, places)), 1, -1);
  return reshape(b.add(OverlapAdd{window, sizes, 1}, {patches}), shape);
}

Value max_pool_offsets(Value x, Value pooled, const Pool& op, bool column_major) {
  return x.builder().add(PoolOffsets{{}, op, column_major}, {x, pooled});
}

Value PoolOffsets::lower(Builder& b, const Values& in) const {
  const auto [x, pooled] = std::pair(in[0], in[1]);
  b.require_at_least(product(spatial_sizes(x.shape())) * kMostWaste + kHarmlessWaste, product(pool.window.kernel),
                     "the window is far larger than the input");
  const Value offsets = patch_offsets(b, spatial_sizes(x.shape()), pool.window, pool.overhang, column_major);
  const Value patches = unfold(x, pool.window, 0, pool.overhang);
  const Value wins = is_equal(patches, unsqueeze(pooled, {2})) | ~is_equal(patches, patches);
  const Value tap = arg_reduce(wins & is_less_equal(0, offsets), 2, true, true);
  const Value places = flatten(squeeze(offsets, {0, 1}), 1, pool.window.rank() + 1);
  const Value taps = flatten(flatten(tap, 3, tap.rank()), 0, 3);
  return reshape(gather_elements(places, taps, 0), pooled.shape());
}

Value max_unpool(Value x, Value offsets, const Shape& shape) {
  return reshape(scatter(full(x.builder(), x.dtype(), {product(shape)}, 0), offsets, x, 0), shape);
}

Value lp_pool(Value x, double p, Window window, Shape overhang) {
  expect(p > 0, "the norm's order {} is not positive", p);
  const Value wide = promoted(x);
  const Value sums =
      pool(p == 2 ? wide * wide : power(abs(wide), p), {Pool::Kind::sum, std::move(window), std::move(overhang)});
  return cast(p == 2 ? sqrt(sums) : power(sums, 1 / p), x.dtype());
}

Value adaptive_pool(Value x, bool takes_maximum, int first_axis, const Shape& sizes) {
  const int rank = static_cast<int>(sizes.size());
  expect(first_axis >= 0 && first_axis + rank <= x.rank(), "cannot pool {} to {}", x.type(), sizes);
  Sizes whole_axes;
  Sizes kernel;
  for (int i = 0; i < rank; ++i) {
    const Dim& size = x.dim(first_axis + i);
    x.builder().require_at_least(min(size, sizes[i]), 1, "an adaptive pool has an empty axis");
    if (sizes[i] == 1) whole_axes.push_back(first_axis + i);
    const Dim width = floor_div(size, sizes[i]);
    if (width.is_constant() && width * sizes[i] == size) kernel.push_back(width.value());
  }
  const bool is_pool_layout = x.rank() == rank + 2 && first_axis > 0;
  if (is_pool_layout && std::ssize(kernel) == rank && std::ssize(whole_axes) < rank) {
    Window window = Window::of(kernel, first_axis == 1);
    window.strides = kernel;
    return pool(x, {takes_maximum ? Pool::Kind::max : Pool::Kind::mean, window});
  }
  x = reduce(takes_maximum ? Reduce::Kind::max : Reduce::Kind::mean, x, whole_axes);
  for (int i = 0; i < rank; ++i) {
    if (x.dim(first_axis + i) != sizes[i]) x = adaptive_pool_axis(x, takes_maximum, first_axis + i, sizes[i]);
  }
  return x;
}

Value deformable_conv(Value x, Value weights, Value bias, Value offsets, Value mask, const Window& window,
                      int64_t groups, int64_t offset_groups) {
  Builder& b = x.builder();
  expect(groups > 0 && offset_groups > 0 && weights.rank() == x.rank(),
         "the weights {} in {} and {} groups do not suit {}", weights.type(), groups, offset_groups, x.type());
  const Shape shape = window.output_shape(x, weights.dim(0));
  const Shape places = spatial_sizes(shape);
  const int rank = window.rank();
  const int64_t taps = product(window.kernel);
  const Dim& batch = x.dim(0);
  require_shape(offsets, prefixed({batch, Dim(offset_groups) * taps * rank}, places), "the offsets");
  require_shape(weights, prefixed({weights.dim(0), floor_div(x.dim(1), groups)}, to_shape(window.kernel)),
                "the weights");

  // Each offset group is an image of its own, which is read at points [images, places..., kernel...].
  const Dim images = batch * offset_groups;
  const Shape points = prefixed(prefixed({images}, places), to_shape(window.kernel));
  const auto by_point = [&](Value by_tap) {
    return reshape(transpose_matrices(reshape(by_tap, {images, taps, product(places)})), points);
  };
  const Value moves = reshape(promoted(offsets), {images * taps, rank, product(places)});
  Values coordinates;
  for (int i = 0; i < rank; ++i) {
    const Value move = by_point(narrow(moves, 1, i, 1));
    const Value tap = positions(move, 1 + rank + i) * b.size(window.dilations[i]) - b.size(window.before[i]);
    const Value usual = tap + positions(move, 1 + i) * b.size(window.strides[i]);
    coordinates.push_back(
        move + cast(broadcast_to(usual, prefixed({1}, Shape(points.begin() + 1, points.end()))), move.dtype()));
  }
  const Dim width = floor_div(x.dim(1), offset_groups);
  const Value pictures = move_axis(reshape(x, prefixed({images, width}, spatial_sizes(x.shape()))), 1, -1);
  Value read = sample_at(pictures, positions(coordinates[0], 0), coordinates, {Filter::Kind::linear}, std::nullopt);
  if (mask) read = read * unsqueeze(by_point(mask), {-1});

  const Value pixels = transpose(reshape(read, {batch, offset_groups, product(places), taps, width}), {0, 2, 3, 1, 4});
  const Value patches = move_axis(reshape(pixels, {batch * product(places), taps, groups, weights.dim(1)}), 2, 0);
  const Value filters =
      transpose(reshape(weights, {groups, floor_div(weights.dim(0), groups), weights.dim(1), taps}), {0, 3, 2, 1});
  const Value sums = move_axis(matmul(flatten(patches, 2, 4), flatten(filters, 1, 3)), 0, 1);
  const Value y = move_axis(reshape(sums, prefixed(prefixed({batch}, places), {weights.dim(0)})), -1, 1);
  return bias ? y + along(bias, y, 1) : y;
}

}  // namespace ferrule
