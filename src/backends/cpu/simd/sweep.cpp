// Windows that treat each channel by itself: depthwise convolution and pooling. They read pixels through a table of
// pointers, in which padding is just another pixel, so the edges need no code of their own.
#include <algorithm>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/sweep.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integers-inl.h"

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
  const std::byte* const* pixels;
  int64_t row_step;
  int64_t y;
  int64_t x;
  int64_t width;
};

void fill_table(const Sweep& s, int64_t element_bytes, Range rows, const std::byte** table) {
  const int64_t pitch = table_pitch(s.x);
  const int64_t left = std::min(s.x.before, pitch);
  const int64_t inside = std::min(s.x.input, pitch - left);
  const int64_t step = s.in_pitch * element_bytes;
  const auto* padding = reinterpret_cast<const std::byte*>(s.padding);
  for (int64_t y = s.y.start(rows.begin); y < s.y.start(rows.begin) + s.y.span(rows.size()); ++y, table += pitch) {
    const int64_t count = y >= 0 && y < s.y.input ? inside : 0;
    const std::byte* pixel = reinterpret_cast<const std::byte*>(s.in) + y * s.x.input * step;
    std::fill_n(table, left, padding);
    for (int64_t x = 0; x < count; ++x, pixel += step) table[left + x] = pixel;
    std::fill(table + left + count, table + pitch, padding);
  }
}

// Each kind of pixel loads a vector of channels as floats, and gives a `storer` of sums for such a vector.

struct FloatPixels {
  static constexpr int64_t kBytes = sizeof(float);
  static constexpr int kFoldedAtOnce = kWidestTile - 1;

  template <class Access>
  static HWY_INLINE Vec load(const std::byte* pixel, int64_t c, Access at) {
    return at.load(reinterpret_cast<const float*>(pixel) + c);
  }

  static HWY_INLINE Vec bias(const Sweep& s, int64_t c) { return HWY_NAMESPACE::load(s.epilogue.bias + c); }

  static HWY_INLINE auto storer(const Sweep& s, int64_t /*c*/) {
    return [out = s.out, low = splat(s.epilogue.low), high = splat(s.epilogue.high)](Vec sum, int64_t index, auto at)
               FERRULE_LAMBDA { at.store(clamp(sum, low, high), out + index); };
  }
};

template <class Ending>
struct BytePixels {
  static constexpr int64_t kBytes = 1;
  static constexpr int kFoldedAtOnce = 4;  // Widening the pixels already hides the latency of the sums.
  int32_t sign_bit;
  Completion completion;

  template <class Access>
  HWY_INLINE Vec load(const std::byte* pixel, int64_t c, Access at) const {
    const IntVec bytes = load_narrow(reinterpret_cast<const uint8_t*>(pixel) + c, at);
    return hn::ConvertTo(kFloats, hn::Xor(bytes, splat_int(sign_bit)));
  }

  static HWY_INLINE Vec bias(const Sweep& /*s*/, int64_t /*c*/) { return zero(); }

  HWY_INLINE auto storer(const Sweep& s, int64_t c) const {
    return [out = s.out, offset = load_ints(completion.offsets + c), ending = Ending(completion.rescaling, c)](
               Vec sum, int64_t index, auto at)
               FERRULE_LAMBDA { ending.store(to_whole(sum) + offset, out, index, at); };
  }
};

/// Calls `compute(tile, channel, access)` to cover the sweep.
template <int kWidth, class Pixels, class Compute>
HWY_INLINE void for_each_tile(const Sweep& s, const Compute& compute) {
  auto** table = reinterpret_cast<const std::byte**>(s.scratch);
  const int64_t pitch = table_pitch(s.x);
  for (int64_t top = s.rows.begin; top < s.rows.end; top += kRowsAtOnce) {
    const Range rows{top, std::min(top + kRowsAtOnce, s.rows.end)};
    fill_table(s, Pixels::kBytes, rows, table);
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

template <int kWidth, class Pixels, class Access>
HWY_INLINE void store_tile(const Sweep& s, const Pixels& kind, const Tile& tile, int64_t c, Access at,
                           const Vec (&sums)[kWidth]) {
  const auto store_sum = kind.storer(s, c);
  int64_t index = (tile.y * s.x.output + tile.x) * s.out_pitch + c;
  FERRULE_UNROLL
  for (int o = 0; o < kWidth; ++o, index += s.out_pitch) {
    if (o < tile.width) store_sum(sums[o], index, at);
  }
}

// The sweeps take their arguments by value, since no store can alias a copy.

/// For the common kernels: each pixel is loaded once for all the outputs of a tile that use it.
template <int kKernel, int kStride, int kWidth, class Pixels = FloatPixels>
HWY_NOINLINE void convolve_sharing_loads(const Sweep s, const Pixels kind = {}) {
  const int64_t tap_step = round_up(s.in_channels, kLanes);
  for_each_tile<kWidth, Pixels>(s, [&](const Tile& tile, int64_t c, auto at) FERRULE_LAMBDA {
    Vec sums[kWidth];
    FERRULE_UNROLL
    for (Vec& sum : sums) sum = kind.bias(s, c);
    const float* weight = s.weights + c;
    const std::byte* const* pixels = tile.pixels;
    for (int64_t ky = s.y.kernel; ky > 0; --ky, pixels += tile.row_step) {
      Vec weights[kKernel];
      FERRULE_UNROLL
      for (int k = 0; k < kKernel; ++k, weight += tap_step) weights[k] = in_register(load(weight));
      FERRULE_UNROLL
      for (int i = 0; i < (kWidth - 1) * kStride + kKernel; ++i) {
        const Vec pixel = in_register(kind.load(pixels[i], c, at));
        FERRULE_UNROLL
        for (int o = 0; o < kWidth; ++o) {
          if (const int k = i - o * kStride; k >= 0 && k < kKernel) sums[o] = hn::MulAdd(pixel, weights[k], sums[o]);
        }
      }
    }
    store_tile(s, kind, tile, c, at, sums);
  });
}

/// For any window: `start(c)` gives the first value, `step(total, pixel, tap, c)` the next, and `end(total, y, x)` the
/// last.
template <class Start, class Step, class End, class Pixels = FloatPixels>
HWY_NOINLINE void fold_windows(const Sweep s, Start start, Step step, End end, const Pixels kind = {}) {
  constexpr int kWidth = Pixels::kFoldedAtOnce;
  for_each_tile<kWidth, Pixels>(s, [&](const Tile& tile, int64_t c, auto at) FERRULE_LAMBDA {
    Vec totals[kWidth];
    FERRULE_UNROLL
    for (Vec& total : totals) total = start(c);
    for (int64_t ky = 0; ky < s.y.kernel; ++ky) {
      for (int64_t kx = 0; kx < s.x.kernel; ++kx) {
        const std::byte* const* pixels = tile.pixels + ky * tile.row_step + kx * s.x.dilation;
        FERRULE_UNROLL
        for (int o = 0; o < kWidth; ++o)
          totals[o] = step(totals[o], kind.load(pixels[o * s.x.stride], c, at), ky * s.x.kernel + kx, c);
      }
    }
    FERRULE_UNROLL
    for (int o = 0; o < kWidth; ++o) totals[o] = end(totals[o], tile.y, std::min(tile.x + o, s.x.output - 1));
    store_tile(s, kind, tile, c, at, totals);
  });
}

template <int kKernel>
void convolve_with_kernel(const Sweep& s) {
  // Whichever tile repeats less work at the end of a row; with 16 registers, only the narrower fits.
  const bool narrow = kPanelVectors == 2 || round_up(s.x.output, kWidestTile - 1) < round_up(s.x.output, kWidestTile);
  if (s.x.stride == 2) return convolve_sharing_loads<kKernel, 2, kWidestTile - 1>(s);
  narrow ? convolve_sharing_loads<kKernel, 1, kWidestTile - 1>(s) : convolve_sharing_loads<kKernel, 1, kWidestTile>(s);
}

constexpr auto kUnchanged = [](Vec total, int64_t, int64_t) FERRULE_LAMBDA { return total; };

template <class Pixels>
void convolve_any(const Sweep& s, const Pixels& kind) {
  fold_windows(
      s, [&s](int64_t c) FERRULE_LAMBDA { return Pixels::bias(s, c); },
      [weights = s.weights, step = round_up(s.in_channels, kLanes)](Vec total, Vec pixel, int64_t tap, int64_t c)
          FERRULE_LAMBDA { return hn::MulAdd(pixel, load(weights + tap * step + c), total); },
      kUnchanged, kind);
}

}  // namespace

int64_t sweep_scratch_bytes(const Axis& y, const Axis& x) {
  return checked_mul(checked_mul(y.span(std::min(kRowsAtOnce, y.output)), table_pitch(x)), sizeof(float*));
}

void depthwise(const Sweep& s) {
  if (s.x.dilation == 1 && s.x.stride <= 2) {
    if (s.x.kernel == 3) return convolve_with_kernel<3>(s);
    if (s.x.kernel == 5) return convolve_with_kernel<5>(s);
    if (s.x.kernel == 7) return convolve_with_kernel<7>(s);
  }
  convolve_any(s, FloatPixels());
}

void depthwise_bytes(const Sweep& s, bool are_signed, const Completion& completion) {
  with_ending(completion.rescaling, [&]<class Ending>() FERRULE_LAMBDA {
    const BytePixels<Ending> kind{are_signed ? 0x80 : 0, completion};
    // Unrolled code is large, so the rare ending and x86 before AVX2 do without.
    if constexpr (!std::same_as<Ending, SumEnding> && (!HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX2)) {
      if (s.x.dilation == 1 && s.x.kernel == 3) {
        if (s.x.stride == 1) return convolve_sharing_loads<3, 1, kWidestTile - 1>(s, kind);
        if (s.x.stride == 2) return convolve_sharing_loads<3, 2, kWidestTile - 1>(s, kind);
      }
    }
    convolve_any(s, kind);
  });
}

void max_pool(const Sweep& s) {
  fold_windows(
      s, [](int64_t) FERRULE_LAMBDA { return splat(-HUGE_VALF); },
      [](Vec total, Vec pixel, int64_t, int64_t) FERRULE_LAMBDA { return maximum(pixel, total); }, kUnchanged);
}

void scaled_sum_pool(const Sweep& s) {
  fold_windows(
      s, [](int64_t) FERRULE_LAMBDA { return zero(); },
      [](Vec total, Vec pixel, int64_t, int64_t) FERRULE_LAMBDA { return total + pixel; },
      [by_row = s.weights, by_column = s.weights + s.y.output](Vec total, int64_t y, int64_t x)
          FERRULE_LAMBDA { return total * splat(by_row[y] * by_column[x]); });
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(int64_t, sweep_scratch_bytes, (const Axis& y, const Axis& x), (y, x))
FERRULE_DISPATCH(void, depthwise, (const Sweep& sweep), (sweep))
FERRULE_DISPATCH(void, depthwise_bytes, (const Sweep& sweep, bool are_signed, const Completion& completion),
                 (sweep, are_signed, completion))
FERRULE_DISPATCH(void, max_pool, (const Sweep& sweep), (sweep))
FERRULE_DISPATCH(void, scaled_sum_pool, (const Sweep& sweep), (sweep))

}  // namespace ferrule::cpu::simd
#endif
