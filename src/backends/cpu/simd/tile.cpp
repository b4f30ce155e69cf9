// The register tiles for float32 and int16, of every height and width.
#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/tile.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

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
HWY_NOINLINE Ahead multiply_tiles(const Panel& p, int64_t row, int64_t tiles, Ahead ahead) {
  constexpr bool kIsInt16 = !std::same_as<Math, Float32>;
  static constexpr float kNoBias[kPanel] = {};
  const float* bias = p.epilogue.bias != nullptr ? p.epilogue.bias : kNoBias;
  const int64_t b_pitch = p.b_pitch;
  const bool is_rounded = kIsInt16 && p.arithmetic == Arithmetic::int16;
  for (; tiles > 0; --tiles, row += kRows) {
    Vec sums[kRows][kVectors];
    const float* a[kRows];
    find_rows(p.a, p.a_pitch, p.row_starts, row, a);
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = kIsInt16 ? zero() : r == 0 ? load(bias + v * kLanes) : sums[0][v];
    }

    const float* b = p.b;
    const Run* run = p.runs.data();
    int64_t end = 0;
    do {
      end = run->offset + run->length - (is_rounded ? 1 : 0);
      add_run<Math>(a, run->offset, end, b, b_pitch, ahead, sums);
    } while (!kIsInt16 && ++run != p.runs.data() + p.runs.size());

    if (is_rounded) {  // There is just one run, and on both sides it ends with its steps.
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec step = in_register(load(b + v * kLanes));
        const Vec offset = in_register(load(bias + v * kLanes));
        FERRULE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          sums[r][v] =
              hn::MulAdd(hn::ConvertTo(kFloats, hn::BitCast(kInts, sums[r][v])) * step, splat(a[r][end]), offset);
        }
      }
    }
    if (kIsInt16 && !is_rounded) {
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

const Tiles* tiles_for([[maybe_unused]] Arithmetic arithmetic) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (arithmetic == Arithmetic::int16 || arithmetic == Arithmetic::whole_int16) {
    return processor().has_vnni ? kTiles<Int16<true>>.data() : kTiles<Int16<HWY_TARGET != HWY_AVX2>>.data();
  }
#endif
  return kTiles<Float32>.data();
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
  int64_t depth = 0;
  for (const Run& run : p.runs) depth += run.length;
  Ahead ahead = Ahead::of(p.ahead, p.ahead_bytes, depth * tiles, p.b);
  const Tiles* of_width = tiles_for(p.arithmetic) + ptrdiff_t{vectors - 1} * kTallest;
  if (taller > 0) ahead = of_width[height](p, 0, taller, ahead);
  of_width[height - 1](p, taller * (height + 1), tiles - taller, ahead);
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
