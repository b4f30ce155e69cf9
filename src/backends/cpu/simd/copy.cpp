#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/copy.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kWord = sizeof(float);
constexpr int64_t kVectorBytes = kLanes * kWord;

HWY_INLINE const float* words(const std::byte* bytes) { return reinterpret_cast<const float*>(bytes); }
HWY_INLINE float* words(std::byte* bytes) { return reinterpret_cast<float*>(bytes); }

/// Calls `visit` with the start of each run of `kLanes` in a length that has one at least. The last may overlap.
template <class Visit>
HWY_INLINE void for_each_overlapping(int64_t length, const Visit& visit) {
  for (int64_t i = 0; i < length; i += kLanes) visit(std::min(i, length - kLanes));
}

template <size_t kWidth>
void copy_one_by_one(const Plane p, const std::byte* from, std::byte* to) {
  // Short stretches of each row in turn, so that a transpose uses each line that it loads.
  constexpr int64_t kStretch = 256;
  for (int64_t first = 0; first < p.columns; first += kStretch) {
    for (int64_t row = 0; row < p.rows; ++row) {
      const std::byte* source = from + row * p.from_row + first * p.from_column;
      std::byte* target = to + row * p.to_row + first * p.to_column;
      for (int64_t n = std::min(kStretch, p.columns - first); n > 0;
           --n, source += p.from_column, target += p.to_column) {
        std::memcpy(target, source, kWidth);
      }
    }
  }
}

void copy_rows(const Plane p, const std::byte* from, std::byte* to) {
  const int64_t bytes = p.columns * p.width;
  for (int64_t row = 0; row < p.rows; ++row, from += p.from_row, to += p.to_row) {
    if (bytes % kWord != 0 || bytes > 32 * kVectorBytes) {
      std::memcpy(to, from, bytes);
    } else {
      for_each_vector({0, bytes / kWord},
                      [&](int64_t i, auto at) FERRULE_LAMBDA { at.store(at.load(words(from) + i), words(to) + i); });
    }
  }
}

void fill_rows(const Plane p, const std::byte* from, std::byte* to) {
  for (int64_t row = 0; row < p.rows; ++row, from += p.from_row, to += p.to_row) {
    for_each_vector({0, p.columns}, [&, value = splat(*words(from))](int64_t i, auto at)
                                        FERRULE_LAMBDA { at.store(value, words(to) + i); });
  }
}

/// Sorts the even elements of `kCount` vectors before the odd ones. Doing so log2(n) times transposes n columns.
template <int kCount>
HWY_INLINE void unzip(Vec (&v)[kCount], int times) {
  FERRULE_UNROLL
  for (int time = 0; time < times; ++time) {
    Vec sorted[kCount];
    FERRULE_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      sorted[i] = hn::ConcatEven(kFloats, v[2 * i + 1], v[2 * i]);
      sorted[kCount / 2 + i] = hn::ConcatOdd(kFloats, v[2 * i + 1], v[2 * i]);
    }
    FERRULE_UNROLL
    for (int i = 0; i < kCount; ++i) v[i] = sorted[i];
  }
}

/// Transposes one square, of which the accesses may leave out rows or columns.
template <class Rows, class Columns>
HWY_INLINE void transpose_square(const Plane& p, const std::byte* from, std::byte* to, Rows rows, Columns columns) {
  Vec v[kLanes];
  FERRULE_UNROLL
  for (int i = 0; i < kLanes; ++i, from += p.from_column) {
    v[i] = std::same_as<Columns, Whole> || i < p.columns ? rows.load(words(from)) : zero();
  }
  unzip(v, std::countr_zero(static_cast<uint64_t>(kLanes)));
  FERRULE_UNROLL
  for (int i = 0; i < kLanes; ++i, to += p.to_row) {
    if (std::same_as<Rows, Whole> || i < p.rows) columns.store(v[i], words(to));
  }
}

void transpose(const Plane p, const std::byte* from, std::byte* to) {
  const auto square = [&](int64_t row, int64_t column, auto rows, auto columns) FERRULE_LAMBDA {
    transpose_square(p, from + row * kWord + column * p.from_column, to + row * p.to_row + column * kWord, rows,
                     columns);
  };
  if (p.rows < kLanes || p.columns < kLanes) {
    const Part rows(std::min(p.rows, kLanes));
    const Part columns(std::min(p.columns, kLanes));
    for_each_overlapping(std::max(p.rows, kLanes), [&](int64_t row) FERRULE_LAMBDA {
      for_each_overlapping(std::max(p.columns, kLanes),
                           [&](int64_t column) FERRULE_LAMBDA { square(row, column, rows, columns); });
    });
    return;
  }
  // A band of columns at a time, so that the lines being read are few enough to be prefetched.
  constexpr int64_t kBand = 64;
  for (int64_t band = 0; band < p.columns; band += kBand) {
    for_each_overlapping(p.rows, [&](int64_t row) FERRULE_LAMBDA {
      for (int64_t column = band; column < std::min(band + kBand, p.columns); column += kLanes) {
        square(row, std::min(column, p.columns - kLanes), Whole(), Whole());
      }
    });
  }
}

/// A transpose to two, three or four adjacent columns.
void interleave(const Plane p, const std::byte* from, std::byte* to) {
  for_each_overlapping(p.rows, [&](int64_t row) FERRULE_LAMBDA {
    const auto column = [&](int i) FERRULE_LAMBDA { return load(words(from + i * p.from_column) + row); };
    float* target = words(to + row * p.to_row);
    if (p.columns == 2) hn::StoreInterleaved2(column(0), column(1), kFloats, target);
    if (p.columns == 3) hn::StoreInterleaved3(column(0), column(1), column(2), kFloats, target);
    if (p.columns == 4) hn::StoreInterleaved4(column(0), column(1), column(2), column(3), kFloats, target);
  });
}

void copy_plane(const Plane& p, const std::byte* from, std::byte* to) {
  if (p.from_column == p.width && p.to_column == p.width) return copy_rows(p, from, to);
  if (p.width == kWord && p.to_column == kWord) {
    if (p.from_column == 0 && p.columns > 4) return fill_rows(p, from, to);
    if (p.from_row == kWord) {
      if (p.columns <= 4 && p.to_row == p.columns * kWord && p.rows >= kLanes) return interleave(p, from, to);
      if (std::min(p.rows, kLanes) * std::min(p.columns, kLanes) >= 3 * kLanes) return transpose(p, from, to);
    }
  }
  if (p.columns < 8 && p.rows > p.columns) {
    return copy_plane({p.width, p.columns, p.from_column, p.to_column, p.rows, p.from_row, p.to_row}, from, to);
  }
  static constexpr std::array kByWidth = {copy_one_by_one<1>, copy_one_by_one<2>, copy_one_by_one<3>,
                                          copy_one_by_one<4>, copy_one_by_one<8>, copy_one_by_one<12>,
                                          copy_one_by_one<16>};
  kByWidth[p.width <= 4 ? p.width - 1 : p.width / 4 + 2](p, from, to);
}

}  // namespace

void copy(const Plane& p, std::span<const Repeat> repeats, const std::byte* from, std::byte* to) {
  if (repeats.empty()) return copy_plane(p, from, to);
  for (int64_t i = 0; i < repeats[0].count; ++i, from += repeats[0].from, to += repeats[0].to) {
    repeats.size() == 1 ? copy_plane(p, from, to) : HWY_NAMESPACE::copy(p, repeats.subspan(1), from, to);
  }
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, copy,
                 (const Plane& plane, std::span<const Repeat> repeats, const std::byte* from, std::byte* to),
                 (plane, repeats, from, to))

}  // namespace ferrule::cpu::simd
#endif
