// The less usual functions of float32, and the usual ones of float64, within a few units in the last place. Highway's
// versions hold only in a range, so the formulas give NaN outside it, and the C library then mends those lanes.
#include <cmath>

#include "backends/cpu/simd/loops.h"
#include "ops/integer_power.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/functions.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/loop-inl.h"
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

using Exact = double (*)(double x, double y);

template <class V>
HWY_NOINLINE V mend(V result, V x, V y, Exact exact) {
  constexpr hn::DFromV<V> kTag;
  hn::TFromV<V> lanes[3][hn::MaxLanes(kTag)];
  hn::StoreU(result, kTag, lanes[0]);
  hn::StoreU(x, kTag, lanes[1]);
  hn::StoreU(y, kTag, lanes[2]);
  for (size_t i = 0; i < hn::MaxLanes(kTag); ++i) {
    if (std::isnan(lanes[0][i])) lanes[0][i] = static_cast<hn::TFromV<V>>(exact(lanes[1][i], lanes[2][i]));
  }
  return hn::LoadU(kTag, lanes[0]);
}

template <class V, class Mask>
HWY_INLINE V mended(V result, Mask holds, V x, V y, Exact exact) {
  constexpr hn::DFromV<V> kTag;
  return HWY_LIKELY(hn::AllTrue(kTag, holds)) ? result
                                              : mend(hn::IfThenElse(holds, result, hn::NaN(kTag)), x, y, exact);
}

template <class V>
HWY_INLINE auto within(V x, double low, double high) {
  using T = hn::TFromV<V>;
  constexpr hn::DFromV<V> kTag;
  return hn::And(hn::Ge(x, hn::Set(kTag, static_cast<T>(low))), hn::Le(x, hn::Set(kTag, static_cast<T>(high))));
}

/// Highway's loses the sign of a zero.
template <class V>
HWY_INLINE V sine(V x) {
  constexpr hn::DFromV<V> kTag;
  return hn::IfThenElse(hn::Eq(x, hn::Zero(kTag)), x, hn::Sin(kTag, x));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
/// The loop of a `formula` of a tag `d` and a vector `x`, which holds from `low` to `high` and stands for `exact`.
#define FUNCTION(formula, low, high, exact)                                                     \
  each_vector<10, hn::ScalableTag<T>, T, T>([](hn::Vec<hn::ScalableTag<T>> x) FERRULE_LAMBDA {  \
    [[maybe_unused]] constexpr hn::ScalableTag<T> d;                                            \
    return mended(formula, within(x, low, high), x, x, [](double x, double) { return exact; }); \
  })
// NOLINTEND(bugprone-macro-parentheses)

/// Beyond this, Highway does not take multiples of π off an angle accurately.
constexpr double kLargestAngle = 39000;
constexpr double kLarge = 1e38;

template <class T>
Found function_of_either(Unary::Kind kind) {
  using Kind = Unary::Kind;
  switch (kind) {
    case Kind::sin: return FUNCTION(sine(x), -kLargestAngle, kLargestAngle, std::sin(x));
    case Kind::cos: return FUNCTION(hn::Cos(d, x), -kLargestAngle, kLargestAngle, std::cos(x));
    case Kind::log1p: return FUNCTION(hn::Log1p(d, x), -0.999, kLarge, std::log1p(x));
    default: return nullptr;
  }
}

Found function_of_floats(Unary::Kind kind) {
  using T = float;
  using Kind = Unary::Kind;
  switch (kind) {
    case Kind::asin: return FUNCTION(hn::Asin(d, x), -1, 1, std::asin(x));
    case Kind::acos: return FUNCTION(hn::Acos(d, x), -1, 1, std::acos(x));
    case Kind::atan: return FUNCTION(hn::Atan(d, x), -kLarge, kLarge, std::atan(x));
    // Networks hardly use these, so they are not worth the size of vectorised code.
    case Kind::tan: return each_by_call<T>([](T x) { return std::tan(x); });
    case Kind::sinh: return each_by_call<T>([](T x) { return std::sinh(x); });
    case Kind::cosh: return each_by_call<T>([](T x) { return std::cosh(x); });
    case Kind::asinh: return each_by_call<T>([](T x) { return std::asinh(x); });
    case Kind::acosh: return each_by_call<T>([](T x) { return std::acosh(x); });
    case Kind::atanh: return each_by_call<T>([](T x) { return std::atanh(x); });
    default: return function_of_either<T>(kind);
  }
}

Found function_of_doubles(Unary::Kind kind) {
  using T = double;
  using Kind = Unary::Kind;
  switch (kind) {
    case Kind::exp: return FUNCTION(hn::Exp(d, x), -HUGE_VAL, 700, std::exp(x));
    case Kind::expm1: return FUNCTION(hn::CopySign(hn::Expm1(d, x), x), -700, 700, std::expm1(x));
    case Kind::log: return FUNCTION(hn::Log(d, x), 1e-300, 1e300, std::log(x));
    case Kind::tanh: return FUNCTION(hn::Tanh(d, x), -1e300, 1e300, std::tanh(x));
    case Kind::sigmoid:
      return FUNCTION(hn::Set(d, 1) / (hn::Set(d, 1) + hn::Exp(d, hn::Neg(x))), -700, 700, 1 / (1 + std::exp(-x)));
    default: return function_of_either<T>(kind);
  }
}

#undef FUNCTION

template <class T>
Found power_of_integers() {
  using Bits = std::make_unsigned_t<T>;
  return guarded<4, T, T>(
      [](T /*x*/, Bits y) { return y < 4; },
      [](Bits x, Bits y) { return static_cast<T>(((y & 1) != 0 ? x : 1) * ((y & 2) != 0 ? x * x : 1)); },
      [](T x, T y) { return integer_power(x, y); });
}

}  // namespace

Found function_loop(Unary::Kind kind, DType type) {
  return type == DType::f32 ? function_of_floats(kind) : type == DType::f64 ? function_of_doubles(kind) : nullptr;
}

Found power_loop(DType type) {
  if (type == DType::i32 || type == DType::i64)
    return type == DType::i32 ? power_of_integers<int32_t>() : power_of_integers<int64_t>();
  if (type == DType::f64) return each_by_call<double, double>([](double x, double y) { return std::pow(x, y); });
  if (type != DType::f32) return nullptr;
  // The exponential magnifies the logarithm's error, so both are made in doubles.
  using Few = hn::Rebind<float, Doubles>;
  const auto formula = [](hn::Vec<Few> x, hn::Vec<Few> y) FERRULE_LAMBDA {
    const auto exponent = hn::PromoteTo(Doubles(), y) * hn::Log(Doubles(), hn::PromoteTo(Doubles(), x));
    const auto holds = hn::And(within(x, 1e-37, kLarge), within(hn::DemoteTo(Few(), exponent), -700, 88));
    return mended(hn::DemoteTo(Few(), hn::Exp(Doubles(), exponent)), holds, x, y, std::pow);
  };
  return each_vector<40, Doubles, float, float, float>(formula);
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(const Loop*, function_loop, (Unary::Kind kind, DType type), (kind, type))
FERRULE_DISPATCH(const Loop*, power_loop, (DType type), (type))

}  // namespace ferrule::cpu::simd
#endif
