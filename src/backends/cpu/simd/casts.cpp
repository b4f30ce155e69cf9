// Loops from one type to another.
#include <bit>
#include <cmath>

#include "backends/cpu/simd/loops.h"
#include "core/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/casts.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

// Half precision. Both kinds round to nearest, with ties to even.

constexpr hn::Rebind<uint16_t, Floats> kHalves;
using HalfVec = hn::Vec<decltype(kHalves)>;

HWY_INLINE HalfVec low_halves(IntVec bits) {
  return hn::TruncateTo(kHalves, hn::BitCast(hn::RebindToUnsigned<Floats>(), bits));
}

HWY_INLINE HalfVec to_bfloat16(Vec x) {
  const IntVec bits = as_ints(x);
  const IntVec rounded = bits + splat_int(0x7FFF) + hn::And(hn::ShiftRight<16>(bits), splat_int(1));
  return low_halves(hn::ShiftRight<16>(as_ints(hn::IfThenElse(hn::IsNaN(x), splat(NAN), as_lanes(rounded)))));
}

HWY_INLINE Vec from_bfloat16(HalfVec bits) { return as_lanes(hn::ShiftLeft<16>(hn::PromoteTo(kInts, bits))); }

/// Elsewhere, Highway's conversions lose infinities and NaNs.
constexpr bool kHasFloat16 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
constexpr hn::Rebind<hwy::float16_t, Floats> kFloat16s;

HWY_INLINE HalfVec to_float16(Vec x) {
  if constexpr (kHasFloat16) return hn::BitCast(kHalves, hn::DemoteTo(kFloat16s, x));
  // Adding a power of two 13 places up makes the processor round the fraction, and leaves it in the low bits.
  const Vec magnitude = hn::Min(hn::Abs(x), splat(65536));
  const IntVec exponent = hn::Max(hn::And(as_ints(magnitude), splat_int(0x7F800000)), splat_int(113 << 23));
  const IntVec big = exponent + splat_int(13 << 23);
  const IntVec code = as_ints(magnitude + as_lanes(big)) - big + hn::ShiftRight<13>(exponent - splat_int(113 << 23));
  const IntVec sign = hn::And(hn::ShiftRight<16>(as_ints(x)), splat_int(0x8000));
  return low_halves(hn::Or(sign, as_ints(hn::IfThenElse(hn::IsNaN(x), as_lanes(splat_int(0x7E00)), as_lanes(code)))));
}

HWY_INLINE Vec from_float16(HalfVec half) {
  if constexpr (kHasFloat16) return hn::PromoteTo(kFloats, hn::BitCast(kFloat16s, half));
  const IntVec bits = hn::PromoteTo(kInts, half);
  const IntVec magnitude = hn::And(bits, splat_int(0x7FFF));
  const IntVec bias = hn::IfThenElse(hn::Gt(magnitude, splat_int(0x7BFF)), splat_int(224 << 23), splat_int(112 << 23));
  const IntVec tiny = as_ints(hn::ConvertTo(kFloats, magnitude) * splat(0x1p-24F));
  const IntVec value = hn::IfThenElse(hn::Lt(magnitude, splat_int(0x400)), tiny, hn::ShiftLeft<13>(magnitude) + bias);
  return as_lanes(hn::Or(value, hn::ShiftLeft<16>(hn::And(bits, splat_int(0x8000)))));
}

template <class From, class To>
Found plain_cast() {
  return each<From>([](auto x) { return static_cast<To>(x); });
}

template <class From, class To>
Found truncation() {
  // Only AVX-512 and Arm make int64 of floats, so smaller numbers are worth sending through int32.
  return guarded<2, From>([](From x) { return std::abs(x) < From{0x1p31}; },
                          [](From x) { return static_cast<To>(static_cast<int32_t>(x)); },
                          [](From x) { return convert<To>(x); });
}

template <std::floating_point From>
Found cast_from(DType to) {
  if constexpr (std::same_as<From, float>) {
    if (to == DType::f16)
      return each_vector<1, Floats, uint16_t, float>([](Vec x) FERRULE_LAMBDA { return to_float16(x); });
    if (to == DType::bf16)
      return each_vector<1, Floats, uint16_t, float>([](Vec x) FERRULE_LAMBDA { return to_bfloat16(x); });
    if (to == DType::f64) return plain_cast<float, double>();
    if (to == DType::i16) return truncation<float, int16_t>();
    if (to == DType::u16) return truncation<float, uint16_t>();
  } else {
    if (to == DType::f32) return plain_cast<double, float>();
  }
  switch (to) {
    case DType::i8: return truncation<From, int8_t>();
    case DType::u8: return truncation<From, uint8_t>();
    case DType::i32: return truncation<From, int32_t>();
    case DType::i64: return truncation<From, int64_t>();
    case DType::boolean: return plain_cast<From, bool>();
    default: return nullptr;
  }
}

template <std::integral From>
Found cast_from(DType to) {
  if (to == DType::f32) return plain_cast<From, float>();
  if (to == DType::f64) return plain_cast<From, double>();
  if (to == DType::boolean) return plain_cast<From, bool>();
  switch (is_integer(to) ? bits_of(to) : 0) {
    case 8: return plain_cast<From, uint8_t>();
    case 16: return std::same_as<From, int32_t> ? plain_cast<int32_t, uint16_t>() : nullptr;
    case 32: return plain_cast<From, uint32_t>();
    case 64: return plain_cast<From, uint64_t>();
    default: return nullptr;
  }
}

template <class T, bool kTiesAway>
Found quantization() {
  using Codes = hn::Rebind<T, Floats>;
  const auto formula = [](Vec x, Vec scale, hn::Vec<Codes> zero_point) FERRULE_LAMBDA {
    x = x / scale;
    if (kTiesAway) {
      x = clamp(x, splat(-0x1p20F), splat(0x1p20F));  // An infinity has no fraction.
      x = hn::Trunc(x) + hn::Trunc((x - hn::Trunc(x)) * splat(2));
    }
    const IntVec zero_code = hn::PromoteTo(kInts, zero_point);
    const auto bound = [&](T code) FERRULE_LAMBDA { return hn::ConvertTo(kFloats, splat_int(code) - zero_code); };
    const Vec steps = hn::Min(hn::Max(x, bound(hwy::LowestValue<T>())), bound(hwy::HighestValue<T>()));
    IntVec code = as_ints(steps + splat(0x1.8p23F)) + zero_code;  // That leaves the nearest integer in the low bits.
    // On x86 a NaN has become the least code, which is right if that is 0.
    if (!HWY_ARCH_X86 || std::signed_integral<T>) code = hn::IfThenElseZero(hn::RebindMask(kInts, hn::Eq(x, x)), code);
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats>(), code);
    return hn::BitCast(Codes(), hn::TruncateTo(hn::RebindToUnsigned<Codes>(), bits));
  };
  return each_scaled<3, T, float, float, T>(formula);
}

template <class T>
Found dequantization() {
  const auto formula = [](auto x, Vec scale, auto zero_point) FERRULE_LAMBDA {
    if constexpr (sizeof(T) == 4) {
      return (hn::ConvertTo(kFloats, x) - hn::ConvertTo(kFloats, zero_point)) * scale;
    } else {
      return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, x) - hn::PromoteTo(kInts, zero_point)) * scale;
    }
  };
  return each_scaled<1, float, T, float, T>(formula);
}

/// Calls `visit` with a zero of the type, if it is an integer of 8 or 16 bits.
template <class Visit>
Found visit_codes(DType type, const Visit& visit) {
  switch (type) {
    case DType::u8: return visit(uint8_t{});
    case DType::i8: return visit(int8_t{});
    case DType::u16: return visit(uint16_t{});
    case DType::i16: return visit(int16_t{});
    default: return nullptr;
  }
}

}  // namespace

Found cast_loop(DType from, DType to) {
  switch (from) {
    case DType::f32: return cast_from<float>(to);
    case DType::f64: return cast_from<double>(to);
    case DType::boolean: return cast_from<bool>(to);
    case DType::u8: return cast_from<uint8_t>(to);
    case DType::i8: return cast_from<int8_t>(to);
    case DType::i32: return cast_from<int32_t>(to);
    case DType::i64: return cast_from<int64_t>(to);
    case DType::u64: return is_float(to) ? nullptr : cast_from<int64_t>(to);
    default: break;
  }
  // The other types only widen.
  if (from == DType::f16 && to == DType::f32)
    return each_vector<1, Floats, float, uint16_t>([](HalfVec x) FERRULE_LAMBDA { return from_float16(x); });
  if (from == DType::bf16 && to == DType::f32)
    return each_vector<1, Floats, float, uint16_t>([](HalfVec x) FERRULE_LAMBDA { return from_bfloat16(x); });
  if (from == DType::i16 && to == DType::i32) return plain_cast<int16_t, uint32_t>();
  if (from == DType::u16 && to == DType::i32) return plain_cast<uint16_t, uint32_t>();
  if (from == DType::u32 && to == DType::i64) return plain_cast<uint32_t, uint64_t>();
  return nullptr;
}

Found round_to_odd_loop() {
  return each<double>([](double x) {
    const auto nearest = static_cast<float>(x);
    const uint32_t toward_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(double{nearest}) > std::abs(x) ? 1 : 0);
    return toward_zero | (nearest != x ? 1 : 0);
  });
}

Found quantize_loop(DType to, bool ties_away) {
  return visit_codes(to, [=]<class T>(T) { return ties_away ? quantization<T, true>() : quantization<T, false>(); });
}

Found dequantize_loop(DType from) {
  if (from == DType::i32) return dequantization<int32_t>();
  return visit_codes(from, []<class T>(T) { return dequantization<T>(); });
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(const Loop*, cast_loop, (DType from, DType to), (from, to))
FERRULE_DISPATCH(const Loop*, round_to_odd_loop, (), ())
FERRULE_DISPATCH(const Loop*, quantize_loop, (DType to, bool ties_away), (to, ties_away))
FERRULE_DISPATCH(const Loop*, dequantize_loop, (DType from), (from))

}  // namespace ferrule::cpu::simd
#endif
