// Windows that treat each channel by itself: depthwise convolution and pooling. They read pixels through a table of
// pointers, in which padding is just another pixel, so the edges need no code of their own.
#include <algorithm>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/sweep.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kRowsAtOnce = 16;
constexpr int kWidestTile = 8;
// The window's rows and its weights stay in the first-level cache for this many channels.
constexpr int64_t kChannelsAtOnce = 64;

int64_t table_pitch(const Axis& x) { return x.span(std::max<int64_t>(x.output, kWidestTile)); }

/// Neighbouring outputs of one row, and the pixels under their window's top left corner.
struct Tile {
  const float* const* pixels;
  int64_t row_step;
  int64_t y;
  int64_t x;
  int64_t width;
};

void fill_table(const Sweep& s, Range rows, const float** table) {
  const int64_t pitch = table_pitch(s.x);
  const int64_t left = std::min(s.x.before, pitch);
  const int64_t inside = std::min(s.x.input, pitch - left);
  const int64_t step = s.in_pitch;
  const float* padding = s.padding;
  for (int64_t y = s.y.start(rows.begin); y < s.y.start(rows.begin) + s.y.span(rows.size()); ++y, table += pitch) {
    const int64_t count = y >= 0 && y < s.y.input ? inside : 0;
    const float* pixel = s.in + y * s.x.input * step;
    std::fill_n(table, left, padding);
    for (int64_t x = 0; x < count; ++x, pixel += step) table[left + x] = pixel;
    std::fill(table + left + count, table + pitch, padding);
  }
}

/// Calls `compute(tile, channel, access)` to cover the sweep.
template <int kWidth, class Compute>
HWY_INLINE void for_each_tile(const Sweep& s, const Compute& compute) {
  auto** table = reinterpret_cast<const float**>(s.scratch);
  const int64_t pitch = table_pitch(s.x);
  for (int64_t top = s.rows.begin; top < s.rows.end; top += kRowsAtOnce) {
    const Range rows{top, std::min(top + kRowsAtOnce, s.rows.end)};
    fill_table(s, rows, table);
    for (int64_t c = s.channels.begin; c < s.channels.end;) {
      const Range channels{c, s.channels.end - c < kChannelsAtOnce * 3 / 2 ? s.channels.end : c + kChannelsAtOnce};
      for (int64_t y = rows.begin; y < rows.end; ++y) {
        for (int64_t next = 0; next < s.x.output; next += kWidth) {
          // The last tile overlaps the one before it.
          const int64_t x = std::max<int64_t>(std::min(next, s.x.output - kWidth), 0);
          const Tile tile{table + (y - top) * s.y.stride * pitch + x * s.x.stride, s.y.dilation * pitch, y, x,
                          s.x.output - x};
          for_each_vector(channels, [&](int64_t channel, auto at) FERRULE_LAMBDA { compute(tile, channel, at); });
        }
        if (s.epilogue.activation == nullptr) continue;
        activate(s.epilogue, {s.out + y * s.x.output * s.out_pitch + c, s.out_pitch, s.x.output, channels.size()});
      }
      c = channels.end;
    }
  }
}

/// `end(total, y, x)` gives what is stored.
template <int kWidth, class Access, class End>
HWY_INLINE void store_tile(const Sweep& s, const Tile& tile, int64_t c, Access at, const Vec (&totals)[kWidth],
                           const End& end) {
  float* out = s.out + (tile.y * s.x.output + tile.x) * s.out_pitch + c;
  FERRULE_UNROLL
  for (int o = 0; o < kWidth; ++o, out += s.out_pitch) {
    if (o < tile.width) at.store(end(totals[o], tile.y, tile.x + o), out);
  }
}

HWY_INLINE auto clamper(const Sweep& s) {
  return [low = s.epilogue.low, high = s.epilogue.high](Vec total, int64_t, int64_t)
             FERRULE_LAMBDA { return clamp(total, splat(low), splat(high)); };
}

// The sweeps take their arguments by value, since no store can alias a copy.

/// For the common kernels: each pixel is loaded once for all the outputs of a tile that use it. With groups, each of a
/// group's channels in turn is spread over its lanes.
template <int kKernel, int kStride, int kWidth, bool kHasGroups = false>
HWY_NOINLINE void convolve_sharing_loads(const Sweep s, int32_t group = 1) {
  const int64_t padded = round_up(s.in_channels, kLanes);
  const int64_t tap_step = kHasGroups ? group * padded : padded;
  const auto leaders = hn::And(hn::Iota(kInts, 0), splat_int(-group));
  for_each_tile<kWidth>(s, [&](const Tile& tile, int64_t c, auto at) FERRULE_LAMBDA {
    Vec sums[kWidth];
    FERRULE_UNROLL
    for (Vec& sum : sums) sum = load(s.epilogue.bias + c);
    for (int32_t member = 0; member < (kHasGroups ? group : 1); ++member) {
      const auto lanes = hn::IndicesFromVec(kFloats, leaders + splat_int(member));
      const float* weight = s.weights + member * padded + c;
      const float* const* pixels = tile.pixels;
      for (int64_t ky = s.y.kernel; ky > 0; --ky, pixels += tile.row_step) {
        Vec weights[kKernel];
        FERRULE_UNROLL
        for (int k = 0; k < kKernel; ++k, weight += tap_step) weights[k] = in_register(load(weight));
        FERRULE_UNROLL
        for (int i = 0; i < (kWidth - 1) * kStride + kKernel; ++i) {
          const Vec own = at.load(pixels[i] + c);
          const Vec pixel = in_register(kHasGroups ? hn::TableLookupLanes(own, lanes) : own);
          FERRULE_UNROLL
          for (int o = 0; o < kWidth; ++o) {
            if (const int k = i - o * kStride; k >= 0 && k < kKernel) sums[o] = hn::MulAdd(pixel, weights[k], sums[o]);
          }
        }
      }
    }
    store_tile(s, tile, c, at, sums, clamper(s));
  });
}

/// For any window: `start(c)` gives the first value, `step(total, pixel, tap, c)` the next, and `end(total, y, x)` the
/// last.
template <int kWidth = kWidestTile - 1, class Start, class Step, class End>
HWY_NOINLINE void fold_windows(const Sweep s, Start start, Step step, End end) {
  for_each_tile<kWidth>(s, [&](const Tile& tile, int64_t c, auto at) FERRULE_LAMBDA {
    Vec totals[kWidth];
    FERRULE_UNROLL
    for (Vec& total : totals) total = start(c);
    for (int64_t ky = 0; ky < s.y.kernel; ++ky) {
      for (int64_t kx = 0; kx < s.x.kernel; ++kx) {
        const float* const* pixels = tile.pixels + ky * tile.row_step + kx * s.x.dilation;
        FERRULE_UNROLL
        for (int o = 0; o < kWidth; ++o)
          totals[o] = step(totals[o], at.load(pixels[o * s.x.stride] + c), ky * s.x.kernel + kx, c);
      }
    }
    store_tile(s, tile, c, at, totals, end);
  });
}

template <int kKernel>
void convolve_with_kernel(const Sweep& s) {
  // Whichever tile repeats less work at the end of a row; with 16 registers, only the narrower fits.
  const bool narrow = kPanelVectors == 2 || round_up(s.x.output, kWidestTile - 1) < round_up(s.x.output, kWidestTile);
  if (s.x.stride == 2) return convolve_sharing_loads<kKernel, 2, kWidestTile - 1>(s);
  narrow ? convolve_sharing_loads<kKernel, 1, kWidestTile - 1>(s) : convolve_sharing_loads<kKernel, 1, kWidestTile>(s);
}

template <int kWidth>
void add_up(const Sweep& s) {
  fold_windows<kWidth>(
      s, [](int64_t) FERRULE_LAMBDA { return zero(); },
      [](Vec total, Vec pixel, int64_t, int64_t) FERRULE_LAMBDA { return total + pixel; },
      [by_row = s.weights, by_column = s.weights + s.y.output](Vec total, int64_t y, int64_t x)
          FERRULE_LAMBDA { return total * splat(by_row[y] * by_column[x]); });
}

template <class Byte>
void keep_largest(const Sweep& s) {
  static constexpr hn::Repartition<Byte, Floats> kBytes;
  fold_windows(
      s, [](int64_t) FERRULE_LAMBDA { return hn::BitCast(kFloats, hn::Set(kBytes, hwy::LimitsMin<Byte>())); },
      [](Vec total, Vec pixel, int64_t, int64_t) FERRULE_LAMBDA {
        return hn::BitCast(kFloats, hn::Max(hn::BitCast(kBytes, total), hn::BitCast(kBytes, pixel)));
      },
      [](Vec total, int64_t, int64_t) FERRULE_LAMBDA { return total; });
}

}  // namespace

int64_t sweep_scratch_bytes(const Axis& y, const Axis& x) {
  return checked_mul(checked_mul(y.span(std::min(kRowsAtOnce, y.output)), table_pitch(x)), sizeof(float*));
}

void depthwise(const Sweep& s, int32_t group) {
  if (kLanes > 4 && group > 1) {
    return (s.x.stride == 1 ? convolve_sharing_loads<3, 1, kWidestTile - 1, true>
                            : convolve_sharing_loads<3, 2, kWidestTile - 1, true>)(s, group);
  }
  if (!kIsRare && s.x.dilation == 1 && s.x.stride <= 2) {
    if (s.x.kernel == 3) return convolve_with_kernel<3>(s);
    if (s.x.kernel == 5) return convolve_with_kernel<5>(s);
    if (s.x.kernel == 7) return convolve_with_kernel<7>(s);
  }
  fold_windows(
      s, [bias = s.epilogue.bias](int64_t c) FERRULE_LAMBDA { return load(bias + c); },
      [weights = s.weights, step = round_up(s.in_channels, kLanes)](Vec total, Vec pixel, int64_t tap, int64_t c)
          FERRULE_LAMBDA { return hn::MulAdd(pixel, load(weights + tap * step + c), total); },
      clamper(s));
}

void max_pool_bytes(const Sweep& s, bool are_signed) {
  are_signed ? keep_largest<int8_t>(s) : keep_largest<uint8_t>(s);
}

void max_pool(const Sweep& s) {
  fold_windows(
      s, [](int64_t) FERRULE_LAMBDA { return splat(-HUGE_VALF); },
      [](Vec total, Vec pixel, int64_t, int64_t) FERRULE_LAMBDA { return maximum(pixel, total); }, clamper(s));
}

void scaled_sum_pool(const Sweep& s) { s.x.output == 1 ? add_up<1>(s) : add_up<kWidestTile - 1>(s); }

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(int64_t, sweep_scratch_bytes, (const Axis& y, const Axis& x), (y, x))
FERRULE_DISPATCH(void, depthwise, (const Sweep& sweep, int32_t group), (sweep, group))
FERRULE_DISPATCH(void, max_pool_bytes, (const Sweep& sweep, bool are_signed), (sweep, are_signed))
FERRULE_DISPATCH(void, max_pool, (const Sweep& sweep), (sweep))
FERRULE_DISPATCH(void, scaled_sum_pool, (const Sweep& sweep), (sweep))

}  // namespace ferrule::cpu::simd
#endif
