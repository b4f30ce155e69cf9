#include "ops/sample.h"

#include "ops/activation.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/resampling.h"

namespace ferrule {
namespace {

Value nearest_pixel(Value x, Filter::Rounding rounding) {
  using enum Filter::Rounding;
  if (rounding == half_even) return round(x);
  if (rounding == ceil) return unary(Unary::Kind::ceil, x);
  const Value below = ferrule::floor(x);
  if (rounding == floor) return below;
  return where(rounding == half_up ? is_less(x - below, 0.5) : is_less_equal(x - below, 0.5), below, below + 1);
}

/// The product of two weights, either of which may be absent.
Value times(Value a, Value b) { return a && b ? a * b : a ? a : b; }

}  // namespace

Value Filter::weight(Value distance) const {
  const Value d = minimum(abs(distance), radius());
  if (kind != Kind::cubic) return 1 - d;
  const Value near = ((cubic_a + 2) * d - (cubic_a + 3)) * d * d + 1;
  return where(is_less(d, 1), near, cubic_a * (d - 1) * (d - 2) * (d - 2));
}

std::vector<Filter::Tap> Filter::taps(Value coordinates) const {
  coordinates = clamp(coordinates, -Dim::kLimit, Dim::kLimit);
  if (kind == Kind::nearest) return {{cast(nearest_pixel(coordinates, rounding), DType::i64), {}}};
  const Value below = floor(coordinates);
  const Value position = cast(below, DType::i64);
  const Value fraction = coordinates - below;
  if (kind == Kind::linear) return {{position, 1 - fraction}, {position + 1, fraction}};
  std::vector<Tap> taps;
  for (int i = -1; i <= 2; ++i) taps.push_back({position + i, weight(fraction - i)});
  return taps;
}

Value is_inside(Value positions, const Dim& size) {
  return is_less_equal(0, positions) & is_less(positions, size_like(positions, size));
}

Value sample_at(Value x, Value images, const Values& coordinates, const Filter& filter, std::optional<Border> border) {
  expect(x.rank() == std::ssize(coordinates) + 2 && x.rank() <= 6, "cannot sample {} along {} axes", x.type(),
         coordinates.size());
  Builder& b = x.builder();
  Shape points = images.shape();
  for (const Value along_axis : coordinates) points = broadcast_shapes(b, points, along_axis.shape());
  Values inputs = {as_float(x), broadcast_to(images, points)};
  for (const Value along_axis : coordinates)
    inputs.push_back(broadcast_to(cast(along_axis, inputs[0].dtype()), points));
  return cast(b.add(Sample{{}, filter, border}, std::move(inputs)), x.dtype());
}

Value Sample::lower(Builder& /*b*/, const Values& in) const {
  const Value x = in[0];
  const Value pixels = flatten(x, 0, x.rank() - 1);
  std::vector<Filter::Tap> corners = {{in[1], {}}};
  for (int axis = 1; axis < x.rank() - 1; ++axis) {
    const Dim& size = x.dim(axis);
    std::vector<Filter::Tap> extended;
    for (auto [position, weight] : filter.taps(in[axis + 1])) {
      if (!border) weight = times(weight, cast(is_inside(position, size), pixels.dtype()));
      position = fold_positions(position, size, border.value_or(Border::edge));
      for (const Filter::Tap& corner : corners) {
        extended.push_back({corner.position * size_like(position, size) + position, times(corner.weight, weight)});
      }
    }
    corners = std::move(extended);
  }
  Value total;
  for (const auto& [position, weight] : corners) {
    const Value term = times(gather(pixels, position, 0), weight ? unsqueeze(weight, {-1}) : weight);
    total = total ? total + term : term;
  }
  return total;
}

Value grid_sample(Value x, Value grid, const Filter& filter, std::optional<Border> border, bool align_corners) {
  return x.builder().add(GridSample{{}, filter, border, align_corners}, {x, grid});
}

Value GridSample::lower(Builder& b, const Values& in) const {
  const Value x = in[0];
  const Value grid = in[1];
  const int axes = x.rank() - 2;
  expect(axes > 0 && grid.rank() == x.rank(), "the grid {} does not suit {}", grid.type(), x.type());
  expect_float(grid);
  b.require_equal(grid.dim(0), x.dim(0), "the grid's batch differs from the input's");
  Values coordinates;
  for (const Value part : split(promoted(grid), -1, Shape(axes, 1))) {
    const Dim& size = x.dim(-1 - std::ssize(coordinates));
    const Value unit = squeeze(part, {-1}) + 1;
    coordinates.insert(coordinates.begin(),
                       align_corners ? unit / 2 * size_like(unit, size - 1) : (unit * size_like(unit, size) - 1) / 2);
  }
  return move_axis(sample_at(move_axis(x, 1, -1), positions(coordinates[0], 0), coordinates, filter, border), -1, 1);
}

Value affine_grid(Value theta, const Shape& sizes, bool align_corners) {
  Builder& b = theta.builder();
  expect_float(theta);
  expect(theta.rank() == 3 && !sizes.empty(), "expected a batch of matrices, got {}", theta.type());
  b.require_equal(theta.dim(2), std::ssize(sizes) + 1, "the matrices do not suit the grid's rank");
  b.require_equal(theta.dim(1), std::ssize(sizes), "the matrices do not suit the grid's rank");
  const Value matrices = transpose_matrices(promoted(theta));
  const int axes = static_cast<int>(sizes.size());
  const auto units = [&](Value index, const Dim& size) {
    const Value twice = cast(index, matrices.dtype()) * 2;
    return (align_corners ? twice / size_like(twice, max(size - 1, 1)) : (twice + 1) / size_like(twice, size)) - 1;
  };
  // The last axis is multiplied out first, so that each row of the product is a whole line of the grid.
  const Value across = unsqueeze(units(iota(b, sizes.back()), sizes.back()), {1});
  const Value line = across * narrow(matrices, 1, 0, 1) + narrow(matrices, 1, axes, 1);
  const Value slopes =
      broadcast_to(unsqueeze(narrow(matrices, 1, 1, axes - 1), {2}), {theta.dim(0), axes - 1, sizes.back(), axes});
  const Shape lines(sizes.begin(), sizes.end() - 1);
  Values columns = {full(b, matrices.dtype(), lines, 1)};
  for (int axis = 0; axis < axes - 1; ++axis)
    columns.insert(columns.begin(), broadcast_to(units(positions(columns.back(), axis), sizes[axis]), lines));
  const Value points = reshape(stack(columns, -1), {product(lines), axes});
  Shape shape = sizes;
  shape.insert(shape.begin(), theta.dim(0));
  shape.emplace_back(axes);
  return cast(reshape(matmul(points, flatten(concat({slopes, unsqueeze(line, {1})}, 1), 2, 4)), shape), theta.dtype());
}

Value crop_and_resize(Value x, Value boxes, Value images, const Dim& height, const Dim& width, const Filter& filter,
                      double outside) {
  Builder& b = x.builder();
  expect(x.rank() == 4 && boxes.rank() == 2, "cannot cut the boxes {} out of {}", boxes.type(), x.type());
  const Values edges = split(unsqueeze(as_float(boxes), {2}), 1, {1, 1, 1, 1});
  Values coordinates;
  Value inside = b.scalar(DType::boolean, 1);
  for (const int i : {0, 1}) {
    const auto [start, end] = std::pair(edges[i], edges[i + 2]);
    const Dim& count = i == 0 ? height : width;
    const Value last = size_like(start, x.dim(i + 1) - 1);
    const Value index = unsqueeze(iota(b, count, start.dtype()), {1 - i});
    const Value spread = start * last + index * ((end - start) * last / size_like(start, max(count - 1, 1)));
    coordinates.push_back(where(is_equal(b.size(count), 1), 0.5 * (start + end) * last, spread));
    inside = inside & is_less_equal(0, coordinates[i]) & is_less_equal(coordinates[i], last);
  }
  const Value image = reshape(gather(iota(b, x.dim(0)), images, 0), {boxes.dim(0), 1, 1});
  return where(unsqueeze(inside, {-1}), sample_at(as_float(x), image, coordinates, filter, Border::edge), outside);
}

}  // namespace ferrule
