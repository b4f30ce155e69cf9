#pragma once

#include <concepts>
#include <cstdint>

namespace ferrule {

/// It wraps, and a negative exponent rounds toward zero.
template <std::integral T>
T integer_power(T base, T exponent) {
  if (exponent == 0) return 1;
  const bool is_unit = base == 1 || (std::is_signed_v<T> && base == static_cast<T>(-1));
  if (exponent < 1 && !is_unit) return 0;
  uint64_t result = 1;
  for (uint64_t square = base, bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<T>(result);
}

}  // namespace ferrule
