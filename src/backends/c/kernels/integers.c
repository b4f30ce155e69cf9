/* Integer arithmetic that is defined for all operands. Results wrap, and a division by zero gives zero. */
#define FR_ELEMENT int32_t
#include "scalar.c"

static inline fr_T fr_abs_T(fr_T x) { return fr_is_negative_T(x) ? (fr_T)(0 - (uint64_t)x) : x; }

static inline fr_T fr_sign_T(fr_T x) { return (fr_T)((x > 0) - fr_is_negative_T(x)); }

static inline bool fr_is_minus_one_T(fr_T x) { return fr_is_negative_T(x) && x == (fr_T)-1; }

static inline fr_T fr_div_T(fr_T x, fr_T y) {
  return y == 0 ? 0 : fr_is_minus_one_T(y) ? (fr_T)(0 - (uint64_t)x) : (fr_T)(x / y);
}

static inline fr_T fr_rem_T(fr_T x, fr_T y) { return y == 0 || fr_is_minus_one_T(y) ? 0 : (fr_T)(x % y); }

static inline fr_T fr_mod_T(fr_T x, fr_T y) {
  const fr_T rest = fr_rem_T(x, y);
  return rest != 0 && (rest > 0) != (y > 0) ? (fr_T)(rest + y) : rest;
}

static inline fr_T fr_floor_div_T(fr_T x, fr_T y) {
  return (fr_T)(fr_div_T(x, y) - (fr_mod_T(x, y) != fr_rem_T(x, y)));
}

static inline fr_T fr_pow_T(fr_T base, fr_T exponent) {
  uint64_t result = 1;
  if (fr_is_negative_T(exponent) && fr_abs_T(base) != 1) return 0;
  for (uint64_t square = (uint64_t)base, bits = (uint64_t)exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return (fr_T)result;
}

static inline fr_T fr_shift_left_T(fr_T x, fr_T by) {
  const uint64_t bits = (uint64_t)by;
  return bits < 8 * sizeof x ? (fr_T)((uint64_t)x << bits) : 0;
}

static inline fr_T fr_shift_right_T(fr_T x, fr_T by) {
  const uint64_t bits = (uint64_t)by;
  return (fr_T)(bits < 8 * sizeof x ? x >> bits : x >> (8 * sizeof x - 1) >> 1);
}
