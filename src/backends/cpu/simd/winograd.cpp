// Winograd's F(4,3): a 4x4 tile of a 3x3 convolution from 36 products instead of 144.
//
// In float32 the weights are transformed here, a few channels at a time, and not when the model is loaded. Transformed
// they are four times as large, and reading them from memory would take as long as making them does. It also keeps
// loading quick and memory small.
#include <algorithm>
#include <array>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

// The points are 0, ±a, ±b and infinity. These have half the rounding error of the textbook ±1 and ±2, and with b = 2a
// the weights' transform needs few enough constants to leave the registers to the sums.
constexpr float kA = 0.71875F;
constexpr float kB = 2 * kA;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;

HWY_INLINE Vec add_scaled(Vec sum, float factor, Vec x) { return hn::MulAdd(splat(factor), x, sum); }

HWY_INLINE std::array<Vec, 6> transform_inputs(const std::array<Vec, 6>& d) {
  const Vec even_a = add_scaled(d[4], -kB2, d[2]);
  const Vec odd_a = add_scaled(d[3], -kB2, d[1]);
  const Vec even_b = add_scaled(d[4], -kA2, d[2]);
  const Vec odd_b = add_scaled(d[3], -kA2, d[1]);
  return {add_scaled(add_scaled(d[4], -(kA2 + kB2), d[2]), kA2 * kB2, d[0]),
          add_scaled(even_a, kA, odd_a),
          add_scaled(even_a, -kA, odd_a),
          add_scaled(even_b, kB, odd_b),
          add_scaled(even_b, -kB, odd_b),
          add_scaled(add_scaled(d[5], -(kA2 + kB2), d[3]), kA2 * kB2, d[1])};
}

/// The filter's polynomial at one point, given its value at the point before if that is this one's opposite. The
/// interpolation's denominators are left for the outputs, which are fewer.
template <bool kFromOpposite>
HWY_INLINE Vec transform_weights(int point, Vec g0, Vec g1, Vec g2, Vec before) {
  if (point == 0 || point == 5) return point == 0 ? g0 : g2;
  const Vec x = splat(point < 3 ? kA : kB);
  if (point % 2 == 1) return hn::MulAdd(hn::MulAdd(g2, x, g1), x, g0);
  if (kFromOpposite) return hn::NegMulAdd(g1, splat(point < 3 ? kB : 2 * kB), before);
  return hn::NegMulAdd(hn::NegMulAdd(g2, x, g1), x, g0);
}

HWY_INLINE std::array<Vec, 4> transform_outputs(const std::array<Vec, 6>& m) {
  constexpr float kAtA = 1 / (2 * kA2 * (kA2 - kB2));
  constexpr float kAtB = 1 / (2 * kB2 * (kB2 - kA2));
  const Vec even_a = (m[1] + m[2]) * splat(kAtA);
  const Vec odd_a = m[1] - m[2];
  const Vec even_b = m[3] + m[4];
  const Vec odd_b = m[3] - m[4];
  return {add_scaled(add_scaled(even_a, kAtB, even_b), 1 / (kA2 * kB2), m[0]),
          add_scaled(odd_a * splat(kAtA * kA), kAtB * kB, odd_b), add_scaled(even_a * splat(kA2), kAtB * kB2, even_b),
          add_scaled(add_scaled(m[5], kAtA * kA2 * kA, odd_a), kAtB * kB2 * kB, odd_b)};
}

/// The input channels whose weights are transformed at once.
constexpr int64_t kChunk = 64;
/// The tiles whose sums, for one column of the 6x6 grid, fit in registers beside the transform of the weights.
constexpr int kLeadTiles = kPanelVectors;

// The scratch memory holds inputs [chunk][column][tile][6][channel], sums [column][tile][6][panel] and weights
// [6][channel][panel]. Steps are an odd number of cache lines, so that the rows of a matrix spread over the cache's
// sets.
constexpr int64_t kInputStep = 6 * kChunk + 16;
constexpr int64_t kSumStep = 6 * kPanel + 16;
constexpr int64_t kWeightStep = kChunk * kPanel + 16;

// In int16 it holds rounded inputs [tile][36][channel], the same sums, and the floats of the tiles being rounded.
constexpr int64_t kRoundedTogether = 4;

struct Scratch {
  Scratch(int64_t channels, int64_t at_once, Arithmetic arithmetic)
      : tiles(std::max<int64_t>(at_once, kLeadTiles)),
        is_rounded(arithmetic == Arithmetic::int16),
        padded(round_up(channels, kLanes)) {
    first_sum = is_rounded ? round_up(tiles * 36 * rounded_length(channels), 16) : inputs(round_up(channels, kChunk));
  }

  int64_t tiles;
  bool is_rounded;
  int64_t padded;
  int64_t first_sum;

  int64_t inputs(int64_t chunk_start, int column = 0) const {
    return (chunk_start / kChunk * 6 + column) * tiles * kInputStep;
  }
  int64_t sums(int column = 0) const { return first_sum + column * tiles * kSumStep; }
  int64_t spare() const { return sums(6); }
  int64_t end() const { return spare() + (is_rounded ? kRoundedTogether * 36 * padded : 6 * kWeightStep); }
};

/// Where a tile's transformed inputs go: the steps between chunks of channels, columns of the grid, and its rows.
struct Steps {
  int64_t chunk, column, row;
};

HWY_NOINLINE void transform_input_tile(const Sweep& s, int64_t top, int64_t left, float* out, const Steps steps) {
  const float* pixels[6][6];
  find_pixels(s, top, left, s.padding, pixels);
  for_each_vector({0, s.in_channels}, [&](int64_t c, auto at) FERRULE_LAMBDA {
    std::array<Vec, 6> rows[6];
    FERRULE_UNROLL
    for (int i = 0; i < 6; ++i) {
      FERRULE_UNROLL
      for (int j = 0; j < 6; ++j) rows[i][j] = in_register(at.load(pixels[i][j] + c));
      rows[i] = transform_inputs(rows[i]);
    }
    float* to = out + static_cast<uint64_t>(c) / kChunk * (steps.chunk - kChunk) + c;
    FERRULE_UNROLL
    for (int j = 0; j < 6; ++j, to += steps.column) {
      const auto column = transform_inputs({rows[0][j], rows[1][j], rows[2][j], rows[3][j], rows[4][j], rows[5][j]});
      FERRULE_UNROLL
      for (int i = 0; i < 6; ++i) store(column[i], to + i * steps.row);
    }
  });
}

/// The floats of one input channel's filters for one vector of outputs.
constexpr int64_t kTaps = 9 * kLanes;

/// One column of the grid, for a chunk of input channels and one vector of outputs.
struct Column {
  const float* taps;
  int64_t channels;
  const float* inputs;
  float* sums;
  bool accumulates;
  float* kept;         ///< Where the transformed weights go, if further tiles need them.
  const float* ahead;  ///< The taps to prefetch.
};

/// Transforms the weights and at once multiplies the first tiles by them, which hides the time that their loads take.
template <int kColumn, bool kKeeps>
HWY_NOINLINE void multiply_lead_tiles(const Column c) {
  Vec sums[6][kLeadTiles];
  FERRULE_UNROLL
  for (int i = 0; i < 6; ++i) {
    FERRULE_UNROLL
    for (int t = 0; t < kLeadTiles; ++t) sums[i][t] = c.accumulates ? load(c.sums + i * kPanel + t * kSumStep) : zero();
  }
  const float* taps = c.taps;
  const float* inputs = c.inputs;
  const float* ahead = c.ahead + kColumn * c.channels * kTaps / 6;
  for (int64_t k = 0; k < c.channels; ++k, ++inputs, taps += kTaps, ahead += kTaps / 6) {
    __builtin_prefetch(ahead, 0, 2);
    if (kTaps / 6 > 16) __builtin_prefetch(ahead + 16, 0, 2);
    Vec g[3];
    FERRULE_UNROLL
    for (int i = 0; i < 3; ++i) {
      const float* row = taps + 3 * i * kLanes;
      g[i] =
          in_register(transform_weights<false>(kColumn, load(row), load(row + kLanes), load(row + 2 * kLanes), zero()));
    }
    Vec weight = zero();
    FERRULE_UNROLL
    for (int i = 0; i < 6; ++i) {
      weight = transform_weights<true>(i, g[0], g[1], g[2], weight);
      if (kKeeps) store(weight, c.kept + i * kWeightStep + k * kPanel);
      FERRULE_UNROLL
      for (int t = 0; t < kLeadTiles; ++t)
        sums[i][t] = hn::MulAdd(splat(inputs[i * kChunk + t * kInputStep]), weight, sums[i][t]);
    }
  }
  FERRULE_UNROLL
  for (int i = 0; i < 6; ++i) {
    FERRULE_UNROLL
    for (int t = 0; t < kLeadTiles; ++t) store(sums[i][t], c.sums + i * kPanel + t * kSumStep);
  }
}

template <bool kKeeps>
constexpr std::array kLeads = {&multiply_lead_tiles<0, kKeeps>, &multiply_lead_tiles<1, kKeeps>,
                               &multiply_lead_tiles<2, kKeeps>, &multiply_lead_tiles<3, kKeeps>,
                               &multiply_lead_tiles<4, kKeeps>, &multiply_lead_tiles<5, kKeeps>};

HWY_NOINLINE void transform_output_tile(const Sweep& s, int64_t top, int64_t left, Range channels, const float* sums,
                                        int64_t step) {
  const Epilogue e = s.epilogue;
  const int64_t height = std::min<int64_t>(4, s.rows.end - top);
  const int64_t width = std::min<int64_t>(4, s.x.output - left);
  const int64_t corner = top * s.x.output + left;
  for_each_vector(channels, [&, out = s.out, pitch = s.out_pitch, line = s.x.output](int64_t c,
                                                                                     auto at) FERRULE_LAMBDA {
    const float* from = sums + c - channels.begin;
    std::array<Vec, 4> columns[6];
    FERRULE_UNROLL
    for (int j = 0; j < 6; ++j, from += step) {
      std::array<Vec, 6> m;
      FERRULE_UNROLL
      for (int i = 0; i < 6; ++i) m[i] = in_register(load(from + i * kPanel));
      columns[j] = transform_outputs(m);
    }
    const Vec bias = load(e.bias + c);
    FERRULE_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (i >= height) break;
      const auto row =
          transform_outputs({columns[0][i], columns[1][i], columns[2][i], columns[3][i], columns[4][i], columns[5][i]});
      FERRULE_UNROLL
      for (int j = 0; j < 4; ++j) {
        if (j >= width) break;
        const int64_t pixel = corner + i * line + j;
        Vec y = row[j] + bias;
        if (e.addend != nullptr) y += at.load(e.addend + pixel * e.addend_pitch + c);
        at.store(clamp(y, splat(e.low), splat(e.high)), out + pixel * pitch + c);
      }
    }
  });
  for (int64_t i = 0; i < height; ++i) {
    activate(e,
             {s.out + (corner + i * s.x.output) * s.out_pitch + channels.begin, s.out_pitch, width, channels.size()});
  }
}

/// The 36 products for one panel of output channels.
void multiply_points(const Sweep& s, const Scratch& at, int64_t tiles, int64_t channel) {
  auto* scratch = reinterpret_cast<float*>(s.scratch);
  const int64_t width = std::min(kPanel, round_up(s.out_channels - channel, kLanes));
  const float* taps = s.weights + 9 * s.in_channels * channel;
  const auto& leads = tiles > kLeadTiles ? kLeads<true> : kLeads<false>;
  for (int64_t c = 0; c < s.in_channels; c += kChunk) {
    const Run run{0, std::min(kChunk, s.in_channels - c)};
    const int64_t to_next = c + kChunk < s.in_channels ? kChunk * kTaps : 9 * s.in_channels * width - c * kTaps;
    float* kept = scratch + at.spare();
    const auto lead = [&](int column, int64_t v) {
      const float* own = taps + 9 * s.in_channels * v + c * kTaps;
      leads[column]({own, run.length, scratch + at.inputs(c, column), scratch + at.sums(column) + v, c > 0, kept + v,
                     own + to_next});
    };
    if (tiles <= kLeadTiles) {
      // With nothing to keep, one vector's taps can stay in the first-level cache for all six columns.
      for (int64_t i = 0; i < 6 * width / kLanes; ++i) lead(static_cast<int>(i % 6), i / 6 * kLanes);
      continue;
    }
    for (int column = 0; column < 6; ++column) {
      const float* inputs = scratch + at.inputs(c, column);
      float* sums = scratch + at.sums(column);
      for (int64_t v = 0; v < width; v += kLanes) lead(column, v);
      for (int i = 0; i < 6; ++i) {
        const Block rest{sums + i * kPanel + kLeadTiles * kSumStep, kSumStep, tiles - kLeadTiles, width};
        multiply_panel({inputs + i * kChunk + kLeadTiles * kInputStep,
                        kInputStep,
                        nullptr,
                        {&run, 1},
                        kept + i * kWeightStep,
                        kPanel,
                        rest,
                        {nullptr, c > 0 ? rest.data : nullptr, rest.pitch},
                        nullptr,
                        0});
      }
    }
  }
}

void multiply_rounded_points(const Sweep& s, const Scratch& at, int64_t tiles, int64_t channel) {
  auto* scratch = reinterpret_cast<float*>(s.scratch);
  const int64_t width = std::min(kPanel, round_up(s.out_channels - channel, kLanes));
  const Run run{0, rounded_length(s.in_channels)};
  const int64_t point_step = run.length * width;
  const float* weights = s.weights + 36 * run.length * channel;
  for (int point = 0; point < 36; ++point, weights += point_step) {
    const Block sums{scratch + at.sums(point / 6) + point % 6 * kPanel, kSumStep, tiles, width};
    const auto* next = reinterpret_cast<const std::byte*>(weights + 2 * point_step);
    multiply_panel({scratch + point * run.length, 36 * run.length, nullptr, std::span(&run, 1), weights, width, sums,
                    Epilogue(), next, point_step * static_cast<int64_t>(sizeof(float)), Arithmetic::int16});
  }
}

}  // namespace

int64_t winograd_scratch_bytes(int64_t in_channels, int64_t tiles_at_once, Arithmetic arithmetic) {
  return Scratch(in_channels, tiles_at_once, arithmetic).end() * static_cast<int64_t>(sizeof(float));
}

void winograd_weights(const float* taps, int64_t count, int point, float* out) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const auto row = [&](int64_t i) FERRULE_LAMBDA {
      const float* tap = taps + 3 * i * count + at;
      return transform_weights<false>(point / 6, load(tap), load(tap + count), load(tap + 2 * count), zero());
    };
    store(transform_weights<false>(point % 6, row(0), row(1), row(2), zero()), out + at);
  }
}

void winograd(const Sweep& s, int64_t tiles_at_once, Arithmetic arithmetic) {
  auto* scratch = reinterpret_cast<float*>(s.scratch);
  for_each_block(s, tiles_at_once, [&](const Tiles& tiles, int64_t block) FERRULE_LAMBDA {
    const Scratch at(s.in_channels, block, arithmetic);
    for (int64_t t = 0; t < tiles.count; ++t) {
      if (!at.is_rounded) {
        transform_input_tile(s, tiles.top(t), tiles.left(t), scratch + t * kInputStep,
                             Steps{at.inputs(kChunk), at.inputs(0, 1), kChunk});
        continue;
      }
      const int64_t waiting = t % kRoundedTogether;
      float* floats = scratch + at.spare();
      transform_input_tile(s, tiles.top(t), tiles.left(t), floats + waiting * 36 * at.padded,
                           Steps{kChunk, 6 * at.padded, at.padded});
      if (waiting + 1 < kRoundedTogether && t + 1 < tiles.count) continue;
      float* rounded = scratch + (t - waiting) * 36 * rounded_length(s.in_channels);
      HWY_NAMESPACE::round_rows({floats, at.padded}, (waiting + 1) * 36, s.in_channels, rounded);
    }
    for (int64_t channel = s.channels.begin; channel < s.channels.end; channel += kPanel) {
      (at.is_rounded ? multiply_rounded_points : multiply_points)(s, at, tiles.count, channel);
      const Range panel{channel, std::min(channel + kPanel, s.channels.end)};
      for (int64_t t = 0; t < tiles.count; ++t) {
        transform_output_tile(s, tiles.top(t), tiles.left(t), panel, scratch + at.sums() + t * kSumStep,
                              at.tiles * kSumStep);
      }
    }
  });
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, winograd, (const Sweep& sweep, int64_t tiles, Arithmetic arithmetic), (sweep, tiles, arithmetic))
FERRULE_DISPATCH(int64_t, winograd_scratch_bytes, (int64_t channels, int64_t tiles, Arithmetic arithmetic),
                 (channels, tiles, arithmetic))
FERRULE_DISPATCH(void, winograd_weights, (const float* taps, int64_t count, int point, float* out),
                 (taps, count, point, out))

}  // namespace ferrule::cpu::simd
#endif
