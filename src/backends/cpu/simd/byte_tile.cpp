// The register tiles for bytes, which end with the rescaling of their sums.
#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/simd/bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/byte_tile.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/bytes-inl.h"
#include "backends/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

/// One panel of a product.
struct BytePanel {
  const ByteProduct& product;
  const Completion& completion;
  const float* b;
  Range columns;  ///< Of the layer.
  const int32_t* row_sums = nullptr;
};

template <class Math, int kRows, int kVectors>
HWY_NOINLINE Ahead multiply_tiles(const BytePanel& panel, int64_t row, int64_t tiles, Ahead ahead) {
  const ByteProduct& p = panel.product;
  const Range columns{panel.columns.begin, panel.columns.end};
  const Ending ending(panel.completion);
  for (const int32_t* row_sums = panel.row_sums; tiles > 0; --tiles, row += kRows) {
    Vec sums[kRows][kVectors];
    const std::byte* a[kRows];
    find_rows(p.a, p.a_pitch, p.row_starts, row, a);
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const IntVec offset = load_ints(panel.completion.offsets + columns.begin + v * kLanes);
      FERRULE_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = as_lanes(offset);
    }
    const float* b = panel.b;
    const Run* run = p.runs.data();
    do {
      add_run<Math>(a, run->offset, run->offset + 4 * run->length, b, kVectors * kLanes, ahead, sums);
    } while (++run != p.runs.data() + p.runs.size());

    if (row_sums != nullptr) {
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const IntVec shift = load_ints(p.weight_shifts + columns.begin + v * kLanes);
        FERRULE_UNROLL
        for (int r = 0; r < kRows; ++r)
          sums[r][v] = as_lanes(as_ints(sums[r][v]) + shift * splat_int(row_sums[row + r]));
      }
    }
    with_scaler(panel.completion.rescaling, [&]<class Scaler>() FERRULE_LAMBDA {
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto scale = ending.scaler<Scaler>(columns.begin + v * kLanes);
        FERRULE_UNROLL
        for (int r = 0; r < kRows; ++r) sums[r][v] = as_lanes(scale(as_ints(sums[r][v])));
      }
      ending.store<Scaler>(sums, row, kRows, columns);
    });
  }
  return ahead;
}

/// The ends of these tiles are long, so there are only three heights for each width.
constexpr std::array<int, 3> heights_for(int vectors) { return {most_rows(vectors), 3, 1}; }

template <class Math>
constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{&multiply_tiles<Math, heights_for(kIndex / 3 + 1)[kIndex % 3], kIndex / 3 + 1>...};
}(std::make_integer_sequence<int, 3 * kPanelVectors>());

void multiply_panel(const BytePanel& panel, bool prefetches) {
  const auto vectors = static_cast<int>(ceil_div(panel.columns.size(), kLanes));
  const auto* tiles = with_byte_arithmetic<WideBytes>([]<class Math>(Math) { return kTiles<Math>.data(); }) +
                      ptrdiff_t{3} * (vectors - 1);
  const int64_t rows = panel.product.rows;
  const int64_t depth = panel.product.depth;
  // After the last panel of all lie the next layer's weights.
  Ahead ahead = Ahead::of(panel.b + depth * vectors * kLanes, prefetches ? depth * kPanel * 4 : 0,
                          depth * std::max<int64_t>(rows / most_rows(vectors), 1), panel.b);
  int64_t row = 0;
  for (const int height : heights_for(vectors)) {
    const int64_t count = (rows - row) / height;
    if (count > 0) ahead = (*tiles)(panel, row, count, ahead);
    row += count * height;
    // One more tile that overlaps the last is quicker than several lower ones, each of which reads the weights.
    if (height > 1 && rows >= height && rows - row == height - 1) return void((*tiles)(panel, rows - height, 1, ahead));
    ++tiles;
  }
}

}  // namespace

void multiply_bytes(const ByteProduct& whole, Range columns, const Completion& completion) {
  constexpr int64_t kMostRows = 192;
  // Few rows stay in the first-level cache for all panels, and many make large weights worth reading.
  const bool b_is_small = whole.depth * columns.size() * 16 <= processor().cache_bytes;
  const int64_t most =
      b_is_small ? std::clamp<int64_t>((16 << 10) / (4 * whole.depth + columns.size()), 48, kMostRows) : kMostRows;
  const int64_t step = round_up(ceil_div(whole.rows, ceil_div(whole.rows, most)), 24);
  ByteProduct p = whole;
  Completion rest = completion;
  for (int64_t row = 0; row < whole.rows; row += step, p.a += step * p.a_pitch, rest.out += step * rest.pitch) {
    p.rows = std::min(step, whole.rows - row);
    if (p.row_starts != nullptr) p.row_starts = whole.row_starts + row;
    int32_t row_sums[kMostRows];
    if (p.weight_shifts != nullptr) {
      static constexpr int32_t kNoOffsets[kLanes] = {};
      multiply_panel({p, {kNoOffsets, nullptr, reinterpret_cast<std::byte*>(row_sums), 4}, p.ones, {0, 1}}, false);
    }
    for (int64_t column = columns.begin; column < columns.end; column += kPanel) {
      const Range own{p.first_column + column, p.first_column + std::min(column + kPanel, columns.end)};
      multiply_panel({p, rest, p.b + column * p.depth, own, p.weight_shifts != nullptr ? row_sums : nullptr},
                     !b_is_small || row == 0);
    }
  }
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, multiply_bytes, (const ByteProduct& product, Range columns, const Completion& completion),
                 (product, columns, completion))

}  // namespace ferrule::cpu::simd
#endif
