#pragma once

#include <cstdint>

#include "ferrule/dtype.h"

namespace ferrule {

/// The layout of a floating-point type of 16 bits or fewer.
struct Minifloat {
  enum class Specials : uint8_t {
    ieee,           ///< The top exponent holds the infinities and the NaNs.
    top_is_nan,     ///< No infinity; the largest magnitude is NaN.
    minus_is_nan,   ///< No infinity; what would be -0 is NaN.
    none,           ///< Every pattern is a number.
    powers_of_two,  ///< No sign, fraction or zero; the largest pattern is NaN.
  };

  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;

  static Minifloat of(DType type);

  double decode(uint32_t code) const;

  /// Rounds to nearest, ties to even. What is too large becomes infinity, else NaN, else the largest number.
  uint16_t encode(double value) const;

  double highest() const { return decode(highest_code()); }

 private:
  uint32_t sign_bit() const { return 1U << (exponent_bits + fraction_bits); }
  uint32_t highest_code() const;
};

}  // namespace ferrule
