/* From integers of one scale to those of another, as each format rounds them. */
#include "soft.c"

/* x * multiplier / 2^(31 + shift). Ties go up after the product, and away from zero after the shift. */
static inline int32_t fr_scale_down(int32_t x, int32_t multiplier, int shift) {
  const int32_t high = (int32_t)(((int64_t)x * multiplier + 0x40000000) >> 31);
  const uint32_t mask = ((uint32_t)1 << shift) - 1;
  return (high >> shift) + (((uint32_t)high & mask) > (mask >> 1) + ((uint32_t)high >> 31));
}

/* TFLite's rescaling by a shift of either sign. */
static inline int64_t fr_scale(int32_t x, int32_t multiplier, int shift) {
  if (shift >= 0) return fr_scale_down(x, multiplier, shift);
  return ((int64_t)x * multiplier + ((int64_t)1 << (30 + shift))) >> (31 + shift);
}

/* TFLite's rescaling of a long sum: by the multiplier's upper 16 bits, and rounded once. */
static inline int64_t fr_scale_long(int64_t x, int32_t multiplier, int shift) {
  const uint64_t upper = (uint64_t)fr_min(((multiplier >> 15) + 1) >> 1, INT16_MAX);
  return (int64_t)((uint64_t)x * upper + ((uint64_t)1 << (14 + shift))) >> (15 + shift);
}

/* ONNX's rescaling: a product in single precision, whose ties go to even. */
static inline int64_t fr_scale_even(int64_t x, uint32_t factor) {
  return fr_soft_to_integer(fr_soft_mul(fr_soft_from_integer(x), factor), kTiesToEven, INT64_MIN, INT64_MAX);
}

/* The nearest integer to x / scale, plus a zero point and within limits. NaN gives zero. */
static inline int32_t fr_quantize(uint32_t x, uint32_t scale, enum fr_rounding rounding, int32_t zero, int32_t low,
                                  int32_t high) {
  const uint32_t steps = fr_soft_div(x, scale);
  if (fr_soft_is_nan(steps)) return 0;
  return (int32_t)fr_clamp64(fr_soft_to_integer(steps, rounding, INT64_MIN, INT64_MAX), low - zero, high - zero) + zero;
}

/* Whether a number with 32 bits of fraction has the same whole part as all that lie within `error` of it. */
static inline bool fr_is_certain(int64_t estimate, uint32_t error) { return (uint32_t)estimate + error > 2 * error; }

/* Gives the whole part of (x * multiplier + offset) / 2^32, and tells whether that is certain if the multiplier is
 * rounded and the sum may be off by a further `error`. */
static inline bool fr_estimate(int32_t* whole, int32_t x, int32_t multiplier, int64_t offset, uint32_t error) {
  const int64_t estimate = (int64_t)x * multiplier + offset;
  *whole = (int32_t)(estimate >> 32);
  return fr_is_certain(estimate, error + ((uint32_t)(x ^ x >> 31) >> 1));
}

FR_STEP int32_t fr_scale_near_tie(int32_t x, uint32_t factor) { return (int32_t)fr_scale_even(x, factor); }

/* ONNX's rescaling by a factor under a half. The multiplier is that times 2^32, and its product settles all but the
 * results that lie near a tie. `error` is the most that rounding to single precision moves a result in range. */
static inline int32_t fr_scale_even_down(int32_t x, int32_t multiplier, const uint32_t* factor, uint32_t error) {
  int32_t whole;
  return fr_estimate(&whole, x, multiplier, FR_SIGN, error) ? whole : fr_scale_near_tie(x, *factor);
}

FR_STEP int32_t fr_sum_near_tie(int32_t x, int32_t y, const uint32_t* scales) {
  const uint32_t first = fr_soft_mul(fr_soft_from_integer(x), scales[0]);
  const uint32_t total = fr_soft_add(first, fr_soft_mul(fr_soft_from_integer(y), scales[1]));
  return (int32_t)fr_soft_to_integer(fr_soft_div(total, scales[2]), kTiesToEven, INT32_MIN, INT32_MAX);
}

/* ONNX's sum of bytes less their zero points: (x * scales[0] + y * scales[1]) / scales[2] in single precision, whose
 * ties go to even. The multipliers are the two ratios times 2^24, and settle all but the results near a tie. */
static inline int32_t fr_sum_even(int32_t x, int32_t y, int32_t x_multiplier, int32_t y_multiplier,
                                  const uint32_t* scales, uint32_t error) {
  const int64_t estimate = (int64_t)(x * 256) * x_multiplier + (int64_t)(y * 256) * y_multiplier + FR_SIGN;
  return fr_is_certain(estimate, error) ? (int32_t)(estimate >> 32) : fr_sum_near_tie(x, y, scales);
}
