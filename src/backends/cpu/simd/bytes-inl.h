// Vectors of bytes, and the ends of quantised layers, which make them four vectors of sums at a time.
#if defined(FERRULE_SIMD_BYTES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_BYTES_INL_H
#undef FERRULE_SIMD_BYTES_INL_H
#else
#define FERRULE_SIMD_BYTES_INL_H
#endif

#include <array>

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

constexpr hn::Repartition<uint8_t, Floats> kBytes;
constexpr hn::Repartition<int16_t, Floats> kShorts;
constexpr int64_t kByteLanes = 4 * kLanes;
using ByteVec = hn::Vec<hn::Repartition<uint8_t, Floats>>;
using ShortVec = hn::Vec<hn::Repartition<int16_t, Floats>>;
using FourSums = std::array<IntVec, 4>;

HWY_INLINE ByteVec splat_byte(std::byte value) { return hn::Set(kBytes, static_cast<uint8_t>(value)); }

/// These two touch no more than `count` bytes.
template <class D>
HWY_INLINE hn::Vec<D> load_bytes(D d, const std::byte* from, int64_t count) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(from);
  if (count >= static_cast<int64_t>(hn::MaxLanes(d))) [[likely]]
    return hn::LoadU(d, bytes);
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) return hn::MaskedLoad(hn::FirstN(d, count), d, bytes);
  return load_start(d, bytes, count);
}

template <class D>
HWY_INLINE void store_bytes(hn::Vec<D> v, D d, std::byte* to, int64_t count) {
  auto* bytes = reinterpret_cast<uint8_t*>(to);
  if (count >= static_cast<int64_t>(hn::MaxLanes(d))) [[likely]]
    return hn::StoreU(v, d, bytes);
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) return hn::BlendedStore(v, hn::FirstN(d, count), d, bytes);
  store_start(v, d, bytes, count);
}

/// x86 interleaves and packs within blocks of 16 bytes. This transposes words, seen as rows of `kRow`, to make up for
/// it.
template <int kRow>
HWY_INLINE ByteVec transpose_words(ByteVec v) {
  if constexpr (kLanes <= 4) return v;
  static constexpr auto kOrder = [] {
    std::array<int32_t, kLanes> order = {};
    constexpr int kRows = kLanes / kRow;
    for (int i = 0; i < kLanes; ++i) order[i] = i % kRows * kRow + i / kRows;
    return order;
  }();
  return hn::BitCast(kBytes, hn::TableLookupLanes(hn::BitCast(kInts, v), hn::SetTableIndices(kInts, kOrder.data())));
}

/// Makes a word of each four bytes that have the same place.
HWY_INLINE FourSums interleave(const std::array<ByteVec, 4>& bytes) {
  const auto at = [&](int i) FERRULE_LAMBDA { return transpose_words<std::max<int>(kLanes / 4, 1)>(bytes[i]); };
  const auto lower = [](auto x, auto y) FERRULE_LAMBDA { return hn::InterleaveLower(hn::DFromV<decltype(x)>(), x, y); };
  const auto upper = [](auto x, auto y) FERRULE_LAMBDA { return hn::InterleaveUpper(hn::DFromV<decltype(x)>(), x, y); };
  const auto shorts = [](ByteVec v) FERRULE_LAMBDA { return hn::BitCast(kShorts, v); };
  const auto words = [](ShortVec v) FERRULE_LAMBDA { return hn::BitCast(kInts, v); };
  const std::array pairs = {shorts(lower(at(0), at(1))), shorts(lower(at(2), at(3))), shorts(upper(at(0), at(1))),
                            shorts(upper(at(2), at(3)))};
  return {words(lower(pairs[0], pairs[1])), words(upper(pairs[0], pairs[1])), words(lower(pairs[2], pairs[3])),
          words(upper(pairs[2], pairs[3]))};
}

/// Adds the zero point of a `Rescaling` to bytes, and clamps.
class Narrower {
 public:
  HWY_INLINE explicit Narrower(const Rescaling& r) : Narrower(r, r.low < 0 ? 128 : 0) {}

  HWY_INLINE ByteVec operator()(const FourSums& steps) const {
    const auto shorts = [this](IntVec first, IntVec second) FERRULE_LAMBDA {
#if HWY_ARCH_X86
      return hn::SaturatedAdd(ShortVec{FERRULE_X86(packs_epi32)(first.raw, second.raw)}, zero_point_);
#else
      constexpr hn::Rebind<int16_t, Floats> kHalf;
      return hn::SaturatedAdd(hn::Combine(kShorts, hn::DemoteTo(kHalf, second), hn::DemoteTo(kHalf, first)),
                              zero_point_);
#endif
    };
    const ShortVec first = shorts(steps[0], steps[1]);
    const ShortVec second = shorts(steps[2], steps[3]);
#if HWY_ARCH_X86
    const ByteVec bytes = transpose_words<4>(ByteVec{FERRULE_X86(packus_epi16)(first.raw, second.raw)});
#else
    constexpr hn::Rebind<uint8_t, decltype(kShorts)> kHalf;
    const ByteVec bytes = hn::Combine(kBytes, hn::DemoteTo(kHalf, second), hn::DemoteTo(kHalf, first));
#endif
    return hn::Xor(hn::Min(hn::Max(bytes, low_), high_), sign_);
  }

 private:
  HWY_INLINE Narrower(const Rescaling& r, int32_t lift)
      : zero_point_(hn::Set(kShorts, static_cast<int16_t>(r.zero_point + lift))),
        low_(splat_byte(static_cast<std::byte>(r.low + lift))),
        high_(splat_byte(static_cast<std::byte>(r.high + lift))),
        sign_(splat_byte(static_cast<std::byte>(lift))) {}

  ShortVec zero_point_;
  ByteVec low_;
  ByteVec high_;
  ByteVec sign_;
};

/// Stores the pieces of a vector of bytes in rows of their own, as far as those exist.
template <int kPieces, class D>
HWY_INLINE void store_pieces(hn::Vec<D> bytes, D d, std::byte* out, int64_t pitch, int64_t rows, int64_t columns) {
  if constexpr (kPieces == 1) {
    store_bytes(bytes, d, out, columns);
  } else {
    constexpr hn::Half<D> kHalf;
    constexpr int kRest = kPieces / 2;
    store_pieces<kRest>(hn::LowerHalf(kHalf, bytes), kHalf, out, pitch, rows, columns);
    if (rows > kRest)
      store_pieces<kRest>(hn::UpperHalf(kHalf, bytes), kHalf, out + kRest * pitch, pitch, rows - kRest, columns);
  }
}

/// Stands for the scaler of a layer whose result is its sums.
struct NoScaler {
  HWY_INLINE NoScaler(const Rescaling& /*r*/, int64_t /*column*/) {}
  HWY_INLINE IntVec operator()(IntVec sum) const { return sum; }
};

/// Calls `visit<Scaler>()` with a layer's kind of scaler.
template <class Visit>
HWY_INLINE auto with_scaler(const Rescaling* rescaling, const Visit& visit) {
  if (rescaling == nullptr) return visit.template operator()<NoScaler>();
  if (rescaling->rounding == Rounding::float_product) return visit.template operator()<FloatScaler>();
  if (rescaling->rounds_once) return visit.template operator()<FixedScaler<true>>();
  return visit.template operator()<FixedScaler<false>>();
}

/// What turns sums into a layer's result.
class Ending {
 public:
  HWY_INLINE explicit Ending(const Completion& c)
      : rescaling_(c.rescaling != nullptr ? *c.rescaling : kNoRescaling),
        narrow_(rescaling_),
        out_(c.out),
        pitch_(c.pitch) {}

  template <class Scaler>
  HWY_INLINE Scaler scaler(int64_t column) const {
    return Scaler(rescaling_, column);
  }

  /// Stores a block of scaled sums, of which only some rows and columns may exist.
  template <class Scaler, int kRows, int kVectors>
  HWY_INLINE void store(const Vec (&steps)[kRows][kVectors], int64_t row, int64_t rows, Range columns) const {
    const int64_t pitch = pitch_;
    if constexpr (std::same_as<Scaler, NoScaler>) {
      std::byte* out = out_ + row * pitch + 4 * columns.begin;
      FERRULE_UNROLL
      for (int r = 0; r < kRows; ++r, out += pitch) {
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const int64_t count = v + 1 < kVectors ? kByteLanes : 4 * (columns.size() - v * kLanes);
          if (r < rows) store_bytes(hn::BitCast(kBytes, steps[r][v]), kBytes, out + v * kByteLanes, count);
        }
      }
    } else {
      constexpr int kTogether = 4 / kVectors;
      std::byte* out = out_ + row * pitch + columns.begin;
      FERRULE_UNROLL
      for (int r = 0; r < kRows; r += kTogether, out += kTogether * pitch) {
        const auto at = [&](int i) FERRULE_LAMBDA {
          return as_ints(
              steps[std::min(r + i * kTogether / 4, kRows - 1)][std::min(i % (4 / kTogether), kVectors - 1)]);
        };
        if (r > 0 && r >= rows) break;
        store_pieces<kTogether>(narrow_({at(0), at(1), at(2), at(3)}), kBytes, out, pitch, rows - r, columns.size());
      }
    }
  }

 private:
  static inline const Rescaling kNoRescaling = {};
  const Rescaling& rescaling_;
  Narrower narrow_;
  std::byte* out_;
  int64_t pitch_;
};

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
