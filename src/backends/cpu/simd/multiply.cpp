// Cuts a matrix product into blocks for the caches. It is behind matmul, attention and every convolution but the
// depthwise.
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

/// Hands out a list of runs in blocks of limited depth.
class RunBlocks {
 public:
  explicit RunBlocks(std::span<const Run> runs) : rest_(runs) {}

  /// The next block, and its depth.
  std::pair<std::span<const Run>, int64_t> next(int64_t most_depth, bool one_run) {
    size_t count = 0;
    int64_t depth = 0;
    for (; !rest_.empty() && count < (one_run ? 1 : block_.size()) && depth < most_depth; ++count) {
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

void multiply(const Product& p, Range columns) {
  constexpr auto kFloat = static_cast<int64_t>(sizeof(float));
  const int64_t cache_bytes = processor().cache_bytes;
  int64_t depth = 0;
  for (const Run& run : p.runs) depth += run.length;
  const auto width_at = [&](int64_t column) { return std::min(kPanel, round_up(p.c.columns - column, kLanes)); };

  // A block of A, a block of one panel and the next such block stay in the second-level cache. Where all of B does, A
  // goes in blocks that are small enough for the first level, and so does C until it is activated.
  const bool b_is_small = depth * columns.size() * kFloat <= cache_bytes / 4;
  const bool is_rounded = p.arithmetic == Arithmetic::int16;
  const int64_t block_depth = is_rounded      ? p.runs[0].length
                              : p.c.rows <= 2 ? depth
                                              : even_share(depth, cache_bytes / 8 / (64 * kFloat));
  const int64_t block_rows =
      round_up(even_share(p.c.rows, b_is_small ? 48 : cache_bytes / 2 / (block_depth * kFloat) + 48), 6);

  for (int64_t row = 0; row < p.c.rows; row += block_rows) {
    RunBlocks blocks(p.runs);
    for (int64_t done = 0; done < depth;) {
      const auto [runs, run_depth] = blocks.next(block_depth, is_rounded);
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
                        reinterpret_cast<const std::byte*>(next), prefetches ? run_depth * kPanel * kFloat : 0,
                        p.arithmetic});
        if (is_last && !b_is_small) activate(p.epilogue, c);
      }
      done += run_depth;
    }
    const Block block{p.c.data + row * p.c.pitch + columns.begin, p.c.pitch, std::min(block_rows, p.c.rows - row),
                      columns.size()};
    if (b_is_small) activate(p.epilogue, block);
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
