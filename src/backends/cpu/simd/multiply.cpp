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

/// The dot products of one vector with four others, in the first four lanes. The runs apply to the side that is A.
template <bool kSharesA>
HWY_INLINE Vec four_dots(const float* shared, const std::array<const float*, 4>& others, std::span<const Run> runs) {
  Vec sums[4] = {zero(), zero(), zero(), zero()};
  int64_t done = 0;
  for (const Run& run : runs) {
    const int64_t shared_at = kSharesA ? run.offset : done;
    const int64_t others_at = kSharesA ? done : run.offset;
    for_each_vector({0, run.length}, [&](int64_t k, auto at) FERRULE_LAMBDA {
      const Vec x = in_register(at.load(shared + shared_at + k));
      FERRULE_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] = hn::MulAdd(x, at.load(others[i] + others_at + k), sums[i]);
    });
    done += run.length;
  }
  Vec total = add_pairs(add_pairs(sums[0], sums[1]), add_pairs(sums[2], sums[3]));
  FERRULE_UNROLL
  for (int64_t lanes = kLanes; lanes > 4; lanes /= 2) total = add_pairs(total, total);
  return total;
}

template <bool kSharesA>
void multiply_by_dots(const Product& p, Range columns, int64_t b_rows) {
  const auto a_row = [&](int64_t row) { return p.a + (p.row_starts != nullptr ? p.row_starts[row] : row * p.a_pitch); };
  const auto b_column = [&](int64_t column) {
    return p.b + column * (p.b_pitch != 0 ? p.b_pitch : b_rows) + p.rows_before;
  };
  const Epilogue e = p.epilogue;
  const bool are_plain = (kSharesA || p.c.pitch == 1) && e.bias == nullptr && e.addend == nullptr &&
                         e.low == -HUGE_VALF && e.high == HUGE_VALF;
  for (int64_t row = 0; row < p.c.rows; row += kSharesA ? 1 : 4) {
    for (int64_t column = columns.begin; column < columns.end; column += kSharesA ? 4 : 1) {
      const int64_t count = std::min<int64_t>(4, kSharesA ? columns.end - column : p.c.rows - row);
      std::array<const float*, 4> others = {};
      for (int64_t i = 0; i < 4; ++i)
        others[i] = kSharesA ? b_column(column + std::min(i, count - 1)) : a_row(row + std::min(i, count - 1));
      float sums[kLanes];
      store(four_dots<kSharesA>(kSharesA ? a_row(row) : b_column(column), others, p.runs), sums);
      if (are_plain && count == 4) {
        std::memcpy(p.c.data + row * p.c.pitch + column, sums, 4 * sizeof(float));
        continue;
      }
      for (int64_t i = 0; i < count; ++i) {
        const auto [r, c] = kSharesA ? std::pair(row, column + i) : std::pair(row + i, column);
        // The compiler would make a choice between values into a masked load, which is very slow at address 0.
        static const volatile float kNothing = 0;
        const float sum = sums[i] + *(e.bias != nullptr ? e.bias + c : &kNothing) +
                          *(e.addend != nullptr ? e.addend + r * e.addend_pitch + c : &kNothing);
        p.c.data[r * p.c.pitch + c] = std::min(std::max(sum, e.low), e.high);
      }
    }
  }
  activate(e, {p.c.data + columns.begin, p.c.pitch, p.c.rows, columns.size()});
}

}  // namespace

void multiply(const Product& p, Range columns) {
  constexpr auto kFloat = static_cast<int64_t>(sizeof(float));
  constexpr int64_t kNearBytes = 32 << 10;
  const int64_t cache_bytes = processor().cache_bytes;
  int64_t depth = 0;
  for (const Run& run : p.runs) depth += run.length;
  const int64_t b_rows = p.rows_before + depth + p.rows_after;
  if (p.arithmetic == Arithmetic::float32_dots) {
    return p.c.rows < std::min<int64_t>(5, columns.size()) ? multiply_by_dots<true>(p, columns, b_rows)
                                                           : multiply_by_dots<false>(p, columns, b_rows);
  }
  const auto width_at = [&](int64_t column) { return std::min(kPanel, round_up(p.c.columns - column, kLanes)); };

  // A block of A, a block of one panel and the next such block stay in the second-level cache. Where all of B does, A
  // goes in blocks that are small enough for the first level, and so does C until it is activated.
  const bool b_is_small = depth * columns.size() * kFloat <= cache_bytes / 4;
  const bool is_rounded = p.arithmetic == Arithmetic::int16;
  const int64_t block_depth = is_rounded      ? p.runs[0].length
                              : p.c.rows <= 2 ? depth
                                              : even_share(depth, cache_bytes / 8 / (64 * kFloat));
  const int64_t most_rows = b_is_small ? std::max<int64_t>(48, kNearBytes / ((depth + columns.size()) * kFloat))
                                       : cache_bytes / 2 / (block_depth * kFloat) + 48;
  const int64_t block_rows = round_up(even_share(p.c.rows, most_rows), 6);

  for (int64_t row = 0; row < p.c.rows; row += block_rows) {
    RunBlocks blocks(p.runs);
    for (int64_t done = 0; done < depth;) {
      const auto [runs, run_depth] = blocks.next(block_depth, is_rounded);
      const bool is_last = done + run_depth == depth;
      const auto b_at = [&](int64_t column, int64_t k) {
        k += p.rows_before;
        return p.b_pitch != 0 ? p.b + k * p.b_pitch + column : p.b + column * b_rows + k * width_at(column);
      };
      for (int64_t column = columns.begin; column < columns.end; column += kPanel) {
        const Block c{p.c.data + row * p.c.pitch + column, p.c.pitch, std::min(block_rows, p.c.rows - row),
                      std::min(kPanel, columns.end - column)};
        Epilogue epilogue = p.epilogue;
        if (epilogue.bias != nullptr) epilogue.bias += column;
        if (epilogue.addend != nullptr) epilogue.addend += row * epilogue.addend_pitch + column;
        epilogue = epilogue.of_block(c, done == 0, is_last);

        // After the last block of all lie the next layer's weights.
        const float* next = column + kPanel < columns.end ? b_at(column + kPanel, done)
                            : !is_last                    ? b_at(columns.begin, done + run_depth)
                            : row + block_rows < p.c.rows ? b_at(columns.begin, 0)
                                                          : b_at(column, depth);
        int64_t ahead = p.b_pitch == 0 && !p.b_is_cached && (!b_is_small || row == 0) ? run_depth * kPanel : 0;
        const float* a = p.row_starts != nullptr ? p.a : p.a + row * p.a_pitch;
        // A narrow product waits for A instead, whose rows a tile reads side by side, which the processor does not
        // follow.
        if (ahead == 0 && columns.size() <= kPanel && p.a_pitch == run_depth && !is_rounded)
          std::tie(next, ahead) = std::tuple(a + c.rows * depth, c.rows * depth);
        multiply_panel({a, p.a_pitch, p.row_starts != nullptr ? p.row_starts + row : nullptr, runs, b_at(column, done),
                        p.b_pitch != 0 ? p.b_pitch : width_at(column), c, epilogue,
                        reinterpret_cast<const std::byte*>(next), ahead * kFloat, p.arithmetic});
        if (is_last && !b_is_small) activate(p.epilogue, c);
      }
      done += run_depth;
    }
    const Block block{p.c.data + row * p.c.pitch + columns.begin, p.c.pitch, std::min(block_rows, p.c.rows - row),
                      columns.size()};
    if (b_is_small) activate(p.epilogue, block);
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
FERRULE_DISPATCH(double, spin, (int64_t rounds), (rounds))
FERRULE_DISPATCH(Geometry, geometry, (), ())

}  // namespace ferrule::cpu::simd
#endif
