// The rescaling of int32 sums to narrow integers.
#if defined(FERRULE_SIMD_INTEGERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_INTEGERS_INL_H
#undef FERRULE_SIMD_INTEGERS_INL_H
#else
#define FERRULE_SIMD_INTEGERS_INL_H
#endif

#include "backends/cpu/simd/vector-inl.h"

// An intrinsic at the width of this build.
#undef FERRULE_X86
#if HWY_TARGET <= HWY_AVX3
#define FERRULE_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define FERRULE_X86(name) _mm256_##name
#else
#define FERRULE_X86(name) _mm_##name
#endif

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

HWY_INLINE IntVec load_ints(const int32_t* from) { return hn::LoadU(kInts, from); }

// Each scaler holds the factors of a `Rescaling` for one vector of columns. It multiplies and rounds, and no more.

class FloatScaler {
 public:
  HWY_INLINE FloatScaler(const Rescaling& r, int64_t column) : factor_(as_lanes(load_ints(&r.factors[column]))) {}

  /// With ties to even, for numbers in the range of int32.
  static HWY_INLINE IntVec round(Vec x) {
#if HWY_ARCH_X86
    return {FERRULE_X86(cvtps_epi32)(x.raw)};
#else
    return hn::NearestInt(x);
#endif
  }

  HWY_INLINE IntVec operator()(IntVec sum) const { return round(hn::ConvertTo(kFloats, sum) * factor_); }

 private:
  Vec factor_;
};

/// With `kRoundsOnce` the two roundings are one, which is the same for sums that are not negative.
template <bool kRoundsOnce>
class FixedScaler {
 public:
  HWY_INLINE FixedScaler(const Rescaling& r, int64_t column)
      : factor_(load_ints(&r.factors[column])),
        shift_(load_ints(&r.shifts[column]) - splat_int(kRoundsOnce ? 1 : 0)),
        mask_((splat_int(1) << shift_) - splat_int(1)),
        under_half_(hn::ShiftRight<1>(mask_)) {}

  HWY_INLINE IntVec operator()(IntVec sum) const {
    static constexpr hn::Repartition<int64_t, Floats> kLongs;
    const auto high_half = [](IntVec x, IntVec factor) FERRULE_LAMBDA {
      const auto product = hn::MulEven(x, factor) + hn::Set(kLongs, 1 << 30);
      return hn::BitCast(kInts, kRoundsOnce ? product : product + product);
    };
    const IntVec odd = high_half(hn::Shuffle2301(sum), hn::Shuffle2301(factor_));
    const IntVec high = hn::OddEven(odd, hn::Shuffle2301(high_half(sum, factor_)));
    return kRoundsOnce ? (high + (mask_ - under_half_)) >> shift_ : shift(high);
  }

  /// The same as the call with `byte << 20`, for a difference of two bytes.
  HWY_INLINE IntVec of_byte(IntVec byte) const {
    const IntVec low = byte * hn::And(factor_, splat_int(0x7FF)) + splat_int(0x400);
    return shift(byte * hn::ShiftRight<11>(factor_) + hn::ShiftRight<11>(low));
  }

 private:
  /// Ties go away from zero.
  HWY_INLINE IntVec shift(IntVec x) const {
    const auto rounds_up = hn::Gt(hn::And(x, mask_), under_half_ - hn::ShiftRight<31>(x));
    return hn::IfThenElse(rounds_up, (x >> shift_) + splat_int(1), x >> shift_);
  }

  IntVec factor_;
  IntVec shift_;
  IntVec mask_;
  IntVec under_half_;
};

/// A whole `Rescaling`, for one vector of columns.
template <Rounding kRounding>
class Rescaler {
 public:
  HWY_INLINE Rescaler(const Rescaling& r, int64_t column)
      : scale_(r, column),
        zero_point_(splat_int(r.zero_point)),
        low_(splat_int(r.low - r.zero_point)),
        high_(splat_int(r.high - r.zero_point)) {}

  HWY_INLINE IntVec operator()(IntVec sum) const { return hn::Min(hn::Max(scale_(sum), low_), high_) + zero_point_; }

 private:
  std::conditional_t<kRounding == Rounding::fixed_point, FixedScaler<false>, FloatScaler> scale_;
  IntVec zero_point_;
  IntVec low_;
  IntVec high_;
};

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
