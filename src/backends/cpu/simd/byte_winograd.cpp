// Winograd's F(4,3) on bytes, with no rounding. At the points 0, ±1, ±2 and infinity, the transformed inputs and
// weights are whole numbers that fit in 16 bits, once the denominators are multiplied away. The tile then comes out 24²
// = 9 · 64 times too large, modulo 2^32. The 9 has an inverse there, so any sum under 2^25 can be had back exactly.
#include <algorithm>

#include "backends/cpu/simd/bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/byte_winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/bytes-inl.h"
#include "backends/cpu/simd/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kShortLanes = 2 * kLanes;
constexpr int32_t kInverseOfNine = 954437177;
static_assert(kInverseOfNine * 9U == 1);

// The scratch memory holds inputs [tile][36][channel], sums [tile][36][panel] and a pixel of padding. Tiles are an odd
// number of cache lines apart, so that the rows of a matrix spread over the cache's sets.
constexpr int64_t kSumStep = 36 * kPanel + 16;
int64_t input_step(int64_t channels) { return 36 * channels / 2 + 16; }

template <int kFactor>
HWY_INLINE ShortVec times(ShortVec x) {
  return x * hn::Set(kShorts, kFactor);
}

HWY_INLINE std::array<ShortVec, 6> transform_inputs(const std::array<ShortVec, 6>& d) {
  const ShortVec even_one = d[4] - times<4>(d[2]);
  const ShortVec odd_one = d[3] - times<4>(d[1]);
  const ShortVec even_two = d[4] - d[2];
  const ShortVec odd_two = times<2>(d[3] - d[1]);
  return {
      times<4>(d[0] - d[2]) + even_two, even_one + odd_one, even_one - odd_one, even_two + odd_two, even_two - odd_two,
      d[5] - d[3] - times<2>(odd_two)};
}

HWY_INLINE std::array<ShortVec, 6> transform_weights(ShortVec g0, ShortVec g1, ShortVec g2) {
  const ShortVec even = g0 + times<4>(g2);
  return {times<6>(g0),        times<-4>(g0 + g1 + g2), times<-4>(g0 - g1 + g2),
          even + times<2>(g1), even - times<2>(g1),     times<12>(g2)};
}

/// The last point is doubled here, since the weights have no room for it.
HWY_INLINE FourSums transform_outputs(const std::array<IntVec, 6>& m) {
  const IntVec even_one = m[1] + m[2];
  const IntVec odd_one = m[1] - m[2];
  const IntVec even_two = m[3] + m[4];
  const IntVec odd_two = m[3] - m[4];
  return {m[0] + even_one + even_two, odd_one + hn::ShiftLeft<1>(odd_two), even_one + hn::ShiftLeft<2>(even_two),
          odd_one + hn::ShiftLeft<3>(odd_two) + (m[5] + m[5])};
}

HWY_NOINLINE void transform_input_tile(const ByteSweep& b, int64_t top, int64_t left, const std::byte* padding,
                                       int16_t* out) {
  constexpr hn::Rebind<uint8_t, decltype(kShorts)> kHalf;
  const std::byte* pixels[6][6];
  find_pixels(b.sweep, top, left, padding, pixels);
  const int64_t channels = b.sweep.in_channels;
  const auto flip = hn::Set(kHalf, static_cast<uint8_t>(b.flip));
  for (int64_t c = 0; c < channels; c += kShortLanes) {
    std::array<ShortVec, 6> rows[6];
    FERRULE_UNROLL
    for (int i = 0; i < 6; ++i) {
      FERRULE_UNROLL
      for (int j = 0; j < 6; ++j) {
        const auto bytes = hn::Xor(hn::LoadU(kHalf, reinterpret_cast<const uint8_t*>(pixels[i][j] + c)), flip);
        rows[i][j] = hn::PromoteTo(kShorts, hn::BitCast(hn::RebindToSigned<decltype(kHalf)>(), bytes));
      }
      rows[i] = transform_inputs(rows[i]);
    }
    FERRULE_UNROLL
    for (int j = 0; j < 6; ++j) {
      const auto column = transform_inputs({rows[0][j], rows[1][j], rows[2][j], rows[3][j], rows[4][j], rows[5][j]});
      FERRULE_UNROLL
      for (int i = 0; i < 6; ++i) hn::StoreU(column[i], kShorts, out + (i * 6 + j) * channels + c);
    }
  }
}

template <class Scaler>
HWY_NOINLINE void transform_output_tile(const ByteSweep& b, int64_t top, int64_t left, Range channels,
                                        const float* sums) {
  const Ending ending(b.completion);
  const int64_t line = b.sweep.x.output;
  const int64_t height = std::min<int64_t>(4, b.sweep.rows.end - top);
  for (int64_t c = channels.begin; c < channels.end; c += kLanes, sums += kLanes) {
    FourSums columns[6];
    FERRULE_UNROLL
    for (int j = 0; j < 6; ++j) {
      std::array<IntVec, 6> m;
      FERRULE_UNROLL
      for (int i = 0; i < 6; ++i) m[i] = as_ints(in_register(load(sums + (i * 6 + j) * kPanel)));
      columns[j] = transform_outputs(m);
    }
    const auto scale = ending.scaler<Scaler>(c);
    const IntVec offset = load_ints(b.completion.offsets + c);
    for (int64_t i = 0; i < height; ++i) {
      const FourSums row =
          transform_outputs({columns[0][i], columns[1][i], columns[2][i], columns[3][i], columns[4][i], columns[5][i]});
      Vec steps[4][1];
      FERRULE_UNROLL
      for (int j = 0; j < 4; ++j)
        steps[j][0] = as_lanes(scale(hn::ShiftRight<6>(row[j] * splat_int(kInverseOfNine)) + offset));
      ending.store<Scaler>(steps, (top + i) * line + left, line - left, {c, channels.end});
    }
  }
}

}  // namespace

int64_t winograd_bytes_scratch_bytes(int64_t in_channels, int64_t tiles_at_once) {
  return tiles_at_once * (input_step(in_channels) + kSumStep) * 4 + in_channels;
}

void winograd_byte_weights(const int16_t* taps, int64_t count, int16_t* points) {
  for (int64_t at = 0; at < count; at += kShortLanes) {
    const auto tap = [&](int64_t i) FERRULE_LAMBDA { return hn::LoadU(kShorts, taps + i * count + at); };
    std::array<ShortVec, 6> rows[3];
    for (int64_t i = 0; i < 3; ++i) rows[i] = transform_weights(tap(3 * i), tap(3 * i + 1), tap(3 * i + 2));
    for (int j = 0; j < 6; ++j) {
      const auto column = transform_weights(rows[0][j], rows[1][j], rows[2][j]);
      for (int i = 0; i < 6; ++i) hn::StoreU(column[i], kShorts, points + (i * 6 + j) * count + at);
    }
  }
}

void winograd_bytes(const ByteSweep& b, int64_t tiles_at_once) {
  if (!HWY_ARCH_X86 || kIsRare) return;  // These have no tiles for int16, and never choose this method.
  const Sweep& s = b.sweep;
  const auto finish =
      with_scaler(b.completion.rescaling, []<class Scaler>() { return &transform_output_tile<Scaler>; });
  const int64_t step = input_step(s.in_channels);
  const Run run{0, s.in_channels / 2};
  auto* inputs = reinterpret_cast<float*>(s.scratch);
  float* sums = inputs + tiles_at_once * step;
  auto* padding = reinterpret_cast<std::byte*>(sums + tiles_at_once * kSumStep);
  std::fill_n(padding, s.in_channels, b.padding);
  for_each_block(s, tiles_at_once, [&](const Tiles& tiles, int64_t /*most*/) FERRULE_LAMBDA {
    for (int64_t t = 0; t < tiles.count; ++t)
      transform_input_tile(b, tiles.top(t), tiles.left(t), padding, reinterpret_cast<int16_t*>(inputs + t * step));
    for (int64_t channel = s.channels.begin; channel < s.channels.end; channel += kPanel) {
      const int64_t width = std::min(kPanel, round_up(s.out_channels - channel, kLanes));
      const int64_t point_step = run.length * width;
      const float* weights = s.weights + 36 * run.length * channel;
      for (int point = 0; point < 36; ++point, weights += point_step) {
        const auto* next = reinterpret_cast<const std::byte*>(weights + 2 * point_step);
        multiply_panel({inputs + point * run.length, step, nullptr, std::span(&run, 1), weights, width,
                        Block{sums + point * kPanel, kSumStep, tiles.count, width}, Epilogue(), next, point_step * 4,
                        Arithmetic::whole_int16});
      }
      const Range panel{channel, std::min(channel + kPanel, s.channels.end)};
      for (int64_t t = 0; t < tiles.count; ++t) finish(b, tiles.top(t), tiles.left(t), panel, sums + t * kSumStep);
    }
  });
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, winograd_bytes, (const ByteSweep& sweep, int64_t tiles_at_once), (sweep, tiles_at_once))
FERRULE_DISPATCH(int64_t, winograd_bytes_scratch_bytes, (int64_t channels, int64_t tiles), (channels, tiles))
FERRULE_DISPATCH(void, winograd_byte_weights, (const int16_t* taps, int64_t count, int16_t* points),
                 (taps, count, points))

}  // namespace ferrule::cpu::simd
#endif
