// Elementwise work on other types than float32, and the ends of quantised layers.
#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cpu/simd/kernels.h"
#include "core/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/integers.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integers-inl.h"
#include "backends/cpu/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

template <class T, class Convert>
HWY_INLINE bool load_all(const std::byte* from, float* to, int64_t count, const Convert& convert) {
  for_each_vector({0, count}, [&](int64_t i, auto at) FERRULE_LAMBDA {
    at.store(convert(load_narrow(reinterpret_cast<const T*>(from) + i, at)), to + i);
  });
  return true;
}

template <class T, class Convert>
HWY_INLINE bool store_all(const float* from, std::byte* to, int64_t count, const Convert& convert) {
  for_each_vector({0, count}, [&](int64_t i, auto at) FERRULE_LAMBDA {
    store_narrow(convert(at.load(from + i)), reinterpret_cast<T*>(to) + i, at);
  });
  return true;
}

// Half precision, as bits in the low half of each lane. Both round to nearest, with ties to even.

HWY_INLINE IntVec to_bfloat16(Vec x) {
  const IntVec bits = as_ints(x);
  const IntVec rounded = bits + splat_int(0x7FFF) + hn::And(hn::ShiftRight<16>(bits), splat_int(1));
  return hn::ShiftRight<16>(as_ints(hn::IfThenElse(hn::IsNaN(x), splat(NAN), as_lanes(rounded))));
}

HWY_INLINE Vec from_bfloat16(IntVec bits) { return as_lanes(hn::ShiftLeft<16>(bits)); }

HWY_INLINE IntVec to_float16(Vec x) {
  // Adding a power of two 13 places up makes the processor round the fraction, and leaves it in the low bits.
  const Vec magnitude = hn::Min(hn::Abs(x), splat(65536));
  const IntVec exponent = hn::Max(hn::And(as_ints(magnitude), splat_int(0x7F800000)), splat_int(113 << 23));
  const IntVec big = exponent + splat_int(13 << 23);
  const IntVec code = as_ints(magnitude + as_lanes(big)) - big + hn::ShiftRight<13>(exponent - splat_int(113 << 23));
  const IntVec sign = hn::And(hn::ShiftRight<16>(as_ints(x)), splat_int(0x8000));
  return hn::Or(sign, as_ints(hn::IfThenElse(hn::IsNaN(x), as_lanes(splat_int(0x7E00)), as_lanes(code))));
}

HWY_INLINE Vec from_float16(IntVec bits) {
  const IntVec magnitude = hn::And(bits, splat_int(0x7FFF));
  const IntVec bias = hn::IfThenElse(hn::Gt(magnitude, splat_int(0x7BFF)), splat_int(224 << 23), splat_int(112 << 23));
  const IntVec tiny = as_ints(hn::ConvertTo(kFloats, magnitude) * splat(0x1p-24F));
  const IntVec value = hn::IfThenElse(hn::Lt(magnitude, splat_int(0x400)), tiny, hn::ShiftLeft<13>(magnitude) + bias);
  return as_lanes(hn::Or(value, hn::ShiftLeft<16>(hn::And(bits, splat_int(0x8000)))));
}

/// The same as `convert`, which floats beyond the range of int32 are left to.
HWY_INLINE IntVec truncate(Vec x, DType to) {
  if (hn::AllTrue(kFloats, hn::Lt(hn::Abs(x), splat(0x1p31F)))) return hn::ConvertTo(kInts, x);
  float floats[kLanes];
  int32_t ints[kLanes];
  store(x, floats);
  for (int i = 0; i < kLanes; ++i) {
    const float value = floats[i];
    ints[i] = to == DType::i8    ? convert<int8_t>(value)
              : to == DType::u8  ? convert<uint8_t>(value)
              : to == DType::i16 ? convert<int16_t>(value)
              : to == DType::u16 ? convert<uint16_t>(value)
                                 : convert<int32_t>(value);
  }
  return load_ints(ints);
}

bool apply_op(const Conversion& op, const Block& out, const Source* in) {
  const DType to = op.to;
  const bool from_ints = is_integer(op.from) && op.from != DType::i64;
  if (op.from == DType::i64 && to != DType::f32 && to != DType::boolean) return false;  // It has been rounded already.
  if (is_integer(to)) {
    const int spare = 32 - bits_of(to);
    const auto wrap = [spare, is_signed = is_signed_integer(to)](IntVec x) FERRULE_LAMBDA {
      const IntVec high = hn::ShiftLeftSame(x, spare);
      return is_signed ? as_lanes(hn::ShiftRightSame(high, spare))
                       : hn::BitCast(kFloats, hn::ShiftRightSame(hn::BitCast(kUnsigned, high), spare));
    };
    return from_ints ? MAP1(wrap(as_ints(x))) : MAP1(wrap(truncate(x, to)));
  }
  if (op.from == DType::i32 && to == DType::bf16) return false;  // It would be rounded twice.
  const auto number = [from_ints](Vec x) FERRULE_LAMBDA { return from_ints ? to_float(x) : x; };
  if (to == DType::boolean) return MAP1(splat(1) - as_number(hn::Eq(number(x), zero())));
  if (to == DType::f16) return MAP1(from_float16(to_float16(number(x))));
  if (to == DType::bf16) return MAP1(from_bfloat16(to_bfloat16(number(x))));
  return MAP1(number(x));
}

bool apply_op(const OnIntegers& op, const Block& out, const Source* in) {
  using Kind = Binary::Kind;
  const auto truth = [](hn::Mask<Ints> mask) FERRULE_LAMBDA { return as_number(hn::RebindMask(kFloats, mask)); };
  switch (op.kind) {
    case Kind::add: return MAP2(as_lanes(as_ints(x) + as_ints(y)));
    case Kind::sub: return MAP2(as_lanes(as_ints(x) - as_ints(y)));
    case Kind::mul: return MAP2(as_lanes(as_ints(x) * as_ints(y)));
    case Kind::min: return MAP2(as_lanes(hn::Min(as_ints(x), as_ints(y))));
    case Kind::max: return MAP2(as_lanes(hn::Max(as_ints(x), as_ints(y))));
    case Kind::bit_and: return MAP2(hn::And(x, y));
    case Kind::bit_or: return MAP2(hn::Or(x, y));
    case Kind::equal: return MAP2(truth(hn::Eq(as_ints(x), as_ints(y))));
    case Kind::less: return MAP2(truth(hn::Lt(as_ints(x), as_ints(y))));
    case Kind::less_equal: return MAP2(truth(hn::Not(hn::Gt(as_ints(x), as_ints(y)))));
    default: return false;
  }
}

bool apply_op(const Quantize& op, const Block& out, const Source* in) {
  if (!is_integer(op.to) || bits_of(op.to) > 16) return false;
  const auto low = static_cast<int32_t>(lowest_of(op.to));
  const auto high = static_cast<int32_t>(highest_of(op.to));
  return map_sources<0, 1, 2>(
      out, in, [low, high, ties_away = op.ties_away](Vec x, Vec scale, Vec zero_point) FERRULE_LAMBDA {
        x = clamp(x / scale, splat(-0x1p20F), splat(0x1p20F));
        if (ties_away) x = hn::Trunc(x) + hn::Trunc((x - hn::Trunc(x)) * splat(2));
        const IntVec whole = hn::Min(hn::Max(nearest(x) + as_ints(zero_point), splat_int(low)), splat_int(high));
        return hn::IfThenZeroElse(hn::IsNaN(x), as_lanes(whole));
      });
}

bool apply_op(const Dequantize& op, const Block& out, const Source* in) {
  return op.to == DType::f32 && map_sources<0, 1, 2>(out, in, [](Vec x, Vec scale, Vec zero_point) FERRULE_LAMBDA {
           return (to_float(x) - to_float(zero_point)) * scale;
         });
}

template <Rounding kRounding>
bool rescale(const Rescaling& op, const Block& out, const Source* in) {
  const Rescaler<kRounding> rescaler(op, 0);
  return MAP1(as_lanes(rescaler(as_ints(x))));
}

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

bool apply_to_integers(const Operation& operation, const Block& out, const Source* sources) {
  if (const auto* op = std::get_if<Conversion>(&operation)) return apply_op(*op, out, sources);
  if (const auto* op = std::get_if<OnIntegers>(&operation)) return apply_op(*op, out, sources);
  if (const auto* op = std::get_if<Quantize>(&operation)) return apply_op(*op, out, sources);
  if (const auto* op = std::get_if<Dequantize>(&operation)) return apply_op(*op, out, sources);
  const auto& op = std::get<Rescaling>(operation);
  return (op.rounding == Rounding::fixed_point ? rescale<Rounding::fixed_point>
                                               : rescale<Rounding::float_product>)(op, out, sources);
}

bool to_lanes(DType type, const std::byte* from, float* to, int64_t count) {
  const auto same = [](IntVec x) FERRULE_LAMBDA { return as_lanes(x); };
  switch (type) {
    case DType::f32:
    case DType::i32: std::copy_n(from, count * sizeof(float), reinterpret_cast<std::byte*>(to)); return true;
    case DType::u8: return load_all<uint8_t>(from, to, count, same);
    case DType::i8: return load_all<int8_t>(from, to, count, same);
    case DType::u16: return load_all<uint16_t>(from, to, count, same);
    case DType::i16: return load_all<int16_t>(from, to, count, same);
    case DType::f16:
      return load_all<uint16_t>(from, to, count, [](IntVec x) FERRULE_LAMBDA { return from_float16(x); });
    case DType::bf16:
      return load_all<uint16_t>(from, to, count, [](IntVec x) FERRULE_LAMBDA { return from_bfloat16(x); });
    case DType::boolean:
      return load_all<uint8_t>(
          from, to, count, [](IntVec x) FERRULE_LAMBDA { return hn::ConvertTo(kFloats, hn::Min(x, splat_int(1))); });
    case DType::i64:
      for (int64_t i = 0, value = 0; i < count; ++i) {
        std::memcpy(&value, from + i * sizeof value, sizeof value);
        to[i] = static_cast<float>(value);
      }
      return true;
    default: return false;
  }
}

bool from_lanes(DType type, const float* from, std::byte* to, int64_t count) {
  const auto same = [](Vec x) FERRULE_LAMBDA { return as_ints(x); };
  switch (type) {
    case DType::f32:
    case DType::i32:
      return to_lanes(type, reinterpret_cast<const std::byte*>(from), reinterpret_cast<float*>(to), count);
    case DType::u8:
    case DType::i8: return store_all<uint8_t>(from, to, count, same);
    case DType::u16:
    case DType::i16: return store_all<uint16_t>(from, to, count, same);
    case DType::f16: return store_all<uint16_t>(from, to, count, [](Vec x) FERRULE_LAMBDA { return to_float16(x); });
    case DType::bf16: return store_all<uint16_t>(from, to, count, [](Vec x) FERRULE_LAMBDA { return to_bfloat16(x); });
    case DType::boolean: return store_all<uint8_t>(from, to, count, [](Vec x) FERRULE_LAMBDA { return nearest(x); });
    default: return false;
  }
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

FERRULE_DISPATCH(bool, to_lanes, (DType type, const std::byte* from, float* to, int64_t count), (type, from, to, count))
FERRULE_DISPATCH(bool, from_lanes, (DType type, const float* from, std::byte* to, int64_t count),
                 (type, from, to, count))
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
