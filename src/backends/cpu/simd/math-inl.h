// Functions of one vector, accurate to a few units in the last place, that keep NaNs and reach their limits.
#if defined(FERRULE_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_MATH_INL_H
#undef FERRULE_SIMD_MATH_INL_H
#else
#define FERRULE_SIMD_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

/// Coefficients come lowest first.
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

/// x·2ⁿ for a whole n within ±252.
HWY_INLINE Vec times_power_of_two(Vec x, Vec n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return Vec{_mm512_scalef_ps(x.raw, n.raw)};
#else
  const auto power = [](hn::Vec<Ints> k) FERRULE_LAMBDA {
    return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Add(k, hn::Set(kInts, 127))));
  };
  const auto whole = hn::NearestInt(n);
  const auto half = hn::ShiftRight<1>(whole);
  return x * power(half) * power(hn::Sub(whole, half));
#endif
}

/// 2ˣ. It is the quick way to eˣ where x is moderate or the result is only added to something larger. The polynomials
/// in this file are minimax fits.
HWY_INLINE Vec exp2(Vec x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const Vec whole = x;  // The scaling instruction rounds down by itself, and takes any number.
  const Vec fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
#else
  x = clamp(x, splat(-250), splat(250));
  const Vec whole = hn::Floor(x);
  const Vec fraction = x - whole;
#endif
  return times_power_of_two(
      polynomial(fraction, 1.0F, 0.693151312F, 0.24016445F, 0.0557999141F, 0.00901702893F, 0.00186713072F), whole);
}

HWY_INLINE Vec exp(Vec x) {
  x = clamp(x, splat(-170), splat(170));
  const Vec n = hn::Round(x * splat(std::numbers::log2e_v<float>));
  // ln 2 in two parts, the first of which multiplies n exactly.
  const Vec r = hn::MulAdd(n, splat(2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
  return times_power_of_two(
      polynomial(r, 1.0F, 0.999999707F, 0.499991493F, 0.166676365F, 0.0418979654F, 0.00829030827F), n);
}

HWY_INLINE Vec expm1(Vec x) {
  const Vec series = x * polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.25F)), series, exp(x) - splat(1));
}

HWY_INLINE Vec log(Vec x) {
  const Vec special = hn::IfThenElse(hn::Eq(x, zero()), splat(-HUGE_VALF), hn::Sqrt(x));  // NaN or infinity.
  return hn::IfThenElse(hn::And(hn::Gt(x, zero()), hn::Lt(x, splat(HUGE_VALF))), hn::Log(kFloats, x), special);
}

/// numerator · sigmoid(scale · x)
HWY_INLINE Vec times_sigmoid(Vec numerator, Vec x, float scale = 1) {
  return numerator / (splat(1) + exp2(x * splat(-scale * std::numbers::log2e_v<float>)));
}

HWY_INLINE Vec tanh(Vec x) {
  const Vec series = x * polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.3F)), series, times_sigmoid(splat(2), x, 2) - splat(1));
}

/// Φ(-t) for t from 0 to `kFarTail`, where it is about 1e-15.
constexpr float kFarTail = 8;
HWY_INLINE Vec normal_tail(Vec t) {
  return exp2(polynomial(t, -1.0F, -1.15111817F, -0.459086355F, -0.0528721783F, 0.00759539336F, -0.00052587393F,
                         -3.5042823e-05F, 9.86699862e-06F, -5.6225902e-07F));
}

HWY_INLINE Vec gelu(Vec x) {
  const Vec t = at_most(splat(kFarTail), hn::Abs(x));
  return hn::NegMulAdd(t, normal_tail(t), at_least(zero(), x));
}

HWY_INLINE Vec erf(Vec x) {
  const Vec series = x * splat(2 * std::numbers::inv_sqrtpi_v<float>) *
                     polynomial(x * x, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320);
  const Vec tail = normal_tail(at_most(splat(kFarTail), hn::Abs(x) * splat(std::numbers::sqrt2_v<float>)));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.5F)), series,
                        hn::CopySign(hn::NegMulAdd(splat(2), tail, splat(1)), x));
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
