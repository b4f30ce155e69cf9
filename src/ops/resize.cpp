#include "ops/resize.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "ops/activation.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/resampling.h"

namespace ferrule {
namespace {

using Coordinates = Resize::Coordinates;

/// The resampling of one axis. Coordinates and weights have the type of `scale`.
struct AxisResampler {
  const Resize& op;
  int axis;
  Dim in;
  Dim out;
  Value scale;
  Value inverse_scale;

  Value number(const Dim& size) const { return size_like(scale, size); }
  Value unscaled(Value x) const { return op.divides_by_scale ? x / scale : x * inverse_scale; }
  Value output_pixels() const { return iota(scale.builder(), out, scale.dtype()); }

  Value coordinates() const {
    const Value i = output_pixels();
    const auto half_pixel = [&] { return unscaled(i + 0.5) - 0.5; };
    const Value gaps = number(max(out - 1, 1));
    switch (op.coordinates) {
      case Coordinates::asymmetric: return unscaled(i);
      case Coordinates::half_pixel: return half_pixel();
      case Coordinates::half_pixel_symmetric:
        return number(in) / 2 * (1 - number(out) / (scale * number(in))) + unscaled(i + 0.5) - 0.5;
      case Coordinates::pytorch_half_pixel: return half_pixel() * number(less(1, out));
      case Coordinates::half_pixel_for_nearest: return unscaled(i + 0.5);
      case Coordinates::align_corners:
        return op.divides_by_scale ? i * number(in - 1) / gaps : i * (number(in - 1) / gaps);
    }
    return {};
  }

  Value coordinates_between(Value start, Value end) const {
    const Value last = number(in - 1);
    const Value spread = start * last + output_pixels() * (end - start) * last / number(max(out - 1, 1));
    return where(is_equal(number(out), 1), 0.5 * (start + end) * last, spread);
  }

  /// Shapes what has the output's pixels as its first axis to broadcast against what was gathered from `x`.
  Value aligned_with(Value x, Value factors) const {
    Shape shape = factors.shape();
    shape.resize(shape.size() + x.rank() - axis - 1, 1);
    return reshape(factors, std::move(shape));
  }

  Value inside(Value positions) const { return fold_positions(positions, in, Border::edge); }

  /// The positions and the weights are [output pixels, taps].
  Value resample(Value x, Value positions, Value weights, bool normalizes) const {
    if (op.exclude_outside) weights = where(is_inside(positions, in), weights, 0);
    if (normalizes) weights = normalized(weights, sum(weights, {1}));
    return x.builder().add(Resample{axis}, {x, inside(positions), weights});
  }

  Value interpolate(Value x, Value at) const {
    Values positions;
    Values weights;
    for (const auto& [position, weight] : op.filter.taps(at)) {
      if (!weight) return gather(x, inside(position), axis);
      positions.push_back(position);
      weights.push_back(weight);
    }
    return resample(x, stack(positions, 1), stack(weights, 1), op.exclude_outside);
  }

  /// The filter is stretched by the inverse scale, so the number of taps depends on the sizes.
  Value antialias(Value x, Value at) const {
    const int radius = op.filter.radius();
    const Dim reach = max(ceil_div(2 * radius * in, max(2 * out - 1, 1)), radius);  // `out` may have been rounded up.
    const Value centre = unsqueeze(at, {1});
    const Value places = floor(centre) + (iota(x.builder(), 2 * reach, at.dtype()) - number(reach - 1));
    return resample(x, cast(places, DType::i64), op.filter.weight((places - centre) * minimum(scale, 1)), true);
  }

  static Value normalized(Value weights, Value total) { return weights / where(is_equal(total, 0), 1, total); }
};

double given_scale(const Resize& op, int axis) { return op.scales.empty() ? 0 : op.scales[axis]; }

/// How often each pixel of an axis is simply repeated, or 0 if more than that happens to it.
int64_t repeats(const Resize& op, Value x, int axis) {
  using enum Filter::Rounding;
  if (x.dim(axis) == 0) return op.shape[axis] == 0 ? 1 : 0;
  const Dim quotient = floor_div(op.shape[axis], x.dim(axis));
  if (!quotient.is_constant() || quotient * x.dim(axis) != op.shape[axis]) return 0;
  const int64_t factor = quotient.value();
  if (given_scale(op, axis) != 0 && given_scale(op, axis) != static_cast<double>(factor)) return 0;
  if (factor == 1) return 1;
  if (op.filter.kind != Filter::Kind::nearest || op.coordinates == Coordinates::align_corners) return 0;
  const Filter::Rounding rounding = op.filter.rounding;
  if (op.coordinates == Coordinates::asymmetric)
    return rounding == floor || (rounding == half_down && factor == 2) ? factor : 0;
  if (op.coordinates == Coordinates::half_pixel_for_nearest) return rounding == floor ? factor : 0;
  return rounding == floor || rounding == ceil ? 0 : factor;
}

Value repeat_pixels(Value x, const Sizes& factors) {
  Shape spaced;
  Shape repeated;
  Shape merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    spaced.push_back(x.dim(axis));
    repeated.push_back(x.dim(axis));
    merged.push_back(x.dim(axis) * factors[axis]);
    if (factors[axis] == 1) continue;
    spaced.emplace_back(1);
    repeated.emplace_back(factors[axis]);
  }
  return reshape(broadcast_to(reshape(x, spaced), repeated), merged);
}

/// Moves coordinates that rounding errors have put just beside a half back onto it, as ONNX Runtime does.
Value restore_ties(Value at, Filter::Rounding rounding) {
  if (rounding == Filter::Rounding::floor || rounding == Filter::Rounding::ceil) return at;
  const Value half = floor(at) + 0.5;
  return where(is_less_equal(abs(at - half), 1e-6), half, at);
}

Value resample_axis(Value x, const Resize& op, int axis, const ResizeAxis& given, double outside) {
  Builder& b = x.builder();
  const DType real = x.dtype() == DType::f64 && op.filter.kind != Filter::Kind::nearest ? DType::f64 : DType::f32;
  const Value in = cast(b.size(x.dim(axis)), real);
  const Value out = cast(b.size(op.shape[axis]), real);
  const Value scale = given.scale                  ? cast(given.scale, real)
                      : given_scale(op, axis) != 0 ? b.scalar(real, given_scale(op, axis))
                                                   : Value();
  const AxisResampler resampler{
      op, axis, x.dim(axis), op.shape[axis], scale ? scale : out / in, scale ? 1 / scale : in / out};
  Value at = given.start ? resampler.coordinates_between(cast(given.start, real), cast(given.end, real))
                         : resampler.coordinates();
  if (op.divides_by_scale && op.filter.kind == Filter::Kind::nearest) at = restore_ties(at, op.filter.rounding);
  if (given.ceils_when_shrinking) at = where(is_less(resampler.scale, 1), unary(Unary::Kind::ceil, at), at);
  const bool widens = op.antialias && op.filter.kind != Filter::Kind::nearest;
  const Value y = widens ? resampler.antialias(x, at) : resampler.interpolate(x, at);
  if (!given.start) return y;
  return where(resampler.aligned_with(x, is_less(at, 0) | is_less(in - 1, at)), outside, y);
}

/// The simplest fraction that has this float as its nearest, if it floors as the float does for sizes up to 2^16.
std::optional<std::pair<int64_t, int64_t>> equivalent_fraction(float scale) {
  constexpr int64_t kMostChecked = 1 << 16;
  constexpr int64_t kLargestDenominator = 1 << 10;
  if (scale > kMostChecked) return std::nullopt;
  for (int64_t denominator = 1; denominator <= kLargestDenominator; ++denominator) {
    const int64_t numerator = std::llround(static_cast<double>(scale) * static_cast<double>(denominator));
    if (static_cast<float>(numerator) / static_cast<float>(denominator) != scale) continue;
    const bool is_exact = std::has_single_bit(static_cast<uint64_t>(denominator));
    for (int64_t size = 1; !is_exact && size <= kMostChecked && size * numerator < denominator << 24; ++size) {
      if (static_cast<int64_t>(static_cast<float>(size) * scale) != size * numerator / denominator) return std::nullopt;
    }
    return std::pair(numerator, denominator);
  }
  return std::nullopt;
}

}  // namespace

Type Resample::infer(Builder& b, const Values& in) const {
  expect_same_dtype(in[0], in[2]);
  expect(in[1].dtype() == DType::i64 && in[1].rank() == 2, "expected a matrix of positions, got {}", in[1].type());
  require_shape(in[2], in[1].shape(), "the weights");
  Type type = Gather{axis}.infer(b, {in[0], in[1]});
  type.shape.erase(type.shape.begin() + axis + 1);
  return type;
}

Value Resample::lower(Builder& /*b*/, const Values& in) const {
  constexpr int kFewTaps = 4;
  const auto term = [&](Value positions, Value weights) {
    Shape shape = weights.shape();
    shape.resize(shape.size() + in[0].rank() - axis - 1, 1);
    return gather(in[0], positions, axis) * reshape(weights, std::move(shape));
  };
  const Dim& taps = in[1].dim(1);
  if (!taps.is_constant() || taps == 0 || taps.value() > kFewTaps)
    return reduce(Reduce::Kind::sum, term(in[1], in[2]), {axis + 1}, false);
  Value total;  // One tap at a time takes less memory.
  for (int64_t tap = 0; tap < taps.value(); ++tap) {
    const auto column = [&](Value table) { return squeeze(narrow(table, 1, tap, 1), {1}); };
    const Value part = term(column(in[1]), column(in[2]));
    total = total ? total + part : part;
  }
  return total;
}

Type Resize::infer(Builder& b, const Values& in) const {
  const Value x = in[0];
  expect(std::ssize(shape) == x.rank() && (scales.empty() || scales.size() == shape.size()), "cannot resize {} to {}",
         x.type(), shape);
  expect(filter.kind == Filter::Kind::nearest || is_numeric(x.dtype()), "cannot interpolate {}", x.type());
  for (int axis = 0; axis < x.rank(); ++axis) {
    b.require_at_least(shape[axis], 0, "a size is negative");
    if (repeats(*this, x, axis) == 0) b.require_at_least(x.dim(axis), min(shape[axis], 1), "an empty axis cannot grow");
  }
  return x.type().with(shape);
}

Value Resize::lower(Builder&, const Values& in) const {
  return resize(in[0], *this, std::vector<ResizeAxis>(shape.size()));
}

std::string Resize::attributes() const {
  constexpr std::array kNames = {"nearest", "linear", "cubic"};
  return kNames[static_cast<size_t>(filter.kind)];
}

Value resize(Value x, const Resize& op, const std::vector<ResizeAxis>& axes, double outside) {
  const DType dtype = op.infer(x.builder(), {x}).dtype;
  const bool rounds = op.filter.kind != Filter::Kind::nearest && !is_float(dtype);
  if (op.filter.kind != Filter::Kind::nearest) x = as_float(x, bits_of(dtype) > 16 ? DType::f64 : DType::f32);
  Sizes factors(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis)
    factors[axis] = axes[axis].scale || axes[axis].start ? 0 : repeats(op, x, axis);
  // Inner axes are the slow ones to gather along, so they are done while the tensor is small: last if it shrinks.
  Axes order = axis_range(0, x.rank());
  if ((product(x.shape()) - product(op.shape)).lowest() < 0) std::ranges::reverse(order);
  for (const int axis : order) {
    if (factors[axis] != 0) continue;
    x = resample_axis(x, op, axis, axes[axis], outside);
    factors[axis] = 1;
  }
  x = repeat_pixels(x, factors);
  return cast(rounds ? clamp(round(x), lowest_of(dtype), highest_of(dtype)) : x, dtype);
}

Dim scaled_size(const Dim& size, Value scale) {
  Builder& b = scale.builder();
  scale = cast(reshape(scale, {}), DType::f32);
  if (const std::optional<double> number = scalar_of(scale)) {
    expect(*number > 0 && std::isfinite(*number), "the scale {} is not a positive number", *number);
    if (*number == 1) return size;
    if (const auto fraction = size.is_constant() ? std::nullopt : equivalent_fraction(static_cast<float>(*number))) {
      return floor_div(size * fraction->first, fraction->second);
    }
  }
  return b.read_sizes(cast(size_like(scale, size) * scale, DType::i64))[0];
}

}  // namespace ferrule
