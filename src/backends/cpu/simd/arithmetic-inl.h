// The multiply-add of each arithmetic, on words of 32 bits.
#if defined(FERRULE_SIMD_ARITHMETIC_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_ARITHMETIC_INL_H
#undef FERRULE_SIMD_ARITHMETIC_INL_H
#else
#define FERRULE_SIMD_ARITHMETIC_INL_H
#endif

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

struct Float32 {
  static HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) { return hn::MulAdd(a, b, sum); }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
/// Pairs of int16 into int32. It is assembly because Highway cannot choose VNNI apart from the vectors' width, and
/// because GCC wraps the intrinsic in register copies that halve its speed.
template <bool kVnni>
struct Int16 {
  static HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    if constexpr (kVnni && HWY_TARGET != HWY_AVX2) {
      asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    } else if constexpr (kVnni) {
      asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
    } else {
      Vec pairs;
      asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum.raw), "=&v"(pairs.raw) : "v"(a.raw), "v"(b.raw));
    }
    return sum;
  }
};

struct Int8Vnni {
  static HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    if constexpr (HWY_TARGET != HWY_AVX2) {
      asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    } else {
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
    }
    return sum;
  }
};
#elif HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128
/// It is assembly so that the rest of the file still runs on processors without it.
struct Int8Dot {
  static HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    asm(
#ifndef __ARM_FEATURE_DOTPROD
        ".arch armv8.2-a+dotprod\n\t"  // GNU's assembler does not take the extension alone.
#endif
        "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  }
};
#endif

/// Pairs of bytes that were widened to 16 bits. x86's own product of bytes would saturate.
struct WideBytes {
  static HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    [[maybe_unused]] constexpr hn::Repartition<int16_t, Floats> kPairs;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    return Int16<false>::add_product(a, b, sum);
#elif HWY_ARCH_X86
    IntVec unused = hn::Zero(kInts);
    const IntVec pairs =
        hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(kPairs, a), hn::BitCast(kPairs, b), hn::Zero(kInts), unused);
    return in_register(as_lanes(as_ints(sum) + pairs));
#else
    const IntVec products = hn::BitCast(kInts, hn::BitCast(kPairs, a) * hn::BitCast(kPairs, b));  // Each fits.
    return in_register(
        as_lanes(as_ints(sum) + hn::ShiftRight<16>(products) + hn::ShiftRight<16>(hn::ShiftLeft<16>(products))));
#endif
  }
};

/// Four bytes by four, with no instruction for it.
struct Int8 {
  static HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    const auto shorts = [](Vec v) FERRULE_LAMBDA { return hn::BitCast(hn::Repartition<int16_t, Floats>(), v); };
    const auto add = [&](auto x, auto y) FERRULE_LAMBDA {
      sum = WideBytes::add_product(hn::BitCast(kFloats, x), hn::BitCast(kFloats, y), sum);
    };
    add(hn::And(as_ints(a), splat_int(0x00FF00FF)), hn::ShiftRight<8>(hn::ShiftLeft<8>(shorts(b))));
    add(hn::ShiftRight<8>(hn::BitCast(hn::Repartition<uint16_t, Floats>(), a)), hn::ShiftRight<8>(shorts(b)));
    return sum;
  }
};

/// Returns `visit(arithmetic)` for the processor's dot product of bytes, or for `Otherwise` if it has none.
template <class Otherwise, class Visit>
HWY_INLINE auto with_byte_arithmetic(const Visit& visit) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (processor().has_vnni) return visit(Int8Vnni());
#elif HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128
  if (processor().has_arm_dot) return visit(Int8Dot());
#endif
  return visit(Otherwise());
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
