// Weighted sums of slices that lie anywhere, and sums of runs that overlap.
#include <algorithm>

#include "backends/cpu/simd/layers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/mix.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/loop-inl.h"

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

/// Makes some of a stencil's outputs, of which the last is repeated if there are too few.
template <int kOutputs, bool kIsMax>
HWY_NOINLINE void apply_to_outputs(const Stencil s, int64_t first_output) {
  constexpr int kAtOnce = 4;
  const Part rest(s.out.columns % kLanes);
  const std::byte* weights[kOutputs];
  float* out[kOutputs];
  float biases[kOutputs];
  for (int o = 0; o < kOutputs; ++o) {
    const int64_t output = std::min(first_output + o, s.outputs - 1);
    weights[o] = s.weights + output * s.offsets.size() * sizeof(float);
    out[o] = s.out.data + output * s.out_stride;
    biases[o] = kIsMax ? -HUGE_VALF : s.biases != nullptr ? read<float>(s.biases, output) : 0;
  }
  // The next few vectors go together, whichever rows they are in, so that narrow blocks are as quick as wide ones.
  for (int64_t row = 0, column = 0; row < s.out.rows;) {
    int64_t rows[kAtOnce];
    int64_t columns[kAtOnce];
    const float* in[kAtOnce];
    Vec totals[kAtOnce][kOutputs];
    Vec squares[kAtOnce];  // Their sum is NaN only if an element is, which is the cheapest way for a maximum to know.
    FERRULE_UNROLL
    for (int v = 0; v < kAtOnce; ++v) {
      rows[v] = std::min(row, s.out.rows - 1);
      columns[v] = column;
      in[v] = s.in.data + rows[v] * s.in.pitch + column;
      FERRULE_UNROLL
      for (int o = 0; o < kOutputs; ++o) totals[v][o] = splat(biases[o]);
      squares[v] = splat(1);
      column = column + kLanes < s.out.columns ? column + kLanes : 0;
      row += static_cast<int64_t>(column == 0);
    }
    for (int64_t i = 0; i < std::ssize(s.offsets); ++i) {
      FERRULE_UNROLL
      for (int v = 0; v < kAtOnce; ++v) {
        const Vec x = in_register(load(in[v] + s.offsets[i]));
        if constexpr (kIsMax) squares[v] = hn::MulAdd(x, x, squares[v]);
        FERRULE_UNROLL
        for (int o = 0; o < kOutputs; ++o)
          totals[v][o] =
              kIsMax ? hn::Max(x, totals[v][o]) : hn::MulAdd(x, splat(read<float>(weights[o], i)), totals[v][o]);
      }
    }
    FERRULE_UNROLL
    for (int v = 0; v < kAtOnce; ++v) {
      const auto finish = [&](auto at) FERRULE_LAMBDA {
        if (kIsMax) totals[v][0] = hn::IfThenElse(hn::IsNaN(squares[v]), squares[v], totals[v][0]);
        if (kOutputs == 1 && !kIsMax && s.factors[0] != nullptr)
          totals[v][0] *= at.load(s.factors[1] + columns[v]) * splat(s.factors[0][rows[v]]);
        FERRULE_UNROLL
        for (int o = 0; o < kOutputs; ++o) at.store(totals[v][o], out[o] + rows[v] * s.out.pitch + columns[v]);
      };
      columns[v] + kLanes <= s.out.columns ? finish(Whole()) : finish(rest);
    }
  }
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

void apply_stencil(const Stencil& stencil) {
  if (stencil.weights == nullptr) return apply_to_outputs<1, true>(stencil, 0);
  int64_t output = 0;
  for (; 2 * (stencil.outputs - output) > kPanelVectors; output += kPanelVectors)
    apply_to_outputs<kPanelVectors, false>(stencil, output);
  for (; output < stencil.outputs; ++output) apply_to_outputs<1, false>(stencil, output);
}

void deal_columns(const Block& block, float* even, float* odd, int64_t pitch) {
  const Block in = block;
  const int64_t whole = in.columns / (2 * kLanes) * kLanes;
  const int64_t rest = in.columns - 2 * whole;
  const Part first(std::min(rest, kLanes));
  const Part second(std::max<int64_t>(rest - kLanes, 0));
  const Part evens((rest + 1) / 2);
  const Part odds(rest / 2);
  for (const float* row = in.data; row < in.data + in.rows * in.pitch; row += in.pitch, even += pitch, odd += pitch) {
    const auto deal = [&](int64_t i, auto from_low, auto from_high, auto to_even, auto to_odd) FERRULE_LAMBDA {
      const Vec low = from_low.load(row + 2 * i);
      const Vec high = from_high.load(row + 2 * i + kLanes);
      to_even.store(hn::ConcatEven(kFloats, high, low), even + i);
      to_odd.store(hn::ConcatOdd(kFloats, high, low), odd + i);
    };
    for (int64_t i = 0; i < whole; i += kLanes) deal(i, Whole(), Whole(), Whole(), Whole());
    if (rest > 0) deal(whole, first, second, evens, odds);
  }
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

void add_block(const Block& block, float* out, int64_t pitch, int64_t step) {
  const Block in = block;
  const float* line = in.data;
  for (int64_t left = in.rows; left > 0; --left, line += in.pitch, out += pitch) {
    if (step == 1) {
      for_each_vector({0, in.columns}, [&](int64_t i, auto at)
                                           FERRULE_LAMBDA { at.store(at.load(out + i) + at.load(line + i), out + i); });
    } else if (step == 2) {
      const auto halves = hn::IndicesFromVec(kFloats, hn::ShiftRight<1>(hn::Iota(kInts, 0)));
      for_each_vector({0, 2 * in.columns - 1}, [&](int64_t i, auto at) FERRULE_LAMBDA {
        const Vec given =
            i / 2 + kLanes <= in.columns ? load(line + i / 2) : Part(in.columns - i / 2).load(line + i / 2);
        at.store(at.load(out + i) + hn::OddEven(zero(), hn::TableLookupLanes(given, halves)), out + i);
      });
    } else {
      for (int64_t i = 0; i < in.columns; ++i) out[i * step] += line[i];
    }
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
FERRULE_DISPATCH(void, apply_stencil, (const Stencil& stencil), (stencil))
FERRULE_DISPATCH(void, deal_columns, (const Block& in, float* even, float* odd, int64_t pitch), (in, even, odd, pitch))
FERRULE_DISPATCH(void, add_runs, (const Block& runs, int64_t start, int64_t step, std::span<float> out),
                 (runs, start, step, out))
FERRULE_DISPATCH(void, add_block, (const Block& in, float* out, int64_t pitch, int64_t step), (in, out, pitch, step))

}  // namespace ferrule::cpu::simd
#endif
