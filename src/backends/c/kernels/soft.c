/* IEEE 754 single precision in integers, for the quantised layers whose results are defined by it. A number is its 32
 * bits. All but the exponential are rounded correctly, with ties to even. */
#include "scalar.c"

#define FR_SIGN 0x80000000u

#define FR_INFINITY 0x7f800000u

#define FR_NAN 0x7fc00000u

#define FR_ONE 0x3f800000u

static inline int fr_leading_zeros(uint32_t x) {
#ifdef __GNUC__
  return __builtin_clz(x);
#else
  int count = 0;
  while (x << count < FR_SIGN) ++count;
  return count;
#endif
}

/* The last bit of the result tells whether any were lost. */
static inline uint32_t fr_sticky_shift(uint32_t x, int by) {
  return by > 31 ? x != 0 : x >> by | ((x & ((1u << by) - 1)) != 0);
}

static inline uint32_t fr_soft_abs(uint32_t x) { return x & ~FR_SIGN; }

static inline uint32_t fr_soft_neg(uint32_t x) { return x ^ FR_SIGN; }

/* A finite magnitude is these digits times two to the power of its exponent. */
static inline uint32_t fr_soft_digits(uint32_t x) { return (x & 0x7fffff) | (x & FR_INFINITY ? 0x800000 : 0); }

static inline int fr_soft_exponent(uint32_t x) { return x & FR_INFINITY ? (int)(x >> 23 & 0xff) - 150 : -149; }

/* The number that is nearest to digits * 2^exponent. */
static inline uint32_t fr_soft_pack(uint32_t sign, uint64_t digits, int exponent) {
  uint32_t high = (uint32_t)(digits >> 32), low = (uint32_t)digits;
  if (high == 0) high = low, low = 0, exponent -= 32;
  if (high == 0) return sign;
  const int zeros = fr_leading_zeros(high);
  int biased = exponent + 190 - zeros;
  high = high << zeros | low >> 1 >> (31 - zeros) | (low << zeros != 0);
  if (biased > 254) return sign | FR_INFINITY;
  if (biased < 1) high = fr_sticky_shift(high, 1 - biased), biased = 1;
  return sign | (((uint32_t)(biased - 1) << 23) + (high >> 8) + ((high & 0xff) + (high >> 8 & 1) > 0x80));
}

static inline uint32_t fr_soft_from_integer(int64_t x) {
  return x < 0 ? fr_soft_pack(FR_SIGN, 0 - (uint64_t)x, 0) : fr_soft_pack(0, (uint64_t)x, 0);
}

enum fr_rounding { kTowardZero, kTiesToEven, kTiesAway };

/* NaN gives zero, and what no int64 holds gives `low` or `high`. */
static inline int64_t fr_soft_to_integer(uint32_t x, enum fr_rounding rounding, int64_t low, int64_t high) {
  const uint32_t digits = fr_soft_digits(x);
  const int exponent = fr_soft_exponent(x);
  if (exponent > 39) return fr_soft_abs(x) > FR_INFINITY ? 0 : x & FR_SIGN ? low : high;
  if (exponent >= 0) return (x & FR_SIGN ? -1 : 1) * ((int64_t)digits << exponent);
  const int shift = fr_min(-exponent, 25);
  const uint32_t half = rounding == kTowardZero ? 0 : 1u << (shift - 1);
  const int32_t whole = (int32_t)((digits + half - (rounding == kTiesToEven && !(digits >> shift & 1))) >> shift);
  return x & FR_SIGN ? -whole : whole;
}

static inline uint32_t fr_soft_whole(uint32_t x, enum fr_rounding rounding) {
  return fr_soft_exponent(x) >= 0 ? x : (x & FR_SIGN) | fr_soft_from_integer(fr_soft_to_integer(x, rounding, 0, 0));
}

static inline uint32_t fr_soft_round(uint32_t x) { return fr_soft_whole(x, kTiesToEven); }

static inline uint32_t fr_soft_trunc(uint32_t x) { return fr_soft_whole(x, kTowardZero); }

static inline bool fr_soft_is_nan(uint32_t x) { return fr_soft_abs(x) > FR_INFINITY; }

static inline bool fr_soft_less_equal(uint32_t x, uint32_t y) {
  const int32_t first = (int32_t)fr_soft_abs(x), second = (int32_t)fr_soft_abs(y);
  return !fr_soft_is_nan(x) && !fr_soft_is_nan(y) && (x & FR_SIGN ? -first : first) <= (y & FR_SIGN ? -second : second);
}

static inline bool fr_soft_equal(uint32_t x, uint32_t y) { return x == y ? !fr_soft_is_nan(x) : (x | y) == FR_SIGN; }

static inline bool fr_soft_less(uint32_t x, uint32_t y) { return fr_soft_less_equal(x, y) && !fr_soft_equal(x, y); }

static inline uint32_t fr_soft_min(uint32_t x, uint32_t y) { return fr_soft_less(x, y) || fr_soft_is_nan(x) ? x : y; }

static inline uint32_t fr_soft_max(uint32_t x, uint32_t y) { return fr_soft_less(y, x) || fr_soft_is_nan(x) ? x : y; }

static inline uint32_t fr_soft_add(uint32_t x, uint32_t y) {
  const uint32_t large = fr_soft_abs(x) < fr_soft_abs(y) ? y : x, small = x ^ y ^ large;
  if (fr_soft_abs(large) >= FR_INFINITY) return (x ^ y) == FR_SIGN ? FR_NAN : large;
  const int exponent = fr_soft_exponent(large);
  const uint32_t first = fr_soft_digits(large) << 7;
  const uint32_t second = fr_sticky_shift(fr_soft_digits(small) << 7, exponent - fr_soft_exponent(small));
  const uint32_t total = (x ^ y) & FR_SIGN ? first - second : first + second;
  return fr_soft_pack((total == 0 ? x & y : large) & FR_SIGN, total, exponent - 7);
}

static inline uint32_t fr_soft_sub(uint32_t x, uint32_t y) { return fr_soft_add(x, fr_soft_neg(y)); }

static inline uint32_t fr_soft_mul(uint32_t x, uint32_t y) {
  const uint32_t sign = (x ^ y) & FR_SIGN, first = fr_soft_abs(x), second = fr_soft_abs(y);
  if (first >= FR_INFINITY || second >= FR_INFINITY)
    return first - 1 >= FR_INFINITY || second - 1 >= FR_INFINITY ? FR_NAN : sign | FR_INFINITY;
  return fr_soft_pack(sign, (uint64_t)fr_soft_digits(x) * fr_soft_digits(y), fr_soft_exponent(x) + fr_soft_exponent(y));
}

static inline uint32_t fr_soft_div(uint32_t x, uint32_t y) {
  const uint32_t sign = (x ^ y) & FR_SIGN, first = fr_soft_abs(x), second = fr_soft_abs(y);
  if (first - 1 >= FR_INFINITY - 1 || second - 1 >= FR_INFINITY - 1) {
    if (first == second || first > FR_INFINITY || second > FR_INFINITY) return FR_NAN;
    return first > second ? sign | FR_INFINITY : sign;
  }
  const int up = fr_leading_zeros(fr_soft_digits(x)) - 8, down = fr_leading_zeros(fr_soft_digits(y)) - 8;
  const uint32_t divisor = fr_soft_digits(y) << down;
  uint32_t rest = fr_soft_digits(x) << up, quotient = 0;
  for (int i = 0; i < 4; ++i) {
    quotient = (quotient << 7) + (rest << 7) / divisor;
    rest = (rest << 7) % divisor;
  }
  return fr_soft_pack(sign, quotient << 1 | (rest != 0), fr_soft_exponent(x) - up - fr_soft_exponent(y) + down - 29);
}

static inline uint32_t fr_soft_reciprocal(uint32_t x) { return fr_soft_div(FR_ONE, x); }

static inline uint32_t fr_soft_sqrt(uint32_t x) {
  if (x - 1 >= FR_INFINITY - 1) return x > FR_SIGN ? FR_NAN : x;
  const int zeros = fr_leading_zeros(fr_soft_digits(x)), shift = zeros + 24 + ((fr_soft_exponent(x) - zeros) & 1);
  uint64_t rest = (uint64_t)fr_soft_digits(x) << shift, root = 0;
  for (uint64_t bit = (uint64_t)1 << 56; bit != 0; bit >>= 2) {
    const bool fits = rest >= root + bit;
    if (fits) rest -= root + bit;
    root = (root >> 1) + (fits ? bit : 0);
  }
  return fr_soft_pack(0, root << 1 | (rest != 0), (fr_soft_exponent(x) - shift) / 2 - 1);
}

/* The power of two is split into a whole part and a fraction of 32 bits, which goes through Taylor's series. */
static inline uint32_t fr_soft_exp(uint32_t x) {
  const uint64_t log2_of_e = 0xb8aa3b295cu, log_of_2 = 0xb17217f8u; /* Times 2^39 and 2^32. */
  if (fr_soft_exponent(x) > -17) return fr_soft_is_nan(x) ? x : x & FR_SIGN ? 0 : FR_INFINITY;
  const int64_t size = (int64_t)(fr_soft_digits(x) * log2_of_e >> fr_min(7 - fr_soft_exponent(x), 63));
  const int64_t power = x & FR_SIGN ? -size : size;
  const uint32_t rest = (uint32_t)((uint32_t)power * log_of_2 >> 32);
  uint32_t sum = 1u << 31;
  for (uint32_t term = 11; term > 0; --term) sum = (1u << 31) + (uint32_t)((uint64_t)rest * sum >> 32) / term;
  return fr_soft_pack(0, sum, (int)(power >> 32) - 31);
}

static inline uint32_t fr_soft_sigmoid(uint32_t x) {
  return fr_soft_reciprocal(fr_soft_add(FR_ONE, fr_soft_exp(fr_soft_neg(x))));
}

/* Below an eighth, where the difference would cancel, it is x / (1 + x^2 / (3 + x^2 / 5)). */
static inline uint32_t fr_soft_tanh(uint32_t x) {
  if (fr_soft_abs(x) < 0x3e000000) {
    const uint32_t square = fr_soft_mul(x, x);
    const uint32_t inner = fr_soft_add(fr_soft_from_integer(3), fr_soft_div(square, fr_soft_from_integer(5)));
    return fr_soft_div(x, fr_soft_add(FR_ONE, fr_soft_div(square, inner)));
  }
  const uint32_t decay = fr_soft_exp(fr_soft_add(x, x) | FR_SIGN);
  return (x & FR_SIGN) | fr_soft_div(fr_soft_sub(FR_ONE, decay), fr_soft_add(FR_ONE, decay));
}
