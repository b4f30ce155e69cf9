/* Functions of single numbers.
 *
 * A generated file gets those paragraphs of the kernels that it needs, so a definition has no blank line in it. One
 * whose name ends in _T is written out for each element type that it is used with, which takes the place of fr_T. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifndef FR_ELEMENT
#define FR_ELEMENT float
#endif
typedef FR_ELEMENT fr_T;

/* A step keeps a frame of its own, so the stack holds only one at a time. */
#ifdef __GNUC__
#define FR_STEP static __attribute__((noinline))
#else
#define FR_STEP static
#endif

static inline int fr_min(int x, int y) { return x < y ? x : y; }

static inline int64_t fr_min64(int64_t x, int64_t y) { return x < y ? x : y; }

static inline int32_t fr_clamp(int32_t x, int32_t low, int32_t high) { return x < low ? low : x > high ? high : x; }

static inline int64_t fr_clamp64(int64_t x, int64_t low, int64_t high) { return x < low ? low : x > high ? high : x; }

/* Where an element lies in a buffer that keeps only the last `ring` of them. */
static inline int fr_wrap(int at, unsigned ring) { return (int)((unsigned)at % ring); }

/* How many of a window's taps lie less than `distance` from its start. */
static inline int fr_taps(int distance, int dilation, int taps) {
  return distance <= 0 ? 0 : fr_min((distance + dilation - 1) / dilation, taps);
}

/* An index may count from the end. One that is out of range becomes the nearest that is not. */
static inline int fr_index(int64_t index, int size) {
  return (int)fr_clamp64(index < 0 ? index + size : index, 0, size > 0 ? size - 1 : 0);
}

/* An index into an axis that may turn out to be broadcast. */
static inline int fr_within(int index, int size) { return index < size ? index : 0; }

static inline bool fr_is_nan_T(fr_T x) {
  const fr_T same = x;
  return x != same;
}

/* The order of sorting, in which NaN is the largest. */
static inline bool fr_precedes_T(fr_T x, fr_T y) { return x < y || (fr_is_nan_T(y) && !fr_is_nan_T(x)); }

/* It is written so that no compiler warns of an unsigned type. */
static inline bool fr_is_negative_T(fr_T x) { return x != 0 && !(x > 0); }

/* The remainder that has the divisor's sign. */
static inline fr_T fr_real_mod_T(fr_T x, fr_T y) {
  const fr_T rest = sizeof x == 4 ? (fr_T)fmodf((float)x, (float)y) : (fr_T)fmod((double)x, (double)y);
  return rest == 0 ? 0 * (fr_T)(y < 0 ? -1 : 1) : (rest < 0) != (y < 0) ? rest + y : rest;
}

/* log(exp(x) + exp(y)) */
static inline fr_T fr_log_add_T(fr_T x, fr_T y) {
  const fr_T gap = x == y ? 0 : x < y ? x - y : y - x;
  return (x < y ? y : x) + (sizeof x == 4 ? (fr_T)log1pf(expf((float)gap)) : (fr_T)log1p(exp((double)gap)));
}

/* Rounds toward zero. What no 64-bit integer holds becomes `low` or `high`. */
static inline uint64_t fr_truncate_T(fr_T x, int64_t low, uint64_t high) {
  const fr_T limit = (fr_T)0x1p63f;
  if (x >= -limit && x < limit) return (uint64_t)(int64_t)x;
  if (high == UINT64_MAX && x > 0 && x / 2 < limit) return (uint64_t)x;
  return fr_is_nan_T(x) ? 0 : x > 0 ? high : (uint64_t)low;
}
