// The inner loop of the register tile, for every arithmetic.
#if defined(FERRULE_SIMD_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_TILE_INL_H
#undef FERRULE_SIMD_TILE_INL_H
#else
#define FERRULE_SIMD_TILE_INL_H
#endif

#include <cstring>

#include "backends/cpu/simd/arithmetic-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

/// Narrow tiles are taller, to keep enough sums in flight; beyond eight rows their pointers would not fit in registers.
constexpr int kTallest = kIsRare ? 4 : 8;
constexpr int most_rows(int vectors) { return vectors == kPanelVectors && !kIsRare ? 6 : kTallest; }

HWY_INLINE Vec splat_word(const void* unaligned) {
  float word = 0;
  std::memcpy(&word, unaligned, sizeof word);
  return splat(word);
}

/// Where some rows of A start.
template <class Unit, int kRows>
HWY_INLINE void find_rows(const Unit* first, int64_t pitch, const int64_t* starts, int64_t row,
                          const Unit* (&a)[kRows]) {
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r)
    a[r] = starts != nullptr ? first + starts[row + r] : r == 0 ? first + row * pitch : a[r - 1] + pitch;
}

/// Memory to bring into the cache, a step for each row of B.
struct Ahead {
  const std::byte* at;
  int64_t step;

  /// Spreads some bytes over so many rows of B. With none, it stays on `idle`.
  static Ahead of(const void* start, int64_t bytes, int64_t rows, const void* idle) {
    if (bytes == 0) return {static_cast<const std::byte*>(idle), 0};
    return {static_cast<const std::byte*>(start), std::min<int64_t>(ceil_div(bytes, rows), 64)};
  }
};

/// Adds the products of a run of words of each row of A, from `k` to `end`, with the next rows of B.
template <class Math, class Unit, int kRows, int kVectors>
HWY_INLINE void add_run(const Unit* const (&a)[kRows], int64_t k, int64_t end, const float*& b, int64_t b_pitch,
                        Ahead& ahead, Vec (&sums)[kRows][kVectors]) {
  do {
    Vec weights[kVectors];
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) weights[v] = in_register(load(b + v * kLanes));
    if constexpr (kRows > 2) {
      __builtin_prefetch(ahead.at, 0, 2);
    } else {  // So few rows use weights as fast as memory can bring them.
      FERRULE_UNROLL
      for (int line = 0; line < kVectors * kLanes; line += 16) __builtin_prefetch(b + line + 2048, 0, 2);
    }
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vec input = splat_word(a[r] + k);
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Math::add_product(input, weights[v], sums[r][v]);
    }
    b += b_pitch;
    ahead.at += ahead.step;
    k += 4 / sizeof(Unit);
  } while (k < end);
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
