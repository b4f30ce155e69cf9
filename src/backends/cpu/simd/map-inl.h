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

/// Fills a block from a source that repeats. A function's only source seldom does, so its loop does not allow for it.
Source spread(const Source& in, const Block& out);

/// Fills a block with a function of one vector from each source.
template <size_t... kSource, class Function>
HWY_NOINLINE bool map_sources(const Block out, const Source* given, const Function function) {
  constexpr size_t kCount = sizeof...(kSource);
  const Source sources[] = {(kCount == 1 && given->repeats ? spread(*given, out) : given[kSource])...};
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

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MAP1(formula) map_sources<0>(out, in, [=](Vec x) FERRULE_LAMBDA { return formula; })
#define MAP2(formula) map_sources<0, 1>(out, in, [=](Vec x, Vec y) FERRULE_LAMBDA { return formula; })
// NOLINTEND(bugprone-macro-parentheses)

/// The part of `apply` for integers.
bool rescale(const Rescaling& op, const Block& out, const Source* sources);

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
