// Narrow integers in lanes of 32 bits, and the rescaling of sums to them.
#if defined(FERRULE_SIMD_INTEGERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_INTEGERS_INL_H
#undef FERRULE_SIMD_INTEGERS_INL_H
#else
#define FERRULE_SIMD_INTEGERS_INL_H
#endif

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

constexpr hn::RebindToUnsigned<Floats> kUnsigned;

HWY_INLINE IntVec load_ints(const int32_t* from) { return hn::LoadU(kInts, from); }
HWY_INLINE Vec to_float(Vec lanes) { return hn::ConvertTo(kFloats, as_ints(lanes)); }

/// For floats that are whole numbers in the range of int32. Highway's conversion would spend time on the others.
HWY_INLINE IntVec to_whole(Vec x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return {_mm512_cvttps_epi32(x.raw)};
#else
  return hn::ConvertTo(kInts, x);
#endif
}

/// Rounds a float that is well within the range of int32, with ties to even, and adds an integer.
HWY_INLINE IntVec nearest(Vec x, IntVec addend = splat_int(0)) {
  constexpr float kRounder = 0x1.8p23F;
  return as_ints(x + splat(kRounder)) + (addend - as_ints(splat(kRounder)));
}

// Vectors of narrow elements. The last few of a row go through a buffer, unless the processor has masks for them.

template <class T>
HWY_NOINLINE IntVec load_few(const T* from, int64_t count) {
  T buffer[kLanes] = {};
  std::memcpy(buffer, from, count * sizeof(T));
  return hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<T, Floats>(), buffer));
}

template <class T, class Access>
HWY_INLINE IntVec load_narrow(const T* from, Access at) {
  constexpr hn::Rebind<T, Floats> kNarrow;
  if constexpr (std::same_as<Access, Whole>) {
    return hn::PromoteTo(kInts, hn::LoadU(kNarrow, from));
  } else if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) {
    return hn::PromoteTo(kInts, hn::MaskedLoad(hn::FirstN(kNarrow, at.count()), kNarrow, from));
  } else {
    return load_few(from, at.count());
  }
}

template <class T, class Access>
HWY_INLINE void store_narrow(IntVec v, T* to, Access at) {
  constexpr hn::Rebind<T, Floats> kNarrow;
  const auto narrow = hn::TruncateTo(kNarrow, hn::BitCast(kUnsigned, v));
  if constexpr (std::same_as<Access, Whole>) {
    hn::StoreU(narrow, kNarrow, to);
  } else if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) {
    hn::BlendedStore(narrow, hn::FirstN(kNarrow, at.count()), kNarrow, to);
  } else {
    T buffer[kLanes];
    hn::StoreU(narrow, kNarrow, buffer);
    std::memcpy(to, buffer, at.count() * sizeof(T));
  }
}

/// A `Rescaling` in registers, for one vector of columns.
template <Rounding kRounding>
class Rescaler {
 public:
  HWY_INLINE Rescaler(const Rescaling& r, int64_t column)
      : factor_(load_ints(&r.factors[column])),
        shift_(load_ints(&r.shifts[column])),
        zero_point_(splat_int(r.zero_point)),
        low_(splat_int(r.low - r.zero_point)),
        high_(splat_int(r.high - r.zero_point)) {}

  HWY_INLINE IntVec round(Vec steps) const {
    return nearest(clamp(steps, hn::ConvertTo(kFloats, low_), hn::ConvertTo(kFloats, high_)), zero_point_);
  }

  HWY_INLINE IntVec operator()(IntVec sum) const {
    if constexpr (kRounding == Rounding::float_product) {
      return round(hn::ConvertTo(kFloats, sum) * as_lanes(factor_));
    } else {
      constexpr hn::Repartition<int64_t, Floats> kLongs;
      const auto odd_of = [&](IntVec v) FERRULE_LAMBDA { return hn::Shuffle2301(v); };
      const auto half = hn::Set(kLongs, 1 << 30);
      const IntVec even = hn::BitCast(kInts, hn::ShiftLeft<1>(hn::MulEven(sum, factor_) + half));
      const IntVec odd = hn::BitCast(kInts, hn::ShiftLeft<1>(hn::MulEven(odd_of(sum), odd_of(factor_)) + half));
      const IntVec high = hn::OddEven(odd, odd_of(even));
      // Ties go away from zero.
      const IntVec mask = (splat_int(1) << shift_) - splat_int(1);
      const IntVec threshold = hn::ShiftRight<1>(mask) - hn::ShiftRight<31>(high);
      const IntVec rounded = (high >> shift_) - hn::VecFromMask(kInts, hn::Gt(hn::And(high, mask), threshold));
      return hn::Min(hn::Max(rounded, low_), high_) + zero_point_;
    }
  }

 private:
  IntVec factor_;
  IntVec shift_;
  IntVec zero_point_;
  IntVec low_;
  IntVec high_;
};

/// Stores one vector of a layer's columns as bytes.
template <Rounding kRounding>
struct ByteEnding {
  HWY_INLINE ByteEnding(const Rescaling* rescaling, int64_t column) : rescale(*rescaling, column) {}

  template <class Access>
  HWY_INLINE void store(IntVec sum, void* out, int64_t index, Access at) const {
    store_narrow(rescale(sum), static_cast<uint8_t*>(out) + index, at);
  }

  Rescaler<kRounding> rescale;
};

/// The same for a layer whose result is its sums.
struct SumEnding {
  HWY_INLINE SumEnding(const Rescaling* /*none*/, int64_t /*column*/) {}

  template <class Access>
  HWY_INLINE void store(IntVec sum, void* out, int64_t index, Access at) const {
    at.store(as_lanes(sum), static_cast<float*>(out) + index);
  }
};

/// Calls `visit<Ending>()` with the ending for a layer's rescaling, which may be null.
template <class Visit>
HWY_INLINE void with_ending(const Rescaling* rescaling, const Visit& visit) {
  if (rescaling == nullptr) return visit.template operator()<SumEnding>();
  if (rescaling->rounding == Rounding::fixed_point)
    return visit.template operator()<ByteEnding<Rounding::fixed_point>>();
  visit.template operator()<ByteEnding<Rounding::float_product>>();
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
