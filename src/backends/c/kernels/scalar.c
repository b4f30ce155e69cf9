/* Functions of single numbers. A generated file gets those paragraphs of the kernels whose function it calls, so a
 * function has no blank line in it, and comes after those that it uses. */
#include <math.h>
#include <stdint.h>

static inline int fr_min(int x, int y) { return x < y ? x : y; }

static inline int32_t fr_clamp(int32_t x, int32_t low, int32_t high) { return x < low ? low : x > high ? high : x; }

static inline int64_t fr_clamp64(int64_t x, int64_t low, int64_t high) { return x < low ? low : x > high ? high : x; }

/* Where an element lies in a buffer that keeps only the last `ring` of them, or all if that is 0. */
static inline int fr_wrap(int at, unsigned ring) { return ring ? (int)((unsigned)at % ring) : at; }

/* How many of a window's taps lie less than `distance` from its start. */
static inline int fr_taps(int distance, int dilation, int taps) {
  return distance <= 0 ? 0 : fr_min((distance + dilation - 1) / dilation, taps);
}

/* An index may count from the end. One that is out of range becomes the nearest that is not. */
static inline int fr_index(int64_t index, int size) {
  return (int)fr_clamp64(index < 0 ? index + size : index, 0, size - 1);
}

static inline int64_t fr_abs(int64_t x) { return x < 0 ? (int64_t)(0 - (uint64_t)x) : x; }

static inline int fr_sign(int64_t x) { return (x > 0) - (x < 0); }

static inline int64_t fr_div(int64_t x, int64_t y) { return y == 0 ? 0 : y == -1 ? (int64_t)(0 - (uint64_t)x) : x / y; }

static inline int64_t fr_rem(int64_t x, int64_t y) { return y == 0 || y == -1 ? 0 : x % y; }

static inline int64_t fr_mod(int64_t x, int64_t y) {
  const int64_t rest = fr_rem(x, y);
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static inline int64_t fr_floor_div(int64_t x, int64_t y) { return fr_div(x, y) - (fr_mod(x, y) != fr_rem(x, y)); }

static inline int64_t fr_pow(int64_t base, int64_t exponent) {
  uint64_t result = 1;
  if (exponent < 0 && base != 1 && base != -1) return 0;
  for (uint64_t square = (uint64_t)base, bits = (uint64_t)exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return (int64_t)result;
}

static inline int64_t fr_shift_left(int64_t x, int64_t by) {
  return (uint64_t)by < 64 ? (int64_t)((uint64_t)x << by) : 0;
}

static inline int64_t fr_shift_right(int64_t x, int64_t by) { return x >> ((uint64_t)by < 64 ? by : 63); }

/* The remainder that has the divisor's sign. */
static inline double fr_real_mod(double x, double y) {
  const double rest = fmod(x, y);
  return rest == 0 ? copysign(0, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

/* Rounds toward zero. What no int64 holds becomes `low` or `high`. */
static inline int64_t fr_truncate(double x, int64_t low, int64_t high) {
  return x >= -0x1p63 && x < 0x1p63 ? (int64_t)x : isnan(x) ? 0 : x > 0 ? high : low;
}

/* x * multiplier / 2^(31 + shift). Ties go up after the product, and away from zero after the shift. */
static inline int32_t fr_scale_down(int32_t x, int32_t multiplier, int shift) {
  const int32_t high = (int32_t)(((int64_t)x * multiplier + 0x40000000) >> 31);
  const uint32_t mask = ((uint32_t)1 << shift) - 1;
  return (high >> shift) + (((uint32_t)high & mask) > (mask >> 1) + ((uint32_t)high >> 31));
}

/* The same for a shift of either sign. */
static inline int64_t fr_scale(int32_t x, int32_t multiplier, int shift) {
  if (shift >= 0) return fr_scale_down(x, multiplier, shift);
  return ((int64_t)x * multiplier + ((int64_t)1 << (30 + shift))) >> (31 + shift);
}

/* The same for a long sum: by the multiplier's upper 16 bits, and rounded once. */
static inline int64_t fr_scale_long(int64_t x, int32_t multiplier, int shift) {
  const uint64_t upper = (uint64_t)fr_min(((multiplier >> 15) + 1) >> 1, INT16_MAX);
  return (int64_t)((uint64_t)x * upper + ((uint64_t)1 << (14 + shift))) >> (15 + shift);
}

/* A product in float32 whose ties go to even. */
static inline int64_t fr_scale_float(float x, float factor) {
  const float scaled = rintf(x * factor);
  if (fabsf(scaled) < 0x1p31f) return (int32_t)scaled;
  return (int64_t)fmaxf(-0x1p62f, fminf(scaled, 0x1p62f));
}
