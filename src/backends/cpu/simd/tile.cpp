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

/// Calls `visit(sum, row, column, access)` for each vector of a tile.
template <int kRows, int kVectors, class Last, class Visit>
HWY_INLINE void for_each_sum(Vec (&sums)[kRows][kVectors], Last last, const Visit& visit) {
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    FERRULE_UNROLL
    for (int v = 0; v + 1 < kVectors; ++v) visit(sums[r][v], r, v * kLanes, Whole());
    visit(sums[r][kVectors - 1], r, (kVectors - 1) * kLanes, last);
  }
}

/// Adds the residual, clamps and stores a tile. A bound takes the same units as a product, so idle ones are left out.
template <int kRows, int kVectors, class Last>
HWY_INLINE void finish_tile(Vec (&sums)[kRows][kVectors], const Panel& p, int64_t row, Last last) {
  if (const int64_t pitch = p.epilogue.addend_pitch; p.epilogue.addend != nullptr) {
    for_each_sum(sums, last,
                 [pitch, addend = p.epilogue.addend + row * pitch](Vec& sum, int r, int64_t c, auto at)
                     FERRULE_LAMBDA { sum += at.load(addend + r * pitch + c); });
  }
  if (const float low = p.epilogue.low; low != -HUGE_VALF)
    for_each_sum(sums, last, [low](Vec& sum, int, int64_t, auto) FERRULE_LAMBDA { sum = at_least(splat(low), sum); });
  if (const float high = p.epilogue.high; high != HUGE_VALF)
    for_each_sum(sums, last, [high](Vec& sum, int, int64_t, auto) FERRULE_LAMBDA { sum = at_most(splat(high), sum); });
  for_each_sum(sums, last,
               [pitch = p.c.pitch, out = p.c.data + row * p.c.pitch](Vec sum, int r, int64_t c, auto at)
                   FERRULE_LAMBDA { at.store(sum, out + r * pitch + c); });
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
