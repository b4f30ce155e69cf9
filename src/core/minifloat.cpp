#include "core/minifloat.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/dtype.h"

namespace ferrule {
namespace {

double power_of_two(int exponent) { return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52); }

}  // namespace

Minifloat Minifloat::of(DType type) {
  using enum Specials;
  switch (type) {
    case DType::f16: return {5, 10, 15, ieee};
    case DType::bf16: return {8, 7, 127, ieee};
    case DType::f8e4m3fn: return {4, 3, 7, top_is_nan};
    case DType::f8e4m3fnuz: return {4, 3, 8, minus_is_nan};
    case DType::f8e5m2: return {5, 2, 15, ieee};
    case DType::f8e5m2fnuz: return {5, 2, 16, minus_is_nan};
    case DType::f8e8m0: return {8, 0, 127, powers_of_two};
    case DType::f6e2m3: return {2, 3, 1, none};
    case DType::f6e3m2: return {3, 2, 3, none};
    case DType::f4e2m1: return {2, 1, 1, none};
    default: fail("{} is not a narrow floating-point type", type);
  }
}

uint32_t Minifloat::highest_code() const {
  if (specials == Specials::ieee) return sign_bit() - (1U << fraction_bits) - 1;
  return sign_bit() - (specials == Specials::top_is_nan || specials == Specials::powers_of_two ? 2 : 1);
}

double Minifloat::decode(uint32_t code) const {
  const uint32_t magnitude = code & (sign_bit() - 1);
  const double sign = (code & sign_bit()) != 0 ? -1 : 1;
  if (specials == Specials::ieee && magnitude == highest_code() + 1) return sign * HUGE_VAL;
  if (magnitude > highest_code() || (specials == Specials::minus_is_nan && code == sign_bit())) {
    return std::copysign(std::numeric_limits<double>::quiet_NaN(), sign);
  }
  const int exponent = static_cast<int>(magnitude >> fraction_bits);
  if (specials == Specials::powers_of_two) return power_of_two(exponent - bias);
  const uint32_t significand = (magnitude & ((1U << fraction_bits) - 1)) + (exponent > 0 ? 1U << fraction_bits : 0);
  return sign * significand * power_of_two(std::max(exponent, 1) - bias - fraction_bits);
}

uint16_t Minifloat::encode(double value) const {
  const bool is_signed = specials != Specials::powers_of_two;
  const uint32_t sign = is_signed && std::signbit(value) ? sign_bit() : 0;
  const bool lacks_nan_code = specials == Specials::minus_is_nan || specials == Specials::none;
  const uint32_t nan = lacks_nan_code ? sign_bit() : sign | (sign_bit() - 1);
  if (std::isnan(value)) return nan;

  const double magnitude = std::min(std::abs(value), 4 * highest());
  const int exponent = std::max(std::ilogb(magnitude), (is_signed ? 1 : 0) - bias);
  // A significand that rounds up to 2 carries into the exponent by itself.
  const int significand = static_cast<int>(std::nearbyint(magnitude * power_of_two(fraction_bits - exponent)));
  const uint32_t code = std::max((exponent + bias - 1) * (1 << fraction_bits) + significand, 0);
  if (code <= highest_code()) return code == 0 && specials == Specials::minus_is_nan ? 0 : sign | code;
  if (specials == Specials::ieee) return sign | (highest_code() + 1);
  return specials == Specials::none ? sign | highest_code() : nan;
}

}  // namespace ferrule
