// Elementwise work on other types than float32.
#include <algorithm>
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

}  // namespace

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

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(bool, to_lanes, (DType type, const std::byte* from, float* to, int64_t count), (type, from, to, count))
FERRULE_DISPATCH(bool, from_lanes, (DType type, const float* from, std::byte* to, int64_t count),
                 (type, from, to, count))

}  // namespace ferrule::cpu::simd
#endif
