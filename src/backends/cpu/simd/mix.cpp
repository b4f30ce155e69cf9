// Weighted sums of slices that lie anywhere, and sums of runs that overlap.
#include <algorithm>

#include "backends/cpu/simd/layers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/mix.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

template <int kVectors, class Access>
HWY_INLINE void mix_vectors(const float* in, const Tap* taps, int64_t count, float* out, Access at) {
  Vec sums[kVectors];
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) sums[v] = at.load(in + taps[0].offset + v * kLanes) * splat(taps[0].weight);
  for (int64_t i = 1; i < count; ++i) {
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v)
      sums[v] = hn::MulAdd(at.load(in + taps[i].offset + v * kLanes), splat(taps[i].weight), sums[v]);
  }
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) at.store(sums[v], out + v * kLanes);
}

}  // namespace

void mix(const float* in, std::span<const Tap> taps, int64_t count, int64_t slice, float* out) {
  const Tap* end = taps.data() + taps.size();
  if (slice == 1) {
    for (const Tap* tap = taps.data(); tap < end; tap += count) {
      float sum = in[tap[0].offset] * tap[0].weight;
      for (int64_t i = 1; i < count; ++i) sum += in[tap[i].offset] * tap[i].weight;
      *out++ = sum;
    }
    return;
  }
  const Part rest(slice % kLanes);
  for (const Tap* tap = taps.data(); tap < end; tap += count, out += slice) {
    int64_t i = 0;
    for (; i + 4 * kLanes <= slice; i += 4 * kLanes) mix_vectors<4>(in + i, tap, count, out + i, Whole());
    for (; i + kLanes <= slice; i += kLanes) mix_vectors<1>(in + i, tap, count, out + i, Whole());
    if (i < slice) mix_vectors<1>(in + i, tap, count, out + i, rest);
  }
}

void largest_tap(const float* in, std::span<const Tap> taps, float least, int64_t slice, float* out) {
  for_each_vector({0, slice}, [&](int64_t i, auto at) FERRULE_LAMBDA {
    Vec largest = splat(least);
    for (const Tap& tap : taps) largest = at_least(at.load(in + tap.offset + i) * splat(tap.weight), largest);
    at.store(largest, out + i);
  });
}

void add_runs(const Block& runs, int64_t start, int64_t step, std::span<float> out) {
  const float* run = runs.data;
  const int64_t pitch = runs.pitch;
  if (runs.columns == 1) {
    for (int64_t left = runs.rows; left > 0; --left, run += pitch, start += step) {
      if (static_cast<size_t>(start) < out.size()) out[start] += *run;
    }
    return;
  }
  for (int64_t left = runs.rows; left > 0; --left, run += pitch, start += step) {
    const Range inside = {std::max<int64_t>(-start, 0), std::min(runs.columns, std::ssize(out) - start)};
    for_each_vector(inside, [&](int64_t i, auto at) FERRULE_LAMBDA {
      float* sums = out.data() + (start + i);
      at.store(at.load(sums) + at.load(run + i), sums);
    });
  }
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, mix, (const float* in, std::span<const Tap> taps, int64_t count, int64_t slice, float* out),
                 (in, taps, count, slice, out))
FERRULE_DISPATCH(void, largest_tap,
                 (const float* in, std::span<const Tap> taps, float least, int64_t slice, float* out),
                 (in, taps, least, slice, out))
FERRULE_DISPATCH(void, add_runs, (const Block& runs, int64_t start, int64_t step, std::span<float> out),
                 (runs, start, step, out))

}  // namespace ferrule::cpu::simd
#endif
