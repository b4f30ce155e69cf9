// The register tile: one template for every arithmetic, height and width.
#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/tile.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

// Each arithmetic multiplies 32-bit words of A, broadcast, by vectors of B.

struct Float32 {
  static constexpr Arithmetic kKind = Arithmetic::float32;
  static HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) { return hn::MulAdd(a, b, sum); }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
/// Pairs of int16 into int32. It is assembly because Highway cannot choose VNNI apart from the vectors' width, and
/// because GCC wraps the intrinsic in register copies that halve its speed.
template <bool kVnni>
struct Int16 {
  static constexpr Arithmetic kKind = Arithmetic::int16;
  static HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    if constexpr (HWY_TARGET != HWY_AVX2) {
      asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    } else if constexpr (kVnni) {
      asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
    } else {
      Vec pairs;
      asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum.raw), "=&x"(pairs.raw) : "x"(a.raw), "x"(b.raw));
    }
    return sum;
  }
};

struct Int8Vnni {
  static constexpr Arithmetic kKind = Arithmetic::int8;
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
/// Arm's dot product takes two signed operands, so 128 comes off each byte of A, and the sums start with what that
/// loses. It is assembly so that the rest of the file still runs on processors without it.
struct Int8Dot {
  static constexpr Arithmetic kKind = Arithmetic::int8;
  static HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    const Vec centered = hn::Xor(a, as_lanes(splat_int(static_cast<int32_t>(0x80808080))));
    asm(
#ifndef __ARM_FEATURE_DOTPROD
        ".arch armv8.2-a+dotprod\n\t"  // GNU's assembler does not take the extension alone.
#endif
        "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(centered.raw), "w"(b.raw));
    return sum;
  }

  /// Stores the first sums, which cancel what rows of zeros would give.
  template <int kVectors>
  static HWY_INLINE void start_sums(const Panel& p, float* out) {
    Vec sums[kVectors];
    for (Vec& sum : sums) sum = zero();
    const float* b = p.b;
    for (const Run& run : p.runs) {
      for (int64_t k = 0; k < run.length; ++k, b += p.b_pitch) {
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[v] = add_product(zero(), load(b + v * kLanes), sums[v]);
      }
    }
    for (int v = 0; v < kVectors; ++v) store(as_lanes(hn::Neg(as_ints(sums[v]))), out + v * kLanes);
  }
};
#endif

/// The same sums with no instruction for them. x86's own product of bytes would saturate, so they are widened first.
struct Int8 {
  static constexpr Arithmetic kKind = Arithmetic::int8;
  static HWY_INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    constexpr hn::Repartition<int16_t, Floats> kShorts;
    constexpr hn::Repartition<uint16_t, Floats> kUnsigned;
    const auto low_a = hn::And(hn::BitCast(kShorts, a), hn::Set(kShorts, 0xFF));
    const auto high_a = hn::BitCast(kShorts, hn::ShiftRight<8>(hn::BitCast(kUnsigned, a)));
    const auto low_b = hn::ShiftRight<8>(hn::ShiftLeft<8>(hn::BitCast(kShorts, b)));
    const auto high_b = hn::ShiftRight<8>(hn::BitCast(kShorts, b));
    return in_register(as_lanes(as_ints(sum) + add_pair_products(low_a, low_b) + add_pair_products(high_a, high_b)));
  }

  /// A product of two bytes always fits in 16 bits.
  template <class Shorts>
  static HWY_INLINE IntVec add_pair_products(Shorts a, Shorts b) {
#if HWY_ARCH_X86
    IntVec unused = hn::Zero(kInts);
    return hn::ReorderWidenMulAccumulate(kInts, a, b, hn::Zero(kInts), unused);
#else
    const IntVec products = hn::BitCast(kInts, a * b);
    return hn::ShiftRight<16>(products) + hn::ShiftRight<16>(hn::ShiftLeft<16>(products));
#endif
  }
};

/// Narrow tiles are taller, to keep enough sums in flight; beyond eight rows their pointers would not fit in registers.
constexpr int kTallest = 8;
constexpr int most_rows(int vectors) { return vectors == kPanelVectors ? 6 : kTallest; }

/// Adds the residual, clamps and stores a tile.
template <int kRows, int kVectors, class Last>
HWY_INLINE void finish_tile(const Vec (&sums)[kRows][kVectors], const Panel& p, int64_t row, Last last) {
  const Vec low = splat(p.epilogue.low);
  const Vec high = splat(p.epilogue.high);
  const int64_t pitch = p.c.pitch;
  const int64_t addend_pitch = p.epilogue.addend_pitch;
  const bool adds = p.epilogue.addend != nullptr;
  const float* addend = p.epilogue.addend + (adds ? row * addend_pitch : 0);
  float* c = p.c.data + row * pitch;
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r, c += pitch) {
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const bool is_last = v == kVectors - 1;
      Vec sum = sums[r][v];
      if (adds) sum += is_last ? last.load(addend + v * kLanes) : load(addend + v * kLanes);
      sum = clamp(sum, low, high);
      is_last ? last.store(sum, c + v * kLanes) : store(sum, c + v * kLanes);
    }
    if (adds) addend += addend_pitch;
  }
}

/// Computes tiles from `row` on, and returns where the prefetching has got to.
template <class Math, int kRows, int kVectors>
HWY_NOINLINE const std::byte* multiply_tiles(const Panel& p, int64_t row, int64_t tiles, const std::byte* ahead,
                                             int64_t ahead_step) {
  constexpr bool kIsRounded = Math::kKind == Arithmetic::int16;
  static constexpr float kNoBias[kPanel] = {};
  const float* bias = p.epilogue.bias != nullptr ? p.epilogue.bias : kNoBias;
  const int64_t b_pitch = p.b_pitch;
  constexpr bool kHasStart = requires(float* out) { Math::template start_sums<kVectors>(p, out); };
  [[maybe_unused]] float start[kPanel];
  if constexpr (kHasStart) {
    Math::template start_sums<kVectors>(p, start);
    bias = start;
  }
  constexpr bool kStartsAtZero = Math::kKind != Arithmetic::float32 && !kHasStart;
  for (; tiles > 0; --tiles, row += kRows) {
    Vec sums[kRows][kVectors];
    const float* a[kRows];
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      a[r] = p.row_starts != nullptr ? p.a + p.row_starts[row + r]
             : r == 0                ? p.a + row * p.a_pitch
                                     : a[r - 1] + p.a_pitch;
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = kStartsAtZero ? zero() : r == 0 ? load(bias + v * kLanes) : sums[0][v];
      }
    }

    const float* b = p.b;
    const Run* run = p.runs.data();
    int64_t k = 0;
    do {
      k = run->offset;
      const int64_t end = k + run->length - (kIsRounded ? 1 : 0);
      do {
        Vec weights[kVectors];
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) weights[v] = in_register(load(b + v * kLanes));
        if constexpr (kRows > 2) {
          __builtin_prefetch(ahead, 0, 2);
        } else {  // So few rows use weights as fast as memory can bring them.
          FERRULE_UNROLL
          for (int line = 0; line < kVectors * kLanes; line += 16) __builtin_prefetch(b + line + 2048, 0, 2);
        }
        FERRULE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const Vec input = splat(a[r][k]);
          FERRULE_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[r][v] = Math::add_product(input, weights[v], sums[r][v]);
        }
        b += b_pitch;
        ahead += ahead_step;
      } while (++k < end);
    } while (!kIsRounded && ++run != p.runs.data() + p.runs.size());

    if constexpr (kIsRounded) {  // There is just one run, and on both sides it ends with its steps.
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec step = in_register(load(b + v * kLanes));
        const Vec offset = in_register(load(bias + v * kLanes));
        FERRULE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          sums[r][v] =
              hn::MulAdd(hn::ConvertTo(kFloats, hn::BitCast(kInts, sums[r][v])) * step, splat(a[r][k]), offset);
        }
      }
    }
    if constexpr (Math::kKind == Arithmetic::int8) {
      float* c = p.c.data + row * p.c.pitch;
      FERRULE_UNROLL
      for (int r = 0; r < kRows; ++r, c += p.c.pitch) {
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) store(sums[r][v], c + v * kLanes);
      }
    } else {
      const int64_t tail = p.c.columns & (kLanes - 1);
      tail == 0 ? finish_tile(sums, p, row, Whole()) : finish_tile(sums, p, row, Part(tail));
    }
  }
  return ahead;
}

using Tiles = decltype(&multiply_tiles<Float32, 1, 1>);

/// By width, then by height.
template <class Math>
constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array<Tiles, sizeof...(kIndex)>{
      &multiply_tiles<Math, std::min(kIndex % kTallest + 1, most_rows(kIndex / kTallest + 1)),
                      kIndex / kTallest + 1>...};
}(std::make_integer_sequence<int, kTallest * kPanelVectors>());

const Tiles* tiles_for(Arithmetic arithmetic) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (arithmetic == Arithmetic::int16) {
    return processor().has_vnni ? kTiles<Int16<true>>.data() : kTiles<Int16<HWY_TARGET != HWY_AVX2>>.data();
  }
  if (arithmetic == Arithmetic::int8 && processor().has_vnni) return kTiles<Int8Vnni>.data();
#elif HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128
  if (arithmetic == Arithmetic::int8 && processor().has_arm_dot) return kTiles<Int8Dot>.data();
#endif
  return arithmetic == Arithmetic::int8 ? kTiles<Int8>.data() : kTiles<Float32>.data();
}

}  // namespace

void multiply_panel(const Panel& p) {
  const auto vectors = static_cast<int>(ceil_div(p.c.columns, kLanes));
  const auto rows = static_cast<uint32_t>(p.c.rows);
  // Tiles are of two neighbouring heights, since a last one of a single row would run far below the peak.
  const uint32_t tiles = vectors == kPanelVectors ? (rows + most_rows(kPanelVectors) - 1) / most_rows(kPanelVectors)
                                                  : (rows + kTallest - 1) / kTallest;
  const int64_t height = rows / tiles;
  const int64_t taller = rows % tiles;
  int64_t ahead_step = 0;
  if (p.ahead_bytes > 0) {
    int64_t steps = 0;
    for (const Run& run : p.runs) steps += run.length * tiles;
    ahead_step = std::min<int64_t>((p.ahead_bytes + steps - 1) / steps, 64);
  }
  const Tiles* of_width = tiles_for(p.arithmetic) + ptrdiff_t{vectors - 1} * kTallest;
  const std::byte* ahead = p.ahead_bytes > 0 ? p.ahead : reinterpret_cast<const std::byte*>(p.b);
  if (taller > 0) ahead = of_width[height](p, 0, taller, ahead, ahead_step);
  of_width[height - 1](p, taller * (height + 1), tiles - taller, ahead, ahead_step);
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
