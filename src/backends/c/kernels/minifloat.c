/* Floats of 16 bits or fewer, which are kept as their bits. `width` counts those of the exponent and the fraction. */
#include "scalar.c"

/* What a format makes of its last codes. */
enum fr_specials { kIeee, kTopIsNan, kMinusIsNan, kNone, kPowersOfTwo };

static inline uint32_t fr_highest_code(int width, int fraction, enum fr_specials specials) {
  const uint32_t others = specials == kIeee ? 1u << fraction : specials == kTopIsNan || specials == kPowersOfTwo;
  return (1u << width) - 1 - others;
}

static inline float fr_decode(uint32_t code, int width, int fraction, int bias, enum fr_specials specials) {
  const uint32_t magnitude = code & ((1u << width) - 1), highest = fr_highest_code(width, fraction, specials);
  const int exponent = (int)(magnitude >> fraction), is_normal = exponent > 0 || specials == kPowersOfTwo;
  const uint32_t digits = (magnitude & ((1u << fraction) - 1)) + ((uint32_t)is_normal << fraction);
  float x = ldexpf((float)digits, exponent + !is_normal - bias - fraction);
  if (magnitude > highest) x = specials == kIeee && magnitude == highest + 1 ? INFINITY : NAN;
  if (specials == kMinusIsNan && code == 1u << width) x = NAN;
  return code >> width & 1 ? -x : x;
}

/* Ties go to even. What is too large becomes infinity, else NaN, else the largest number. */
static inline uint32_t fr_encode(float x, int width, int fraction, int bias, enum fr_specials specials) {
  const uint32_t sign = specials != kPowersOfTwo && signbit(x) ? 1u << width : 0;
  const uint32_t no_number = specials == kMinusIsNan || specials == kNone ? 1u << width : sign | ((1u << width) - 1);
  const uint32_t highest = fr_highest_code(width, fraction, specials);
  if (isnan(x)) return no_number;
  if (!isinf(x)) {
    const int least = (specials != kPowersOfTwo) - bias, own = x == 0 ? least : ilogbf(x);
    const int exponent = own > least ? own : least;
    const int code = (exponent + bias - 1) * (1 << fraction) + (int)rintf(ldexpf(fabsf(x), fraction - exponent));
    if (code <= 0) return specials == kMinusIsNan ? 0 : sign;
    if ((uint32_t)code <= highest) return sign | (uint32_t)code;
  }
  return specials == kIeee ? sign | (highest + 1) : specials == kNone ? sign | highest : no_number;
}
