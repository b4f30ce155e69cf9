// The loop around every elementwise function.
#if defined(FERRULE_SIMD_MAP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_MAP_INL_H
#undef FERRULE_SIMD_MAP_INL_H
#else
#define FERRULE_SIMD_MAP_INL_H
#endif

#include <algorithm>
#include <utility>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

/// Fills a block with a function of one vector from each source.
template <size_t... kSource, class Function>
HWY_NOINLINE bool map_sources(const Block out, const Source* given, const Function function) {
  constexpr size_t kCount = sizeof...(kSource);
  if constexpr (kCount == 1) {
    if (given->repeats) {  // Rare, so the loop below does not allow for it.
      for (int64_t row = 0; row < out.rows; ++row) {
        std::fill_n(out.data + row * out.pitch, out.columns, given->data[row * given->pitch]);
      }
      const Source filled{out.data, out.pitch};
      return map_sources<kSource...>(out, &filled, function);
    }
  }
  const Source sources[] = {given[kSource]...};
  const bool is_flat =
      out.pitch == out.columns && ((sources[kSource].pitch == (sources[kSource].repeats ? 0 : out.columns)) && ...);
  const int64_t columns = is_flat ? out.rows * out.columns : out.columns;
  // A repeated element is read from a vector of copies, with an index that is masked to 0.
  float copies[kCount][kLanes];
  const int64_t masks[] = {(kCount > 1 && sources[kSource].repeats ? 0 : -1)...};
  for (int64_t row = 0; row < (is_flat ? 1 : out.rows); ++row) {
    const float* from[] = {(sources[kSource].data + row * sources[kSource].pitch)...};
    FERRULE_UNROLL
    for (size_t i = 0; i < kCount; ++i) {
      if (kCount > 1 && sources[i].repeats) store(splat(*std::exchange(from[i], copies[i])), copies[i]);
    }
    float* to = out.data + row * out.pitch;
    for_each_vector({0, columns}, [&](int64_t i, auto at) FERRULE_LAMBDA {
      at.store(function(at.load(from[kSource] + (i & masks[kSource]))...), to + i);
    });
  }
  return true;
}

HWY_INLINE Vec as_number(hn::Mask<Floats> condition) { return hn::IfThenElseZero(condition, splat(1)); }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MAP1(formula) map_sources<0>(out, in, [=](Vec x) FERRULE_LAMBDA { return formula; })
#define MAP2(formula) map_sources<0, 1>(out, in, [=](Vec x, Vec y) FERRULE_LAMBDA { return formula; })
// NOLINTEND(bugprone-macro-parentheses)

/// The part of `apply` for operations that take or make integers.
bool apply_to_integers(const Operation& operation, const Block& out, const Source* sources);

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
