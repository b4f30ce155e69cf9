// The tiles of Winograd's F(4,3), for floats and for bytes.
#if defined(FERRULE_SIMD_WINOGRAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_WINOGRAD_INL_H
#undef FERRULE_SIMD_WINOGRAD_INL_H
#else
#define FERRULE_SIMD_WINOGRAD_INL_H
#endif

#include <algorithm>
#include <array>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

/// Some neighbouring tiles of 4x4 outputs, in row-major order.
struct Tiles {
  int64_t first_line;
  int64_t across;
  int64_t first;
  int64_t count;

  int64_t top(int64_t tile) const { return first_line + (first + tile) / across * 4; }
  int64_t left(int64_t tile) const { return (first + tile) % across * 4; }
};

/// Calls `visit(tiles, the most in any call)` to cover a sweep in even blocks.
template <class Visit>
HWY_INLINE void for_each_block(const Sweep& s, int64_t tiles_at_once, const Visit& visit) {
  const int64_t across = ceil_div(s.x.output, 4);
  const int64_t total = across * ceil_div(s.rows.size(), 4);
  const int64_t block = ceil_div(total, ceil_div(total, tiles_at_once));
  for (int64_t first = 0; first < total; first += block)
    visit(Tiles{s.rows.begin, across, first, std::min(block, total - first)}, block);
}

/// The 6x6 pixels that a tile reads.
template <class T>
HWY_INLINE void find_pixels(const Sweep& s, int64_t top, int64_t left, const T* padding, const T* (&pixels)[6][6]) {
  const int64_t bottom = std::min(s.y.input, s.y.start(s.rows.end) + 2);  // Later rows may not exist yet.
  const auto* in = reinterpret_cast<const T*>(s.in);
  for (int i = 0; i < 6; ++i) {
    for (int j = 0; j < 6; ++j) {
      const int64_t y = s.y.start(top) + i;
      const int64_t x = s.x.start(left) + j;
      pixels[i][j] = y >= 0 && y < bottom && x >= 0 && x < s.x.input ? in + (y * s.x.input + x) * s.in_pitch : padding;
    }
  }
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
