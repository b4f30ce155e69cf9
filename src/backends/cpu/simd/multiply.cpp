// The one matrix kernel, behind matmul, attention and every convolution but the depthwise.
#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/multiply.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

/// Narrow tiles are taller, to keep enough sums in flight; beyond eight rows their pointers would not fit in registers.
constexpr int most_rows(int vectors) { return vectors == kPanelVectors ? 6 : 8; }

/// Adds the residual, clamps and stores one row of a tile.
template <int kVectors, class Last>
HWY_INLINE void finish_row(const Vec (&sums)[kVectors], const float* addend, Vec low, Vec high, float* c, Last last) {
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const bool is_last = v == kVectors - 1;
    Vec sum = sums[v];
    if (addend != nullptr) sum += is_last ? last.load(addend + v * kLanes) : load(addend + v * kLanes);
    sum = clamp(sum, low, high);
    is_last ? last.store(sum, c + v * kLanes) : store(sum, c + v * kLanes);
  }
}

/// Computes tiles from `row` on, and returns where the prefetching has got to.
template <int kRows, int kVectors>
HWY_NOINLINE const std::byte* multiply_tiles(const Panel& p, int64_t row, int64_t tiles, const std::byte* ahead,
                                             int64_t ahead_step) {
  const int64_t b_pitch = p.b_pitch;
  for (; tiles > 0; --tiles, row += kRows) {
    Vec sums[kRows][kVectors];
    const float* a[kRows];
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vec bias = p.epilogue.bias != nullptr ? load(p.epilogue.bias + v * kLanes) : zero();
      FERRULE_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
    }
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r)
      a[r] = p.a + (p.row_starts != nullptr ? p.row_starts[row + r] : (row + r) * p.a_pitch);

    const float* b = p.b;
    for (const Run& run : p.runs) {
      int64_t k = run.offset;
      const int64_t end = k + run.length;
      do {
        Vec weights[kVectors];
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) weights[v] = in_register(load(b + v * kLanes));
        __builtin_prefetch(ahead, 0, 2);
        FERRULE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const Vec input = splat(a[r][k]);
          FERRULE_UNROLL
          for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(input, weights[v], sums[r][v]);
        }
        b += b_pitch;
        ahead += ahead_step;
      } while (++k < end);
    }

    const Vec low = splat(p.epilogue.low);
    const Vec high = splat(p.epilogue.high);
    const auto finish = [&, c = p.c, addend = p.epilogue.addend, pitch = p.epilogue.addend_pitch](auto last)
                            FERRULE_LAMBDA {
                              FERRULE_UNROLL
                              for (int r = 0; r < kRows; ++r) {
                                finish_row(sums[r], addend != nullptr ? addend + (row + r) * pitch : nullptr, low, high,
                                           c.data + (row + r) * c.pitch, last);
                              }
                            };
    p.c.columns % kLanes == 0 ? finish(Whole()) : finish(Part(p.c.columns % kLanes));
  }
  return ahead;
}

using Tiles = decltype(&multiply_tiles<1, 1>);

template <int... kIndex>
constexpr std::array<Tiles, sizeof...(kIndex)> tile_table(std::integer_sequence<int, kIndex...> /*indices*/) {
  return {&multiply_tiles<std::min(kIndex % 8 + 1, most_rows(kIndex / 8 + 1)), kIndex / 8 + 1>...};
}

/// Hands out a list of runs in blocks of limited depth.
class RunBlocks {
 public:
  explicit RunBlocks(std::span<const Run> runs) : rest_(runs) {}

  /// The next block, and its depth.
  std::pair<std::span<const Run>, int64_t> next(int64_t most_depth) {
    size_t count = 0;
    int64_t depth = 0;
    for (; !rest_.empty() && count < block_.size() && depth < most_depth; ++count) {
      block_[count] = {rest_[0].offset + taken_, std::min(rest_[0].length - taken_, most_depth - depth)};
      depth += block_[count].length;
      taken_ += block_[count].length;
      if (taken_ == rest_[0].length) std::tie(rest_, taken_) = std::tuple(rest_.subspan(1), 0);
    }
    return {std::span(block_).first(count), depth};
  }

 private:
  std::span<const Run> rest_;
  int64_t taken_ = 0;
  std::array<Run, 32> block_;
};

/// The largest equal share of a length that is within a limit.
int64_t even_share(int64_t length, int64_t limit) {
  return length <= limit ? length : ceil_div(length, ceil_div(length, limit));
}

}  // namespace

void multiply_panel(const Panel& p) {
  static constexpr auto kTiles = tile_table(std::make_integer_sequence<int, 8 * kPanelVectors>());
  const auto vectors = static_cast<int>(ceil_div(p.c.columns, kLanes));
  const auto rows = static_cast<uint32_t>(p.c.rows);
  // Tiles are of two neighbouring heights, since a last one of a single row would run far below the peak.
  const uint32_t tiles = (rows + most_rows(vectors) - 1) / most_rows(vectors);
  const int64_t height = rows / tiles;
  const int64_t taller = rows % tiles;
  int64_t ahead_step = 0;
  if (p.ahead_bytes > 0) {
    int64_t steps = 0;
    for (const Run& run : p.runs) steps += run.length * tiles;
    ahead_step = std::min<int64_t>((p.ahead_bytes + steps - 1) / steps, 64);
  }
  const Tiles* row_of_table = &kTiles[(vectors - 1) * 8];
  const std::byte* ahead = p.ahead_bytes > 0 ? p.ahead : reinterpret_cast<const std::byte*>(p.b);
  if (taller > 0) ahead = row_of_table[height](p, 0, taller, ahead, ahead_step);
  row_of_table[height - 1](p, taller * (height + 1), tiles - taller, ahead, ahead_step);
}

void multiply(const Product& p, Range columns) {
  constexpr auto kFloat = static_cast<int64_t>(sizeof(float));
  int64_t depth = 0;
  for (const Run& run : p.runs) depth += run.length;
  const auto width_at = [&](int64_t column) { return std::min(kPanel, round_up(p.c.columns - column, kLanes)); };

  // A block of A, a block of one panel and the next such block stay in the second-level cache. Where all of B does, A
  // goes in blocks that are small enough for the first level, and so does C until it is activated.
  const bool b_is_small = depth * columns.size() * kFloat <= p.cache_bytes / 4;
  const int64_t block_depth = p.c.rows <= 2 ? depth : even_share(depth, p.cache_bytes / 8 / (64 * kFloat));
  const int64_t block_rows =
      round_up(even_share(p.c.rows, b_is_small ? 48 : p.cache_bytes / 2 / (block_depth * kFloat) + 48), 6);

  for (int64_t row = 0; row < p.c.rows; row += block_rows) {
    RunBlocks blocks(p.runs);
    for (int64_t done = 0; done < depth;) {
      const auto [runs, run_depth] = blocks.next(block_depth);
      const bool is_last = done + run_depth == depth;
      const auto b_at = [&](int64_t column, int64_t k) {
        return p.b_pitch != 0 ? p.b + k * p.b_pitch + column : p.b + column * depth + k * width_at(column);
      };
      for (int64_t column = columns.begin; column < columns.end; column += kPanel) {
        const Block c{p.c.data + row * p.c.pitch + column, p.c.pitch, std::min(block_rows, p.c.rows - row),
                      std::min(kPanel, columns.end - column)};
        Epilogue epilogue{nullptr, c.data, c.pitch};
        if (done == 0) {
          const Epilogue& own = p.epilogue;
          epilogue = {own.bias != nullptr ? own.bias + column : nullptr,
                      own.addend != nullptr ? own.addend + row * own.addend_pitch + column : nullptr, own.addend_pitch};
        }
        if (is_last) std::tie(epilogue.low, epilogue.high) = std::tuple(p.epilogue.low, p.epilogue.high);

        // After the last block of all lie the next layer's weights.
        const float* next = column + kPanel < columns.end ? b_at(column + kPanel, done)
                            : !is_last                    ? b_at(columns.begin, done + run_depth)
                            : row + block_rows < p.c.rows ? b_at(columns.begin, 0)
                                                          : b_at(column, depth);
        const bool prefetches = p.b_pitch == 0 && (!b_is_small || row == 0);
        multiply_panel({p.row_starts != nullptr ? p.a : p.a + row * p.a_pitch, p.a_pitch,
                        p.row_starts != nullptr ? p.row_starts + row : nullptr, runs, b_at(column, done),
                        p.b_pitch != 0 ? p.b_pitch : width_at(column), c, epilogue,
                        reinterpret_cast<const std::byte*>(next), prefetches ? run_depth * kPanel * kFloat : 0});
        if (is_last) activate(p.epilogue, c);
      }
      done += run_depth;
    }
  }
}

void dot_rows(const float* vector, const float* matrix, int64_t pitch, int64_t rows, int64_t depth, float* out) {
  for (int64_t row = 0; row < rows; ++row, matrix += pitch) {
    Vec sum = zero();
    for_each_vector({0, depth}, [&](int64_t k, auto at) FERRULE_LAMBDA {
      sum = hn::MulAdd(at.load(vector + k), at.load(matrix + k), sum);
    });
    out[row] = sum_of(sum);
  }
}

Geometry geometry() { return {kLanes, kPanel}; }

double spin(int64_t rounds) {
  constexpr int kChains = 12;
  Vec sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = splat(static_cast<float>(i));
  const Vec x = splat(1.0F / static_cast<float>(rounds));
  for (int64_t round = 0; round < rounds; ++round) {
    FERRULE_UNROLL
    for (int i = 0; i < kChains; ++i) sums[i] = hn::MulAdd(x, x, sums[i]);
  }
  Vec total = zero();
  FERRULE_UNROLL
  for (const Vec sum : sums) total += sum;
  return sum_of(total) > 0 ? 2.0 * kLanes * kChains * static_cast<double>(rounds) : 0;
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, multiply, (const Product& product, Range columns), (product, columns))
FERRULE_DISPATCH(void, dot_rows,
                 (const float* vector, const float* matrix, int64_t pitch, int64_t rows, int64_t depth, float* out),
                 (vector, matrix, pitch, rows, depth, out))
FERRULE_DISPATCH(double, spin, (int64_t rounds), (rounds))
FERRULE_DISPATCH(Geometry, geometry, (), ())

}  // namespace ferrule::cpu::simd
#endif
