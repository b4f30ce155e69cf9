#include "ops/quantize.h"

#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/activation.h"
#include "ops/normalize.h"
#include "ops/rearrange.h"

namespace ferrule {
namespace {

void check_parameters(Builder& b, const Values& in, const Granularity& granularity, DType quantized) {
  const auto [x, scale] = std::pair(in[0], in[1]);
  expect_float(scale);
  expect(is_float(quantized) || is_integer(quantized), "{} cannot hold quantised numbers", quantized);
  expect(in.size() < 3 || in[2].dtype() == quantized, "the zero point must be {}, got {}", quantized, in.back().type());
  Shape wanted;
  if (scale.rank() > 0) wanted = {x.dim(granularity.axis)};
  if (scale.rank() > 0 && granularity.block > 0) {
    wanted = x.shape();
    wanted[granularity.axis] = ceil_div(wanted[granularity.axis], granularity.block);
  }
  for (const Value parameter : std::span(in).subspan(1)) {
    if (parameter.shape() == wanted) continue;
    const std::string complaint = fmt::format("the scales and zero points of {} must have the shape {}, got {}",
                                              x.type(), wanted, parameter.shape());
    expect(parameter.shape().size() == wanted.size(), "{}", complaint);
    for (int i = 0; i < parameter.rank(); ++i) b.require_equal(parameter.dim(i), wanted[i], complaint);
  }
}

/// A scale or a zero point, cast and made to broadcast to `x`.
Value spread(Value parameter, Value x, const Granularity& granularity) {
  const auto [axis, block] = granularity;
  parameter = cast(parameter, x.dtype());
  if (parameter.rank() == 0) return parameter;
  if (block <= 0) return along(parameter, x, axis);
  if (parameter.dim(axis) == 1) return parameter;
  return narrow(repeat_each(parameter, axis, min(block, x.dim(axis))), axis, 0, x.dim(axis));
}

bool is_zero(Value zero_point) { return scalar_of(zero_point) == 0; }

Values operands(Value x, Value scale, Value zero_point, Granularity& granularity) {
  expect(granularity.block >= 0, "the block size {} is negative", granularity.block);
  const bool is_lone = product(scale.shape()) == 1;
  granularity = is_lone ? Granularity() : Granularity{normalize_axis(granularity.axis, x.rank()), granularity.block};
  Values in = {x, is_lone ? reshape(scale, {}) : scale};
  if (zero_point && product(zero_point.shape()) == 1) zero_point = broadcast_to(reshape(zero_point, {}), in[1].shape());
  if (zero_point) in.push_back(zero_point);
  return in;
}

/// One number as a scalar, and several as a vector.
template <class T>
Value list(Builder& b, DType dtype, const std::vector<T>& numbers) {
  const Sizes shape = numbers.size() == 1 ? Sizes() : Sizes{std::ssize(numbers)};
  return b.constant(make_tensor(dtype, shape, std::vector<double>(numbers.begin(), numbers.end())));
}

Value scales_of(Builder& b, const Quantization& quantization) {
  const Value scales = list(b, DType::f32, quantization.scales);
  return quantization.zero_points.size() > 1 ? broadcast_to(scales, {std::ssize(quantization.zero_points)}) : scales;
}

using Int128 = __int128;

Int128 multiply_rounding_twice(int64_t x, FixedPoint factor) {
  const Int128 high = ((Int128{x} * factor.multiplier << std::max(factor.exponent, 0)) + (1 << 30)) >> 31;
  if (factor.exponent >= 0) return high;
  return (high + (Int128{1} << (-factor.exponent - 1)) - (high < 0 ? 1 : 0)) >> -factor.exponent;
}

Int128 multiply_rounding_once(int64_t x, FixedPoint factor) {
  const Int128 scaled = Int128{x} * std::min<int64_t>((int64_t{factor.multiplier} + (1 << 15)) >> 16, INT16_MAX);
  const int shift = 15 - factor.exponent;
  return shift > 0 ? (scaled + (Int128{1} << (shift - 1))) >> shift : scaled << -shift;
}

}  // namespace

Type Quantize::infer(Builder& b, const Values& in) const {
  expect_float(in[0]);
  check_parameters(b, in, granularity, to);
  return in[0].type().with(to);
}

Value Quantize::lower(Builder&, const Values& in) const {
  const double low = lowest_of(to);
  const double high = highest_of(to);
  Value x = promoted(in[0] / spread(in[1], in[0], granularity));
  if (is_integer(to) && bits_of(to) > 16) x = cast(x, DType::f64);  // The bounds must be exact.
  if (is_integer(to) && ties_away) {
    x = clamp(x, low - high, high - low);  // An infinity has no fraction.
    const Value whole = unary(Unary::Kind::trunc, x);
    x = whole + unary(Unary::Kind::trunc, (x - whole) * 2);
  } else if (is_integer(to)) {
    x = round(x);
  }
  if (in.size() > 2 && !is_zero(in[2])) x = x + spread(in[2], x, granularity);
  return cast(is_integer(to) || saturate ? clamp(x, low, high) : x, to);
}

Type Dequantize::infer(Builder& b, const Values& in) const {
  expect(is_float(to), "cannot dequantise to {}", to);
  check_parameters(b, in, granularity, in[0].dtype());
  return in[0].type().with(to);
}

Value Dequantize::lower(Builder&, const Values& in) const {
  Value x = cast(in[0], to == DType::f64 ? to : DType::f32);
  if (in.size() > 2 && !is_zero(in[2])) x = x - spread(in[2], x, granularity);
  return cast(x * spread(in[1], x, granularity), to);
}

Value quantize(Value x, Value scale, Value zero_point, Quantize op) {
  Values in = operands(x, scale, zero_point, op.granularity);
  return x.builder().add(op, std::move(in));
}

Value dequantize(Value x, Value scale, Value zero_point, Dequantize op) {
  Values in = operands(x, scale, zero_point, op.granularity);
  return x.builder().add(op, std::move(in));
}

void Quantization::validate(Builder& b, const Type& type) const {
  expect(is_integer(type.dtype), "expected quantised integers, got {}", type);
  for (const float scale : scales) expect(std::isfinite(scale) && scale >= 0, "the scale {} is not valid", scale);
  for (const int64_t zero_point : zero_points) {
    const auto point = static_cast<double>(zero_point);
    expect(point >= lowest_of(type.dtype) && point <= highest_of(type.dtype), "the zero point {} does not fit {}",
           zero_point, type.dtype);
  }
  for (const int64_t count : {std::ssize(scales), std::ssize(zero_points)}) {
    if (count == 1) continue;
    expect(count > 1 && axis >= 0 && axis < type.rank(), "{} is quantised along an axis {}", type, axis);
    b.require_equal(count, type.shape[axis], "the number of scales or zero points does not match the channels");
  }
}

Value quantize(Value x, DType to, const Quantization& quantization, bool ties_away) {
  Builder& b = x.builder();
  quantization.validate(b, x.type().with(to));
  return quantize(x, scales_of(b, quantization), list(b, to, quantization.zero_points),
                  {to, {quantization.axis}, ties_away});
}

Value dequantize(Value x, const Quantization& quantization) {
  Builder& b = x.builder();
  quantization.validate(b, x.type());
  return dequantize(x, scales_of(b, quantization), list(b, x.dtype(), quantization.zero_points),
                    {DType::f32, {quantization.axis}});
}

Value fake_quantize(Value x, Value low, Value high, int64_t bits, bool narrow_range) {
  expect(bits >= 1 && bits <= 32, "cannot quantise to {} bits", bits);
  const double first = narrow_range ? 1 : 0;
  const double last = std::exp2(bits) - 1;
  const Value step = (high - low) / (last - first);
  const Value zero = floor(clamp(first - low / step, first, last) + 0.5);
  const Value start = (first - zero) * step;
  const Value end = (last - zero) * step;
  const Value steps = floor((maximum(minimum(x, end), start) - start) * ((last - first) / (high - low)) + 0.5);
  return where(is_equal(low, high), 0, (steps + (first - zero)) * step);
}

Value centered(Value x, const Quantization& quantization, DType to) {
  x = cast(x, to);
  if (std::ranges::all_of(quantization.zero_points, std::logical_not())) return x;
  return x - spread(list(x.builder(), to, quantization.zero_points), x, {quantization.axis});
}

FixedPoint FixedPoint::of(double factor) {
  int exponent = 0;
  int64_t multiplier = std::llround(std::frexp(factor, &exponent) * 0x1p31);
  if (multiplier > INT32_MAX) {
    multiplier /= 2;
    ++exponent;
  }
  return exponent < -31 ? FixedPoint{0, 0} : FixedPoint{static_cast<int32_t>(multiplier), exponent};
}

Type Requantize::infer(Builder& b, const Values& in) const {
  const Value x = in[0];
  expect((x.dtype() == DType::i32 || x.dtype() == DType::i64) && is_integer(to), "cannot requantise {} to {}", x.type(),
         to);
  expect(low <= high && static_cast<double>(low) >= lowest_of(to) && static_cast<double>(high) <= highest_of(to),
         "the range from {} to {} does not suit {}", low, high, to);
  for (const double factor : factors) {
    expect(factor >= 0 && factor < 0x1p31, "the scales give the factor {}, which is out of range", factor);
  }
  if (factors.size() != 1) b.require_equal(std::ssize(factors), x.dim(axis), "the scales do not match the channels");
  return x.type().with(to);
}

void Requantize::eval(Eval& e) const {
  const Tensor& out = e.output();
  const bool is_long = e.input(0).dtype() == DType::i64;
  const int64_t run =
      factors.size() == 1 ? out.size() : product(std::span(out.shape()).subspan(normalize_axis(axis, out.rank()) + 1));
  std::vector<FixedPoint> fixed(factors.size());
  std::ranges::transform(factors, fixed.begin(), FixedPoint::of);
  const auto multiply = [&](int64_t sum, size_t channel) -> Int128 {
    if (rounding == Rounding::float_product) {
      const float scaled = static_cast<float>(sum) * static_cast<float>(factors[channel]);
      return std::llrint(std::clamp(scaled, -0x1p62F, 0x1p62F));
    }
    return is_long ? multiply_rounding_once(sum, fixed[channel]) : multiply_rounding_twice(sum, fixed[channel]);
  };
  Sizes sums = widen<int64_t>(e.input(0));
  size_t channel = 0;
  for (int64_t start = 0; start < out.size(); start += run) {
    for (int64_t& sum : std::span(sums).subspan(start, run)) {
      sum = static_cast<int64_t>(std::clamp<Int128>(multiply(sum, channel) + zero_point, low, high));
    }
    channel = channel + 1 == factors.size() ? 0 : channel + 1;
  }
  narrow(sums, out);
}

}  // namespace ferrule
