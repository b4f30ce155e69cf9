// The elements that are rounded to another scale, on the kernels of kernels/rescale.c.
#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/c/affine.h"
#include "backends/c/nest.h"
#include "backends/c/soft.h"
#include "core/elements.h"
#include "core/text.h"
#include "ops/quantized.h"

namespace ferrule::c {
namespace {

double bits_of_float(double number) { return std::bit_cast<uint32_t>(static_cast<float>(number)); }

/// A rescaled number within the limits of a step, and with its zero point.
std::string limited(const Requantize& op, const std::string& scaled, bool is_int32) {
  const int64_t low = op.low - op.zero_point;
  const int64_t high = op.high - op.zero_point;
  if (is_int32 && low <= INT32_MIN && high >= INT32_MAX && op.zero_point == 0) return scaled;
  return fmt::format("({})(fr_clamp{}({}, {}, {}){})", type_name(op.to),
                     is_int32 && low >= INT32_MIN && high <= INT32_MAX ? "" : "64", scaled, low, high,
                     plus(op.zero_point));
}

}  // namespace

std::string Nest::requantized(Value value, const Index& index) {
  const Requantize& op = *value.as<Requantize>();
  const std::string x = element(value.operand(0), index);
  const bool is_long = value.operand(0).dtype() == DType::i64;
  // The number for the element's channel, or its address.
  const auto by_channel = [&](std::string_view role, DType dtype, const auto& of_factor, bool as_pointer = false) {
    std::vector<double> numbers;
    for (const double factor : op.factors) numbers.push_back(of_factor(factor));
    const bool is_shared = std::ranges::count(numbers, numbers[0]) == std::ssize(numbers);
    if (is_shared && !as_pointer) return literal(dtype, numbers[0]);
    numbers.resize(is_shared ? 1 : numbers.size());
    const Sizes shape = {std::ssize(numbers)};
    const Coordinate channel = is_shared ? Coordinate{"0"} : index[normalize_axis(op.axis, value.rank())];
    return (as_pointer ? "&" : "") +
           at(function_.constant(role, make_tensor(dtype, shape, numbers)), {shape[0]}, {channel});
  };
  const double largest = std::ranges::max(op.factors);

  if (op.rounding == Rounding::float_product) {
    if (is_long || bits_of(op.to) > 16 || largest > 0.49) {
      const std::string factor = by_channel("factors", DType::u32, bits_of_float);
      return code_.define(op.to, limited(op, call("fr_scale_even", {x, factor}), false));
    }
    const auto in_fixed_point = [](double factor) { return std::round(static_cast<float>(factor) * 0x1p32); };
    const std::string multiplier = by_channel("multipliers", DType::i32, in_fixed_point);
    const std::string factor = by_channel("factors", DType::u32, bits_of_float, true);
    const std::string error = std::to_string(rounding_error(2, std::ldexp(1, bits_of(op.to))));
    return code_.define(op.to, limited(op, call("fr_scale_even_down", {x, multiplier, factor, error}), true));
  }

  const int exponent = FixedPoint::of(largest).exponent;
  expect(exponent < (is_long ? 15 : 31), "the scales give the factor {}, too large for generated C", largest);
  const bool is_int32 = !is_long && exponent <= 0;
  const std::string multiplier =
      by_channel("multipliers", DType::i32, [](double factor) { return FixedPoint::of(factor).multiplier; });
  const std::string shift =
      by_channel("shifts", DType::i8, [](double factor) { return -FixedPoint::of(factor).exponent; });
  const std::string_view kernel = is_long ? "fr_scale_long" : is_int32 ? "fr_scale_down" : "fr_scale";
  return code_.define(op.to, limited(op, call(kernel, {x, multiplier, shift}), is_int32));
}

std::string Nest::quantized(Value value, const Index& index) {
  const Values& in = value.node->inputs;
  const DType dtype = value.dtype();
  const double zero_point = in.size() > 2 ? *scalar_of(in[2]) : 0;
  const auto exactly = [&] {
    return fmt::format("fr_quantize({}, {}, {}, {}, {}, {})", element(in[0], index),
                       literal(DType::u32, *scalar_of(in[1])),
                       plain(value.node->op).as<Quantize>()->ties_away ? "kTiesAway" : "kTiesToEven", zero_point,
                       lowest_of(dtype), highest_of(dtype));
  };
  const std::optional<Affine> affine = Affine::of(value, function_.fusion);
  if (!affine) return code_.define(dtype, converted({DType::i32}, {dtype}, exactly()));

  const auto entry = [&](std::string_view role, const Tensor& table) {
    return table.size() == 1 ? literal(table) : at(function_.constant(role, table), to_shape(table.shape()), index);
  };
  const Names operands = {element(affine->integers, index), entry("multipliers", affine->multipliers),
                          entry("offsets", affine->offsets)};
  const std::string steps = code_.define(DType::i32, "0", false);
  code_.line("if (fr_estimate(&{}, {}, {})) {{", steps, join(operands), affine->error);
  code_.line("{0} = fr_clamp({0}, {1}, {2}){3};\n}} else {{", steps, affine->low, affine->high,
             plus(std::llround(zero_point)));
  code_.line("{} = {};\n}}", steps, exactly());
  return code_.define(dtype, converted({DType::i32}, {dtype}, steps));
}

std::string Nest::quantized_sum(Value value, const Index& index) {
  const QuantizedBinary& op = *value.as<QuantizedBinary>();
  const std::vector<double> scales = {op.first.scales[0], op.second.scales[0], op.result.quantization.scales[0]};
  std::vector<double> bits(scales.size());
  std::ranges::transform(scales, bits.begin(), bits_of_float);
  const auto multiplier = [&](int side) { return literal(DType::i32, std::round(scales[side] / scales[2] * 0x1p24)); };
  // Each multiplier is off by up to a half, and meets a byte that is shifted by 8 bits.
  const int64_t error = 0x10000 + rounding_error(3, 255 * (scales[0] + scales[1]) / scales[2]);
  const std::string x = element(value.operand(0), index) + plus(-op.first.zero_points[0]);
  const std::string y = element(value.operand(1), index) + plus(-op.second.zero_points[0]);
  const std::string table = code_.read(function_.constant("scales", make_tensor(DType::u32, {3}, bits)));
  const std::string sum = call("fr_sum_even", {x, y, multiplier(0), multiplier(1), table, std::to_string(error)});
  return code_.define(value.dtype(), limited(op.result.from_sums({1}), sum, true));
}

}  // namespace ferrule::c
