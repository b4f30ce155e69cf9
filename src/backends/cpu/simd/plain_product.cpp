// The matrix products that the float32 tile does not serve: those of other types, and those with so few rows that the
// right side is best read where it lies.
#include <algorithm>

#include "backends/cpu/simd/layers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/plain_product.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

/// Integers of either sign wrap alike, so `T` is unsigned for them.
template <class T>
struct Products {
  using Tag = hn::ScalableTag<T>;
  using V = hn::Vec<Tag>;
  static constexpr int64_t kWidth = hn::MaxLanes(Tag());

  static HWY_INLINE V plus_product(V sum, V x, const T* y) { return hn::Add(sum, hn::Mul(x, hn::LoadU(Tag(), y))); }

  /// For a depth of at least a vector.
  static HWY_INLINE T dot(const T* x, const T* y, int64_t depth) {
    const int64_t rest = depth % kWidth;
    V even = hn::IfThenElseZero(hn::FirstN(Tag(), rest), hn::Mul(hn::LoadU(Tag(), x), hn::LoadU(Tag(), y)));
    V odd = hn::Zero(Tag());
    int64_t k = rest;
    for (; k + 2 * kWidth <= depth; k += 2 * kWidth) {
      even = plus_product(even, hn::LoadU(Tag(), x + k), y + k);
      odd = plus_product(odd, hn::LoadU(Tag(), x + k + kWidth), y + k + kWidth);
    }
    if (k < depth) odd = plus_product(odd, hn::LoadU(Tag(), x + k), y + k);
    return hn::GetLane(hn::SumOfLanes(Tag(), hn::Add(even, odd)));
  }

  /// The larger side is read once.
  static void by_dots(const PlainProduct p, const T* a, const T* b, T* c) {
    for (int64_t outer = 0; outer < std::max(p.rows, p.columns); ++outer) {
      for (int64_t inner = 0; inner < std::min(p.rows, p.columns); ++inner) {
        const auto [row, column] = p.rows > p.columns ? std::pair(outer, inner) : std::pair(inner, outer);
        c[row * p.c_pitch + column] = dot(a + row * p.a_pitch, b + column * p.b_column_stride, p.depth);
      }
    }
  }

  /// Adds some rows of B to each row of C, so that B is read once and in order.
  template <int kRows>
  static HWY_INLINE void add_rows(const PlainProduct& p, const T* a, const T* b, T* c) {
    const int64_t columns = p.columns;
    const int64_t pitch = p.b_row_stride;
    for (int64_t row = 0; row < p.rows; ++row, a += p.a_pitch, c += p.c_pitch) {
      V factors[kRows];
      FERRULE_UNROLL
      for (int k = 0; k < kRows; ++k) factors[k] = hn::Set(Tag(), a[k]);
      const auto sums_at = [&](int64_t i) FERRULE_LAMBDA {
        V sums = hn::Zero(Tag());
        FERRULE_UNROLL
        for (int k = 0; k < kRows; ++k) sums = plus_product(sums, factors[k], b + k * pitch + i);
        return hn::Add(sums, hn::LoadU(Tag(), c + i));
      };
      const V last = sums_at(columns - kWidth);  // It may overlap the one before, so it is read first.
      for (int64_t i = 0; i + kWidth < columns; i += kWidth) hn::StoreU(sums_at(i), Tag(), c + i);
      hn::StoreU(last, Tag(), c + columns - kWidth);
    }
  }

  static void by_rows(const PlainProduct& p, const T* a, const T* b, T* c) {
    constexpr int kAtOnce = 4;
    for (int64_t row = 0; row < p.rows; ++row) std::memset(c + row * p.c_pitch, 0, p.columns * sizeof(T));
    int64_t k = 0;
    for (; k + kAtOnce <= p.depth; k += kAtOnce) add_rows<kAtOnce>(p, a + k, b + k * p.b_row_stride, c);
    for (; k < p.depth; ++k) add_rows<1>(p, a + k, b + k * p.b_row_stride, c);
  }

  template <int kVectors>
  static HWY_NOINLINE void by_tiles(const PlainProduct p, const T* a, const T* b, T* c) {
    constexpr int kRows = kVectors == kPanelVectors ? 6 : 8;
    for (int64_t row = 0; row < p.rows; row += kRows) {
      const T* lines[kRows];
      V sums[kRows * kVectors];
      FERRULE_UNROLL
      for (int r = 0; r < kRows; ++r) lines[r] = a + std::min(row + r, p.rows - 1) * p.a_pitch;
      FERRULE_UNROLL
      for (V& sum : sums) sum = hn::Zero(Tag());
      for (int64_t k = 0; k < p.depth; ++k) {
        FERRULE_UNROLL
        for (int i = 0; i < kRows * kVectors; ++i) {
          sums[i] = plus_product(sums[i], hn::Set(Tag(), lines[i / kVectors][k]),
                                 b + k * p.b_row_stride + i % kVectors * kWidth);
        }
      }
      HWY_ALIGN T tile[kRows * kVectors * kWidth];
      FERRULE_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) hn::Store(sums[i], Tag(), tile + i * kWidth);
      for (int64_t r = 0; r < std::min<int64_t>(kRows, p.rows - row); ++r) {
        const auto* from = reinterpret_cast<const float*>(tile + r * kVectors * kWidth);
        auto* to = reinterpret_cast<float*>(c + (row + r) * p.c_pitch);
        for_each_vector({0, p.columns * kLanes / kWidth},
                        [&](int64_t i, auto at) FERRULE_LAMBDA { at.store(load(from + i), to + i); });
      }
    }
  }

  static void multiply(const PlainProduct& p) {
    const auto* a = static_cast<const T*>(p.a);
    const auto* b = static_cast<const T*>(p.b);
    auto* c = static_cast<T*>(p.c);
    if constexpr (!std::same_as<T, float>) {
      if (p.method == PlainProduct::Method::tiles) {
        if constexpr (std::floating_point<T> && !kIsRare) {
          if (p.columns <= kWidth) return by_tiles<1>(p, a, b, c);
          if (p.columns <= 2 * kWidth) return by_tiles<2>(p, a, b, c);
        }
        return by_tiles<kPanelVectors>(p, a, b, c);
      }
    }
    p.method == PlainProduct::Method::dots ? by_dots(p, a, b, c) : by_rows(p, a, b, c);
  }
};

}  // namespace

void multiply_plainly(const PlainProduct& p) {
  if (p.dtype == DType::f32) return Products<float>::multiply(p);
  if (p.dtype == DType::f64) return Products<double>::multiply(p);
  size_of(p.dtype) == 4 ? Products<uint32_t>::multiply(p) : Products<uint64_t>::multiply(p);
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, multiply_plainly, (const PlainProduct& product), (product))

}  // namespace ferrule::cpu::simd
#endif
