#include "backends/cpu/simd/reduce.h"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/reduce.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

using Kind = Reduce::Kind;

// Long sums are made of sums of this many terms, which keeps their rounding error small.
constexpr int64_t kTermsAtOnce = 256;

/// Vectors of any type, and access to their first lanes that touches no memory beyond them.
template <class T>
struct Vectors {
  using V = hn::Vec<hn::ScalableTag<T>>;
  static constexpr hn::ScalableTag<T> kTag = {};
  static constexpr int64_t kCount = hn::MaxLanes(kTag);
  static constexpr bool kHasMasks = HWY_ARCH_X86 && HWY_TARGET <= (sizeof(T) < 4 ? HWY_AVX3 : HWY_AVX2);

  static HWY_INLINE V load(const T* from, int64_t count) {
    if constexpr (kHasMasks) return hn::MaskedLoad(hn::FirstN(kTag, count), kTag, from);
    return count == kCount ? hn::LoadU(kTag, from) : load_start(kTag, from, count);
  }

  static HWY_INLINE void store(V v, T* to, int64_t count) {
    if (count == kCount) return hn::StoreU(v, kTag, to);
    if constexpr (kHasMasks) return hn::BlendedStore(v, hn::FirstN(kTag, count), kTag, to);
    store_start(v, kTag, to, count);
  }
};

template <class T, Kind kKind>
struct Reduction : Vectors<T> {
  using typename Vectors<T>::V;
  using Vectors<T>::kTag, Vectors<T>::kCount, Vectors<T>::load, Vectors<T>::store;

  static HWY_INLINE V identity() {
    using Limits = std::numeric_limits<T>;
    if (kKind == Kind::max) return hn::Set(kTag, Limits::has_infinity ? -Limits::infinity() : Limits::min());
    return hn::Set(kTag, kKind == Kind::product ? 1 : 0);
  }

  static HWY_INLINE V combine(V total, V x) {
    if constexpr (kKind == Kind::sum) {
      return total + x;
    } else if constexpr (kKind == Kind::product) {
      return total * x;
    } else if constexpr (std::integral<T>) {
      return hn::Max(x, total);
    } else {
      // On x86 the second operand wins if either is NaN.
      const auto keeps = HWY_ARCH_X86 ? hn::IsNaN(x) : hn::Or(hn::IsNaN(x), hn::IsNaN(total));
      return hn::IfThenElse(keeps, HWY_ARCH_X86 ? x : x + total, hn::Max(x, total));
    }
  }

  static HWY_INLINE V flips_of(const Reducer& reducer) {
    using Bits = hwy::MakeUnsigned<T>;
    return hn::BitCast(kTag, hn::Set(hn::ScalableTag<Bits>(), static_cast<Bits>(reducer.flips)));
  }

  static HWY_INLINE V flip(V x, V flips) { return kKind == Kind::max ? hn::Xor(x, flips) : x; }

  static HWY_INLINE V term(V x, V flips) {
    if constexpr (std::floating_point<T> && kKind == Kind::sum)
      return x * hn::IfVecThenElse(flips, x, hn::Set(kTag, 1));
    return flip(x, flips);
  }

  static HWY_INLINE V finish(V total, V flips, int64_t divisor) {
    if constexpr (std::floating_point<T> && kKind == Kind::sum) {
      if (divisor != 1) return total / hn::Set(kTag, static_cast<T>(divisor));
    }
    return flip(total, flips);
  }

  /// Reduces a row to one vector.
  static HWY_INLINE V fold(const T* x, int64_t count, V flips) {
    V total = identity();
    int64_t i = 0;
    while (i + 8 * kCount <= count) {  // Short rows overlap with their neighbours instead.
      V chains[4] = {identity(), identity(), identity(), identity()};
      for (const int64_t end = std::min(count, i + 4 * kCount * kTermsAtOnce); i + 4 * kCount <= end; i += 4 * kCount) {
        FERRULE_UNROLL
        for (int j = 0; j < 4; ++j) chains[j] = combine(chains[j], term(hn::LoadU(kTag, x + i + j * kCount), flips));
      }
      total = combine(total, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
    }
    for (; i + kCount <= count; i += kCount) total = combine(total, term(hn::LoadU(kTag, x + i), flips));
    if (i == count) return total;
    return hn::IfThenElse(hn::FirstN(kTag, count - i), combine(total, term(load(x + i, count - i), flips)), total);
  }

  static void of_rows(const Reducer& self, const Lines& given, std::byte* out) {
    const Lines in = {given.data, given.pitch, given.rows, given.columns};
    const V flips = flips_of(self);
    for (int64_t first = 0; first < in.rows; first += kCount) {
      const int64_t rows = std::min(kCount, in.rows - first);
      V totals[kCount + 1];
      for (int64_t row = 0; row < rows; ++row)
        totals[row] = fold(elements<T>(in.data) + (first + row) * in.pitch, in.columns, flips);
      // Each round joins neighbouring lanes, and puts two vectors into one. So a row costs one step, not one a round.
      for (int64_t lanes = kCount, left = rows; lanes > 1; lanes /= 2) {
        totals[left] = identity();
        left = (left + 1) / 2;
        for (int64_t i = 0; i < left; ++i) {
          const V low = totals[2 * i];
          const V high = totals[2 * i + 1];
          totals[i] = combine(hn::ConcatEven(kTag, high, low), hn::ConcatOdd(kTag, high, low));
        }
      }
      store(finish(totals[0], flips, self.divisor), elements<T>(out) + first, rows);
    }
  }

  static void of_columns(const Reducer& self, const Lines& given, std::byte* out) {
    const Lines in = {given.data, given.pitch, given.rows, given.columns};
    const V flips = flips_of(self);
    // Few enough rows that a pass over them reads memory in order, and enough that `out` is seldom touched.
    const int64_t rows_at_once = std::clamp<int64_t>(in.rows / kTermsAtOnce, 32, 4 * kTermsAtOnce);
    for (int64_t first = 0; first < in.rows; first += rows_at_once) {
      const int64_t rows = std::min(rows_at_once, in.rows - first);
      for (int64_t i = 0; i < in.columns; i += kCount) {
        const int64_t count = std::min(kCount, in.columns - i);
        const T* x = elements<T>(in.data) + first * in.pitch + i;
        const auto term_at = [&](const T* from) FERRULE_LAMBDA { return term(load(from, count), flips); };
        V total = first > 0 ? flip(load(elements<T>(out) + i, count), flips) : identity();
        V chains[4] = {identity(), identity(), identity(), identity()};
        for (int64_t left = rows % 4; left > 0; --left, x += in.pitch) chains[0] = combine(chains[0], term_at(x));
        for (int64_t left = rows / 4; left > 0; --left) {
          FERRULE_UNROLL
          for (int j = 0; j < 4; ++j, x += in.pitch) chains[j] = combine(chains[j], term_at(x));
        }
        total = combine(total, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
        store(finish(total, flips, first + rows == in.rows ? self.divisor : 1), elements<T>(out) + i, count);
      }
    }
  }
};

/// `sign_flip` turns elements of another type into those of T, in the same order.
template <class T>
Reducer reducer_of(Kind kind, uint64_t sign_flip = 0) {
  const uint64_t reversal = std::floating_point<T> ? uint64_t{1} << (8 * sizeof(T) - 1) : ~uint64_t{0};
  if (kind == Kind::min || kind == Kind::max) {
    using Code = Reduction<T, Kind::max>;
    return {Code::of_rows, Code::of_columns, 1, sign_flip ^ (kind == Kind::min ? reversal : 0)};
  }
  if constexpr (std::same_as<T, float>) {
    using Code = Reduction<T, Kind::product>;
    if (kind == Kind::product) return {Code::of_rows, Code::of_columns};
  }
  if constexpr (sizeof(T) > 1) {
    using Code = Reduction<T, Kind::sum>;
    if (kind == Kind::sum || (kind == Kind::mean && std::floating_point<T>)) return {Code::of_rows, Code::of_columns};
  }
  return {};
}

template <class T>
struct Search : Vectors<T> {
  using typename Vectors<T>::V;
  using Vectors<T>::kTag, Vectors<T>::kCount, Vectors<T>::load;

  static HWY_INLINE auto matches(V x, V wanted) {
    if constexpr (std::floating_point<T>) return hn::Or(hn::Eq(x, wanted), hn::IsNaN(x));
    return hn::Eq(x, wanted);
  }

  static void in_rows(const Lines in, const std::byte* wanted, int64_t* out) {
    for (int64_t row = 0; row < in.rows; ++row) {
      const T* x = elements<T>(in.data) + row * in.pitch;
      const V sought = hn::Set(kTag, read<T>(wanted, row));
      int64_t i = 0;
      while (i + kCount < in.columns && hn::AllFalse(kTag, matches(hn::LoadU(kTag, x + i), sought))) i += kCount;
      out[row] = i + hn::FindFirstTrue(kTag, matches(load(x + i, std::min(kCount, in.columns - i)), sought));
    }
  }

  static void in_columns(const Lines in, const std::byte* wanted, int64_t* out) {
    using Index = hwy::MakeSigned<T>;
    constexpr hn::ScalableTag<Index> kIndices;
    for (int64_t i = 0; i < in.columns; i += kCount) {
      const int64_t count = std::min(kCount, in.columns - i);
      const V sought = load(elements<T>(wanted) + i, count);
      auto found = hn::Zero(kIndices);
      for (int64_t row = in.rows; row-- > 0;) {
        const auto is_here = matches(load(elements<T>(in.data) + row * in.pitch + i, count), sought);
        found = hn::IfThenElse(hn::RebindMask(kIndices, is_here), hn::Set(kIndices, static_cast<Index>(row)), found);
      }
      Index lanes[kCount];
      hn::StoreU(found, kIndices, lanes);
      std::copy_n(lanes, count, out + i);
    }
  }

  static constexpr Finder kFinder = {in_rows, in_columns};
};

template <class T, class Total>
void sum_down(const Lines in, int64_t count, const ScanOptions options, std::byte* out) {
  constexpr int64_t kColumnsAtOnce = 1024;
  const auto nothing =
      static_cast<Total>(std::floating_point<T> && !options.exclusive ? -0.0 : 0);  // It keeps a zero's sign.
  const bool is_narrow = in.columns < (in.rows > 1024 ? 4 : 8);  // Then each column is a pass over the matrix.
  const int64_t step = options.reverse ? -in.pitch : in.pitch;
  const auto add = [&](Total& total, int64_t i, bool exclusive) FERRULE_LAMBDA {
    const Total before = std::exchange(total, total + read<T>(in.data, i));
    write(out, i, static_cast<T>(exclusive ? before : total));
  };
  for (int64_t matrix = 0; matrix < count; ++matrix) {
    const int64_t first_row = (matrix * in.rows + (options.reverse ? in.rows - 1 : 0)) * in.pitch;
    for (int64_t first = 0; first < in.columns; first += is_narrow ? 1 : kColumnsAtOnce) {
      const auto run = [&](bool exclusive) FERRULE_LAMBDA {
        if (is_narrow) {
          Total total = nothing;
          for (int64_t left = in.rows, i = first_row + first; left > 0; --left, i += step) add(total, i, exclusive);
          return;
        }
        const int64_t columns = std::min(kColumnsAtOnce, in.columns - first);
        Total totals[kColumnsAtOnce];
        std::fill_n(totals, columns, nothing);
        for (int64_t left = in.rows, start = first_row + first; left > 0; --left, start += step) {
          FERRULE_INDEPENDENT
          for (int64_t i = 0; i < columns; ++i) add(totals[i], start + i, exclusive);
        }
      };
      options.exclusive ? run(true) : run(false);
    }
  }
}

template <class T, class Wide>
void count_up(const std::byte* start, const std::byte* step, int64_t begin, int64_t end, std::byte* out) {
  const Wide first = read<T>(start, 0);
  const Wide stride = read<T>(step, 0);
  for (int64_t i = begin; i < end; ++i) write(out, i, static_cast<T>(first + static_cast<Wide>(i) * stride));
}

}  // namespace

Reducer reducer(Kind kind, DType type) {
  switch (type) {
    case DType::f32: return reducer_of<float>(kind);
    case DType::f64: return reducer_of<double>(kind);
    case DType::i32: return reducer_of<int32_t>(kind);
    case DType::i64: return reducer_of<int64_t>(kind);
    case DType::i8: return reducer_of<uint8_t>(kind, 0x80);
    case DType::u8: return reducer_of<uint8_t>(kind);
    default: return {};
  }
}

const Finder* finder(DType type) {
  switch (type) {
    case DType::f32: return &Search<float>::kFinder;
    case DType::f64: return &Search<double>::kFinder;
    case DType::i32: return &Search<int32_t>::kFinder;
    case DType::i64: return &Search<int64_t>::kFinder;
    default: return nullptr;
  }
}

Bounds extremes(const float* in, int64_t count) {
  using Largest = Reduction<float, Kind::max>;
  constexpr int kChains = 4;
  Vec lows[kChains];
  Vec highs[kChains];
  FERRULE_UNROLL
  for (int j = 0; j < kChains; ++j) lows[j] = highs[j] = splat(read<float>(reinterpret_cast<const std::byte*>(in), 0));
  const auto take = [&](int j, Vec x) FERRULE_LAMBDA {
    lows[j] = hn::Min(x, lows[j]);
    highs[j] = Largest::combine(highs[j], x);
  };
  int64_t i = 0;
  for (; i + kChains * kLanes <= count; i += kChains * kLanes) {
    FERRULE_UNROLL
    for (int j = 0; j < kChains; ++j) take(j, in_register(load(in + i + j * kLanes)));
  }
  for_each_vector({i, count},
                  [&](int64_t j, auto at) FERRULE_LAMBDA { take(0, at.or_else(at.load(in + j), lows[0])); });
  FERRULE_UNROLL
  for (int j = 1; j < kChains; ++j) {
    take(0, lows[j]);
    take(0, highs[j]);
  }
  if (!hn::AllFalse(kFloats, hn::IsNaN(highs[0]))) return {NAN, NAN};
  return {hn::GetLane(hn::MinOfLanes(kFloats, lows[0])), hn::GetLane(hn::MaxOfLanes(kFloats, highs[0]))};
}

RunningSums running_sums(DType type) {
  switch (type) {
    case DType::f32: return sum_down<float, double>;
    case DType::f64: return sum_down<double, double>;
    case DType::i32: return sum_down<uint32_t, uint32_t>;
    case DType::i64: return sum_down<uint64_t, uint64_t>;
    default: return nullptr;
  }
}

Counter counter(DType type) {
  switch (type) {
    case DType::f32: return count_up<float, double>;
    case DType::i32: return count_up<uint32_t, uint32_t>;
    case DType::i64: return count_up<uint64_t, uint64_t>;
    default: return nullptr;
  }
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(Reducer, reducer, (Reduce::Kind kind, DType type), (kind, type))
FERRULE_DISPATCH(const Finder*, finder, (DType type), (type))
FERRULE_DISPATCH(Bounds, extremes, (const float* in, int64_t count), (in, count))
FERRULE_DISPATCH(RunningSums, running_sums, (DType type), (type))
FERRULE_DISPATCH(Counter, counter, (DType type), (type))

}  // namespace ferrule::cpu::simd
#endif
