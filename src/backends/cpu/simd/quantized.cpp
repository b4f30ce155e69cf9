// Elementwise work on bytes, and the expansion of quantised weights.
#include <algorithm>
#include <bit>

#include "backends/cpu/simd/bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/quantized.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

/// `combine` takes both sides less their zero points, and gives the result in its own steps.
template <class Combine>
HWY_NOINLINE void combine_all(const ByteBinary& op, std::array<const std::byte*, 2> sides, int64_t count,
                              std::byte* out, const Combine combine) {
  const Narrower narrow(op.last);
  const int32_t lift = op.are_signed ? 128 : 0;
  const ByteVec sign = splat_byte(static_cast<std::byte>(lift));
  const ByteVec none = hn::Zero(kBytes);
  const std::array zero_points = {splat_int(op.zero_points[0] + lift), splat_int(op.zero_points[1] + lift)};
  for (int64_t i = 0; i < count; i += kByteLanes) {
    const auto widened = [&](int side) FERRULE_LAMBDA {
      return interleave({hn::Xor(load_bytes(kBytes, sides[side] + i, count - i), sign), none, none, none});
    };
    const FourSums x = widened(0);
    const FourSums y = widened(1);
    const auto at = [&](int k) FERRULE_LAMBDA { return combine(x[k] - zero_points[0], y[k] - zero_points[1]); };
    store_bytes(narrow({at(0), at(1), at(2), at(3)}), kBytes, out + i, count - i);
  }
}

/// A shuffle picks from 16 entries, and each higher bit of the index chooses between two halves.
template <int kCount>
HWY_INLINE ByteVec pick(const uint8_t* entries, ByteVec index) {
  if constexpr (kCount == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(kBytes, entries), hn::And(index, hn::Set(kBytes, 15)));
  } else {
    return hn::IfThenElse(hn::TestBit(index, hn::Set(kBytes, kCount / 2)),
                          pick<kCount / 2>(entries + kCount / 2, index), pick<kCount / 2>(entries, index));
  }
}

template <int kBits>
void expand_blocks(const float* packed, int64_t blocks, int64_t depth, int64_t width, float* out) {
  constexpr int kCodes = 32 / kBits;
  for (; blocks > 0; --blocks, packed += (2 + depth / kCodes) * width, out += depth * width) {
    for (int64_t column = 0; column < width; column += kLanes) {
      const Vec scale = load(packed + column);
      const Vec zero_point = load(packed + width + column);
      float* to = out + column;
      for (int64_t row = 2; row < 2 + depth / kCodes; ++row) {
        const float* word = packed + row * width + column;
        __builtin_prefetch(word + 1024);
        IntVec codes = as_ints(load(word));
        FERRULE_UNROLL
        for (int i = 0; i < kCodes; ++i, to += width, codes = hn::ShiftRight<kBits>(codes)) {
          store((hn::ConvertTo(kFloats, hn::And(codes, splat_int((1 << kBits) - 1))) - zero_point) * scale, to);
        }
      }
    }
  }
}

}  // namespace

void combine_bytes(const ByteBinary& op, std::array<const std::byte*, 2> sides, int64_t count, std::byte* out) {
  const auto run = [&](const auto& combine) FERRULE_LAMBDA { combine_all(op, sides, count, out, combine); };
  with_scaler(&op.last, [&]<class Scaler>() FERRULE_LAMBDA {
    const Scaler last(op.last, 0);
    if constexpr (std::same_as<Scaler, NoScaler>) {
      return;
    } else if (op.multiplies) {
      run([last](IntVec x, IntVec y) FERRULE_LAMBDA { return last(x * y); });
    } else if constexpr (std::same_as<Scaler, FloatScaler>) {
      run([scales = op.scales](IntVec x, IntVec y) FERRULE_LAMBDA {
        // Each product is rounded by itself, as on a processor that cannot fuse it with the sum.
        const Vec real = in_register(hn::ConvertTo(kFloats, x) * splat(scales[0])) +
                         in_register(hn::ConvertTo(kFloats, y) * splat(scales[1]));
        return FloatScaler::round(hn::Min(real / splat(scales[2]), splat(0x1p30F)));
      });
    } else {
      run([last, second = FixedScaler<false>(op.second, 0)](IntVec x, IntVec y)
              FERRULE_LAMBDA { return last(hn::ShiftLeft<19>(x) + second.of_byte(y)); });
    }
  });
}

void look_up(const std::array<std::byte, 256>& table, const std::byte* from, int64_t count, std::byte* to) {
  const auto* entries = reinterpret_cast<const uint8_t*>(table.data());
  const auto map = [&](const auto& function) FERRULE_LAMBDA {
    for (int64_t i = 0; i < count; i += kByteLanes)
      store_bytes(function(load_bytes(kBytes, from + i, count - i)), kBytes, to + i, count - i);
  };
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  if (processor().permutes_bytes) {
    const auto at = [entries](int64_t i) FERRULE_LAMBDA { return hn::LoadU(kBytes, entries + i); };
    return map([parts = std::array{at(0), at(64), at(128), at(192)}](ByteVec x) FERRULE_LAMBDA {
      std::array halves = {x, x};
      asm("vpermi2b %2, %1, %0" : "+v"(halves[0].raw) : "v"(parts[0].raw), "v"(parts[1].raw));
      asm("vpermi2b %2, %1, %0" : "+v"(halves[1].raw) : "v"(parts[2].raw), "v"(parts[3].raw));
      return hn::IfThenElse(hn::TestBit(x, hn::Set(kBytes, 128)), halves[1], halves[0]);
    });
  }
#endif
  map([entries](ByteVec x) FERRULE_LAMBDA { return pick<256>(entries, x); });
}

void expand(const float* packed, int64_t blocks, int64_t depth, int64_t bits, int64_t width, float* out) {
  (bits == 4 ? expand_blocks<4> : expand_blocks<8>)(packed, blocks, depth, width, out);
}

void prepare_bytes(const std::byte* from, int64_t count, std::byte flip, std::byte* to) {
  const auto copy = [&](auto d, int64_t width, const auto& widen) FERRULE_LAMBDA {
    const auto signs = hn::Set(d, static_cast<uint8_t>(flip));
    for (int64_t i = 0; i < count; i += kByteLanes / width) {
      const auto wide = widen(hn::Xor(load_bytes(d, from + i, count - i), signs));
      store_bytes(hn::BitCast(kBytes, wide), kBytes, to + i * width, (count - i) * width);
    }
  };
  if (product_width() == 1) return copy(kBytes, 1, [](ByteVec v) FERRULE_LAMBDA { return v; });
  copy(hn::Half<decltype(kBytes)>(), 2, [](auto v) FERRULE_LAMBDA { return hn::PromoteTo(kShorts, v); });
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, combine_bytes,
                 (const ByteBinary& op, std::array<const std::byte*, 2> sides, int64_t count, std::byte* out),
                 (op, sides, count, out))
FERRULE_DISPATCH(void, look_up,
                 (const std::array<std::byte, 256>& table, const std::byte* from, int64_t count, std::byte* to),
                 (table, from, count, to))
FERRULE_DISPATCH(void, expand,
                 (const float* packed, int64_t blocks, int64_t depth, int64_t bits, int64_t width, float* out),
                 (packed, blocks, depth, bits, width, out))
FERRULE_DISPATCH(void, prepare_bytes, (const std::byte* from, int64_t count, std::byte flip, std::byte* to),
                 (from, count, flip, to))

std::optional<Rescaling> Rescaling::of(const Requantize& op, int64_t columns) {
  const bool is_fixed = op.rounding == Rounding::fixed_point;
  if (bits_of(op.to) <= 8 && std::abs(op.zero_point) > 255) return std::nullopt;
  if (op.low - op.zero_point < INT32_MIN || op.high - op.zero_point > INT32_MAX ||
      bits_of(op.to) > (is_fixed ? 32 : 16))
    return std::nullopt;
  Rescaling rescaling{op.rounding, static_cast<int32_t>(op.zero_point), static_cast<int32_t>(op.low),
                      static_cast<int32_t>(op.high)};
  for (int64_t column = 0; column < columns + 16; ++column) {
    const double factor = op.factors[std::min(column, std::ssize(op.factors) - 1)];
    const FixedPoint fixed = FixedPoint::of(factor);
    if (is_fixed ? fixed.exponent > 0 : static_cast<float>(factor) >= 1) return std::nullopt;
    rescaling.factors.push_back(is_fixed ? fixed.multiplier : std::bit_cast<int32_t>(static_cast<float>(factor)));
    rescaling.shifts.push_back(fixed.multiplier == 0 ? 2 : -fixed.exponent);
  }
  rescaling.rounds_once = op.low >= op.zero_point && std::ranges::min(rescaling.shifts) >= 2;
  return rescaling;
}

}  // namespace ferrule::cpu::simd
#endif
