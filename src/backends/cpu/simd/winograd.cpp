// Winograd's F(4,3): a 4x4 tile of a 3x3 convolution from 36 products instead of 144.
//
// The weights are transformed here, a few channels at a time, and not when the model is loaded. Transformed they are
// four times as large, and reading them from memory would take as long as making them does. It also lets a layer
// choose between this and the direct way for each input size, with its weights packed once.
#include <algorithm>
#include <array>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

// The points are 0, ±a, ±b and infinity. These have half the rounding error of the textbook ±1 and ±2.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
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

/// The filter's polynomial at each point. The interpolation's denominators are left for the outputs, which are fewer.
HWY_INLINE std::array<Vec, 6> transform_weights(Vec g0, Vec g1, Vec g2) {
  const Vec even_a = add_scaled(g0, kA2, g2);
  const Vec even_b = add_scaled(g0, kB2, g2);
  return {g0,
          add_scaled(even_a, kA, g1),
          add_scaled(even_a, -kA, g1),
          add_scaled(even_b, kB, g1),
          add_scaled(even_b, -kB, g1),
          g2};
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

/// The input channels whose weights are transformed at once. One row of their 6x6 grid fits the first-level cache.
constexpr int64_t kChunk = 32;

/// Places in the scratch memory. Each of the 36 points has a matrix, a line further on than need be so that they do
/// not all fall into the same cache sets.
struct Scratch {
  Scratch(int64_t channels, int64_t tiles)
      : depth(round_up(channels, kLanes)), input_step(tiles * depth + 16), sum_step(tiles * kPanel + 16) {}

  static constexpr int64_t kWeightStep = kChunk * kPanel + 16;
  int64_t depth;
  int64_t input_step;
  int64_t sum_step;

  int64_t sums() const { return 36 * input_step; }
  int64_t weights() const { return sums() + 36 * sum_step; }
  int64_t end() const { return weights() + 6 * kWeightStep; }
};

HWY_NOINLINE void transform_input_tile(const Sweep& s, int64_t top, int64_t left, float* out, int64_t step) {
  const float* pixels[6][6];
  const int64_t bottom = std::min(s.y.input, s.y.start(s.rows.end) + 2);  // Later rows may not exist yet.
  for (int i = 0; i < 6; ++i) {
    for (int j = 0; j < 6; ++j) {
      const int64_t y = s.y.start(top) + i;
      const int64_t x = s.x.start(left) + j;
      pixels[i][j] =
          y >= 0 && y < bottom && x >= 0 && x < s.x.input ? s.in + (y * s.x.input + x) * s.in_pitch : s.padding;
    }
  }
  for_each_vector({0, s.in_channels}, [&](int64_t c, auto at) FERRULE_LAMBDA {
    std::array<Vec, 6> rows[6];
    FERRULE_UNROLL
    for (int i = 0; i < 6; ++i) {
      FERRULE_UNROLL
      for (int j = 0; j < 6; ++j) rows[i][j] = in_register(at.load(pixels[i][j] + c));
      rows[i] = transform_inputs(rows[i]);
    }
    float* to = out + c;
    FERRULE_UNROLL
    for (int j = 0; j < 6; ++j) {
      const auto column = transform_inputs({rows[0][j], rows[1][j], rows[2][j], rows[3][j], rows[4][j], rows[5][j]});
      FERRULE_UNROLL
      for (int i = 0; i < 6; ++i, to += step) store(column[i], to);
    }
  });
}

/// Makes column `kColumn` of the 6x6 grid for `count` weights of each of the nine taps.
template <int kColumn>
HWY_NOINLINE void transform_weight_column(const float* taps, int64_t tap_step, int64_t count, float* out) {
  for (int64_t at = 0; at < count; at += kLanes) {
    Vec g[3];
    FERRULE_UNROLL
    for (int i = 0; i < 3; ++i) {
      const float* row = taps + 3 * i * tap_step + at;
      g[i] = transform_weights(load(row), load(row + tap_step), load(row + 2 * tap_step))[kColumn];
    }
    const auto column = transform_weights(g[0], g[1], g[2]);
    FERRULE_UNROLL
    for (int i = 0; i < 6; ++i) store(column[i], out + i * Scratch::kWeightStep + at);
  }
}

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
    for (int j = 0; j < 6; ++j) {
      std::array<Vec, 6> m;
      FERRULE_UNROLL
      for (int i = 0; i < 6; ++i, from += step) m[i] = in_register(load(from));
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
  static constexpr std::array kTransforms = {&transform_weight_column<0>, &transform_weight_column<1>,
                                             &transform_weight_column<2>, &transform_weight_column<3>,
                                             &transform_weight_column<4>, &transform_weight_column<5>};
  auto* scratch = reinterpret_cast<float*>(s.scratch);
  const int64_t width = std::min(kPanel, round_up(s.out_channels - channel, kLanes));
  const int64_t tap_step = s.in_channels * width;
  const float* taps = s.weights + 9 * s.in_channels * channel;
  for (int64_t c = 0; c < s.in_channels; c += kChunk) {
    const Run run{c, std::min(kChunk, s.in_channels - c)};
    const float* next = taps + (c + kChunk < s.in_channels ? (c + kChunk) * width : 9 * tap_step);
    for (int point = 0; point < 36; ++point) {
      if (point % 6 == 0)
        kTransforms[point / 6](taps + c * width, tap_step, run.length * width, scratch + at.weights());
      const Block sums{scratch + at.sums() + point * at.sum_step, kPanel, tiles, width};
      // Four products share the prefetching of each tap's next chunk.
      const int64_t share = kChunk * width / 4;
      multiply_panel({scratch + point * at.input_step,
                      at.depth,
                      nullptr,
                      {&run, 1},
                      scratch + at.weights() + point % 6 * Scratch::kWeightStep,
                      width,
                      sums,
                      {nullptr, c > 0 ? sums.data : nullptr, sums.pitch},
                      reinterpret_cast<const std::byte*>(next + point / 4 * tap_step + point % 4 * share),
                      share * static_cast<int64_t>(sizeof(float))});
    }
  }
}

}  // namespace

int64_t winograd_scratch_bytes(int64_t in_channels, int64_t tiles_at_once) {
  return Scratch(in_channels, tiles_at_once).end() * static_cast<int64_t>(sizeof(float));
}

void winograd(const Sweep& s, int64_t tiles_at_once) {
  const int64_t across = ceil_div(s.x.output, 4);
  const int64_t total = across * ceil_div(s.rows.size(), 4);
  const int64_t block = ceil_div(total, ceil_div(total, tiles_at_once));
  const Scratch at(s.in_channels, block);
  auto* scratch = reinterpret_cast<float*>(s.scratch);
  for (int64_t first = 0; first < total; first += block) {
    const int64_t tiles = std::min(block, total - first);
    const auto top = [&](int64_t tile) { return s.rows.begin + (first + tile) / across * 4; };
    const auto left = [&](int64_t tile) { return (first + tile) % across * 4; };
    for (int64_t t = 0; t < tiles; ++t) transform_input_tile(s, top(t), left(t), scratch + t * at.depth, at.input_step);
    for (int64_t channel = s.channels.begin; channel < s.channels.end; channel += kPanel) {
      multiply_points(s, at, tiles, channel);
      const Range panel{channel, std::min(channel + kPanel, s.channels.end)};
      for (int64_t t = 0; t < tiles; ++t) {
        transform_output_tile(s, top(t), left(t), panel, scratch + at.sums() + t * kPanel, at.sum_step);
      }
    }
  }
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, winograd, (const Sweep& sweep, int64_t tiles_at_once), (sweep, tiles_at_once))
FERRULE_DISPATCH(int64_t, winograd_scratch_bytes, (int64_t in_channels, int64_t tiles_at_once),
                 (in_channels, tiles_at_once))

}  // namespace ferrule::cpu::simd
#endif
