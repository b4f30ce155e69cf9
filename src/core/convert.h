#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>

namespace ferrule {

/// A `static_cast` that is defined for NaN and for floats beyond the range of integers.
template <class To, class From>
To convert(From value) {
  if constexpr (std::floating_point<From> && std::integral<To>) {
    constexpr From kLimit = 0x1p63;
    if (value >= -kLimit && value < kLimit) return static_cast<To>(static_cast<int64_t>(value));
    if (std::same_as<To, uint64_t> && value > 0 && value < 2 * kLimit) return static_cast<To>(value);
    if (std::isnan(value)) return 0;
    return value > 0 ? std::numeric_limits<To>::max() : std::numeric_limits<To>::min();
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace ferrule
