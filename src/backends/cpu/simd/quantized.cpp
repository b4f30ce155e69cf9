// The parts of quantised layers that are not products.
#include <algorithm>
#include <bit>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/quantized.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

template <class Ending>
void complete_with(const Block sums, int64_t first_column, const Completion c, std::byte* out, int64_t pitch) {
  for_each_vector({0, sums.columns}, [&](int64_t i, auto at) FERRULE_LAMBDA {
    const Ending ending(c.rescaling, first_column + i);
    const IntVec offset = load_ints(c.offsets + first_column + i);
    const auto finish_rows = [&](const auto& offset_of) FERRULE_LAMBDA {
      for (int64_t row = 0; row < sums.rows; ++row)
        ending.store(as_ints(load(sums.data + row * sums.pitch + i)) + offset_of(row), out, row * pitch + i, at);
    };
    if (c.weight_shifts == nullptr) return finish_rows([&](int64_t) FERRULE_LAMBDA { return offset; });
    finish_rows([&, shift = load_ints(c.weight_shifts + first_column + i)](int64_t row)
                    FERRULE_LAMBDA { return offset + shift * as_ints(splat(c.row_sums[row * c.sum_pitch])); });
  });
}

template <class T>
void add_bytes_of(const ByteSum& sum, const T* first, const T* second, int64_t count, uint8_t* out) {
  const auto each = [&, x_zero = splat_int(sum.zero_points[0]),
                     y_zero = splat_int(sum.zero_points[1])](const auto& add) FERRULE_LAMBDA {
    for_each_vector({0, count}, [&](int64_t i, auto at) FERRULE_LAMBDA {
      store_narrow(add(load_narrow(first + i, at) - x_zero, load_narrow(second + i, at) - y_zero), out + i, at);
    });
  };
  if (sum.rounding == Rounding::fixed_point) {
    using Step = Rescaler<Rounding::fixed_point>;
    return each(
        [left = Step(sum.steps[0], 0), right = Step(sum.steps[1], 0), last = Step(sum.steps[2], 0)](IntVec x, IntVec y)
            FERRULE_LAMBDA { return last(left(hn::ShiftLeft<20>(x)) + right(hn::ShiftLeft<20>(y))); });
  }
  each([scales = sum.scales, last = Rescaler<Rounding::float_product>(sum.steps[2], 0)](IntVec x, IntVec y)
           FERRULE_LAMBDA {
             // Each product is rounded by itself, as on a processor that cannot fuse it with the sum.
             const Vec real = in_register(hn::ConvertTo(kFloats, x) * splat(scales[0])) +
                              in_register(hn::ConvertTo(kFloats, y) * splat(scales[1]));
             return last.round(real / splat(scales[2]));
           });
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

void add_bytes(const ByteSum& sum, const std::byte* first, const std::byte* second, int64_t count, std::byte* out) {
  const auto add = [&]<class T>(T) {
    add_bytes_of(sum, reinterpret_cast<const T*>(first), reinterpret_cast<const T*>(second), count,
                 reinterpret_cast<uint8_t*>(out));
  };
  sum.are_signed ? add(int8_t{}) : add(uint8_t{});
}

void expand(const float* packed, int64_t blocks, int64_t depth, int64_t bits, int64_t width, float* out) {
  (bits == 4 ? expand_blocks<4> : expand_blocks<8>)(packed, blocks, depth, width, out);
}

void complete(const Block& sums, int64_t first_column, const Completion& c, std::byte* out, int64_t pitch) {
  with_ending(c.rescaling,
              [&]<class Ending>() FERRULE_LAMBDA { complete_with<Ending>(sums, first_column, c, out, pitch); });
}

void flip_signs(const std::byte* from, int64_t count, std::byte* to) {
  const Vec signs = as_lanes(splat_int(static_cast<int32_t>(0x80808080)));
  for_each_vector({0, count / 4}, [&](int64_t i, auto at) FERRULE_LAMBDA {
    at.store(hn::Xor(at.load(reinterpret_cast<const float*>(from) + i), signs), reinterpret_cast<float*>(to) + i);
  });
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, complete,
                 (const Block& sums, int64_t first, const Completion& completion, std::byte* out, int64_t pitch),
                 (sums, first, completion, out, pitch))
FERRULE_DISPATCH(void, add_bytes,
                 (const ByteSum& sum, const std::byte* first, const std::byte* second, int64_t count, std::byte* out),
                 (sum, first, second, count, out))
FERRULE_DISPATCH(void, expand,
                 (const float* packed, int64_t blocks, int64_t depth, int64_t bits, int64_t width, float* out),
                 (packed, blocks, depth, bits, width, out))
FERRULE_DISPATCH(void, flip_signs, (const std::byte* from, int64_t count, std::byte* to), (from, count, to))

std::optional<Rescaling> Rescaling::of(const Requantize& op, int64_t columns) {
  const bool is_fixed = op.rounding == Rounding::fixed_point;
  if (op.low - op.zero_point < INT32_MIN || op.high - op.zero_point > INT32_MAX ||
      bits_of(op.to) > (is_fixed ? 32 : 16))
    return std::nullopt;
  Rescaling rescaling{op.rounding, static_cast<int32_t>(op.zero_point), static_cast<int32_t>(op.low),
                      static_cast<int32_t>(op.high)};
  for (int64_t column = 0; column < columns + 16; ++column) {
    const double factor = op.factors[std::min(column, std::ssize(op.factors) - 1)];
    const FixedPoint fixed = FixedPoint::of(factor);
    if (is_fixed && fixed.exponent > 0) return std::nullopt;
    rescaling.factors.push_back(is_fixed ? fixed.multiplier : std::bit_cast<int32_t>(static_cast<float>(factor)));
    rescaling.shifts.push_back(-fixed.exponent);
  }
  return rescaling;
}

}  // namespace ferrule::cpu::simd
#endif
