// The element types, under their NumPy names, and the operators on single numbers. Like the reference code, a kernel
// widens its operands with `wide`, computes in float, double, int64 or uint64, and narrows the result with `to`.
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
struct float16 {
  uint16 bits;
};
struct bfloat16 {
  uint16 bits;
};
struct boolean {
  uint8 byte;
};

template <class T, class U> constexpr bool kSame = false;
template <class T> constexpr bool kSame<T, T> = true;
template <class T> constexpr bool kReal = kSame<T, float> || kSame<T, double>;
template <class T> constexpr bool kSigned = T(-1) < T(0);

inline float infinity() { return __uint_as_float(0x7f800000); }

template <class T> inline int64 wide(T x) { return x; }
inline uint64 wide(uint64 x) { return x; }
inline float wide(float x) { return x; }
inline double wide(double x) { return x; }
inline float wide(float16 x) { return half_to_float(x.bits); }
inline float wide(bfloat16 x) { return __uint_as_float(uint32(x.bits) << 16); }
inline int64 wide(boolean x) { return x.byte != 0; }
template <class T> using Wide = decltype(wide(T()));

template <class T, class W> inline T to(W x) {
  if constexpr (kSame<T, boolean>) {
    return {x != 0};
  } else if constexpr (kSame<T, float16>) {
    return {float_to_half(float(x))};
  } else if constexpr (kSame<T, bfloat16>) {
    const uint32 bits = __float_as_uint(float(x));
    return {uint16(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  } else if constexpr (kReal<W> && !kReal<T>) {
    constexpr W kLimit = 9223372036854775808.0;
    constexpr T kHighest = T(~0ULL >> (64 - 8 * sizeof(T) + kSigned<T>));
    if (x >= -kLimit && x < kLimit) return T(int64(x));
    if (kSame<T, uint64> && x > 0 && x < 2 * kLimit) return T(x);
    return x != x ? T(0) : x > 0 ? kHighest : T(~kHighest);
  } else {
    return T(x);
  }
}

namespace op {

#define FROM_LIBRARY(name, function)                      \
  inline float name(float x) { return ::function##f(x); } \
  inline double name(double x) { return ::function(x); }
#define ROUNDING(name, function) \
  FROM_LIBRARY(name, function)   \
  template <class W> inline W name(W x) { return x; }
ROUNDING(floor, floor)
ROUNDING(ceil, ceil)
ROUNDING(round, rint)
ROUNDING(trunc, trunc)
FROM_LIBRARY(abs, fabs)
FROM_LIBRARY(sqrt, sqrt)
FROM_LIBRARY(erf, erf)
FROM_LIBRARY(exp, exp)
FROM_LIBRARY(expm1, expm1)
FROM_LIBRARY(log, log)
FROM_LIBRARY(log1p, log1p)
FROM_LIBRARY(sin, sin)
FROM_LIBRARY(cos, cos)
FROM_LIBRARY(tan, tan)
FROM_LIBRARY(asin, asin)
FROM_LIBRARY(acos, acos)
FROM_LIBRARY(atan, atan)
FROM_LIBRARY(sinh, sinh)
FROM_LIBRARY(cosh, cosh)
FROM_LIBRARY(tanh, tanh)
FROM_LIBRARY(asinh, asinh)
FROM_LIBRARY(acosh, acosh)
FROM_LIBRARY(atanh, atanh)

template <class W> inline W neg(W x) {
  if constexpr (kReal<W>)
    return -x;
  else
    return W(0 - uint64(x));
}
template <class W> inline W abs(W x) { return x > 0 ? x : neg(x); }
template <class W> inline W sign(W x) { return x > 0 ? W(1) : x == 0 || x != x ? x : W(-1); }
template <class W> inline W bit_not(W x) { return ~x; }
template <class W> inline W reciprocal(W x) { return 1 / x; }
template <class W> inline W sigmoid(W x) { return 1 / (1 + exp(-x)); }
template <class W> inline bool is_nan(W x) { return x != x; }
template <class W> inline bool is_inf(W x) { return abs(x) == infinity(); }

// Integers wrap, which C++ promises only of unsigned ones.
#define WRAPPING(name, sign)                   \
  template <class W> inline W name(W x, W y) { \
    if constexpr (kReal<W>)                    \
      return x sign y;                         \
    else                                       \
      return W(uint64(x) sign uint64(y));      \
  }
WRAPPING(add, +)
WRAPPING(sub, -)
WRAPPING(mul, *)

// The compiler is told not to fuse these itself, since that would move the ties of quantised numbers.
inline float multiply_add(float x, float y, float sum) { return ::fmaf(x, y, sum); }
template <class W> inline W multiply_add(W x, W y, W sum) { return add(mul(x, y), sum); }

// The kernel reports an integer's division by zero itself.
template <class W> inline W div(W x, W y) {
  if constexpr (kReal<W>)
    return x / y;
  else
    return y == 0 ? 0 : kSigned<W> && y == W(-1) ? neg(x) : x / y;
}
inline float rem(float x, float y) { return ::fmodf(x, y); }
inline double rem(double x, double y) { return ::fmod(x, y); }
template <class W> inline W rem(W x, W y) { return sub(x, mul(div(x, y), y)); }
template <class W> inline W mod(W x, W y) {
  const W rest = rem(x, y);
  if (rest == 0) return y > 0 ? W(0) : -W(0);
  return (rest > 0) != (y > 0) ? rest + y : rest;
}
template <class W> inline W floor_div(W x, W y) {
  if constexpr (kReal<W>)
    return W(floor(double(x) / y));
  else
    return div(x, y) - (mod(x, y) != rem(x, y));
}

inline float pow(float x, float y) { return y == 2 ? x * x : ::powf(x, y); }
inline double pow(double x, double y) { return ::pow(x, y); }
template <class W> inline W pow(W base, W exponent) {
  if (exponent != 0 && exponent < 1 && base != 1 && base != W(-1)) return 0;
  uint64 result = 1;
  for (uint64 square = base, bits = exponent; bits != 0; bits >>= 1, square *= square) result *= bits & 1 ? square : 1;
  return W(result);
}
inline float atan2(float x, float y) { return ::atan2f(x, y); }
inline double atan2(double x, double y) { return ::atan2(x, y); }

template <class W> inline W min(W x, W y) { return x < y || x != x ? x : y; }
template <class W> inline W max(W x, W y) { return x > y || x != x ? x : y; }
template <class W> inline W bit_and(W x, W y) { return x & y; }
template <class W> inline W bit_or(W x, W y) { return x | y; }
template <class W> inline W bit_xor(W x, W y) { return x ^ y; }
template <class W> inline W shift_left(W x, W y) { return uint64(y) < 64 ? W(uint64(x) << y) : 0; }
template <class W> inline W shift_right(W x, W y) { return uint64(y) < 64 ? x >> y : x >> 63 >> 1; }
template <class W> inline bool equal(W x, W y) { return x == y; }
template <class W> inline bool less(W x, W y) { return x < y; }
template <class W> inline bool less_equal(W x, W y) { return x <= y; }

// log(exp(x) + exp(y))
template <class W> inline W log_add(W x, W y) { return max(x, y) + log1p(exp(x == y ? W(0) : -abs(x - y))); }

}  // namespace op
