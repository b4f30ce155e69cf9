// Arithmetic, comparisons and selection.
#include "backends/cpu/simd/loops.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/loops.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

/// The type in which T's sums and products are made, since signed ones must wrap.
template <class T>
using Wrapping = std::conditional_t<std::integral<T>, hwy::MakeUnsigned<T>, T>;

/// Calls `visit` with a zero of the type, if loops are made for it. Others are widened to these.
template <class Visit>
Found visit_type(DType type, const Visit& visit) {
  switch (type) {
    case DType::f32: return visit(float{});
    case DType::f64: return visit(double{});
    case DType::i8: return visit(int8_t{});
    case DType::u8: return visit(uint8_t{});
    case DType::i32: return visit(int32_t{});
    case DType::u32: return visit(uint32_t{});
    case DType::i64: return visit(int64_t{});
    case DType::u64: return visit(uint64_t{});
    default: return nullptr;
  }
}

Found unary_on_doubles(Unary::Kind kind) {
  const auto loop = [](auto formula) { return each_vector<1, Doubles, double, double>(formula); };
  using V = hn::Vec<Doubles>;
  using enum Unary::Kind;
  switch (kind) {
    case neg: return loop([](V x) FERRULE_LAMBDA { return hn::Neg(x); });
    case abs: return loop([](V x) FERRULE_LAMBDA { return hn::Abs(x); });
    case floor: return loop([](V x) FERRULE_LAMBDA { return hn::CopySign(hn::Floor(x), x); });
    case ceil: return loop([](V x) FERRULE_LAMBDA { return hn::CopySign(hn::Ceil(x), x); });
    case round: return loop([](V x) FERRULE_LAMBDA { return hn::CopySign(hn::Round(x), x); });
    case trunc: return loop([](V x) FERRULE_LAMBDA { return hn::CopySign(hn::Trunc(x), x); });
    case sqrt: return loop([](V x) FERRULE_LAMBDA { return hn::Sqrt(x); });
    case reciprocal: return each<double>([](double x) { return 1 / x; });
    default: return nullptr;
  }
}

template <std::floating_point T>
Found unary(Unary::Kind kind) {
  switch (kind) {
    case Unary::Kind::sign: return each<T>([](T x) { return std::abs(x) > 0 ? std::copysign(T{1}, x) : x; });
    case Unary::Kind::is_nan: return each<T>([](T x) { return std::isnan(x); });
    case Unary::Kind::is_inf: return each<T>([](T x) { return std::abs(x) == std::numeric_limits<T>::infinity(); });
    default: return std::same_as<T, double> ? unary_on_doubles(kind) : nullptr;
  }
}

template <std::integral T>
Found unary(Unary::Kind kind) {
  using U = Wrapping<T>;
  switch (kind) {
    case Unary::Kind::neg: return each<U>([](U x) -> U { return 0 - x; });
    case Unary::Kind::abs: return each<T>([](T x) -> U { return x > 0 ? x : 0 - static_cast<U>(x); });
    case Unary::Kind::sign: return each<T>([](T x) { return std::clamp<T>(x, std::is_signed_v<T> ? -1 : 0, 1); });
    case Unary::Kind::bit_not: return each<U>([](U x) -> U { return ~x; });
    default: return nullptr;
  }
}

/// Unlike `&&` it has no branch, which would stop a loop from being vectorised.
template <class... Conditions>
HWY_INLINE bool all(Conditions... conditions) {
  return (conditions & ...);
}

/// Turns a quotient that was rounded toward zero into the result of a division or a remainder.
template <Binary::Kind kKind, class T>
HWY_INLINE T from_quotient(T x, T y, T quotient) {
  using enum Binary::Kind;
  const auto rest = static_cast<T>(Wrapping<T>(x) - Wrapping<T>(quotient) * Wrapping<T>(y));
  const T rounded_up = all(kKind == floor_div || kKind == mod, rest != 0, (rest ^ y) < 0) ? -1 : 0;
  return kKind == div || kKind == floor_div ? quotient + rounded_up : rest + (y & rounded_up);
}

HWY_NOINLINE int64_t quotient_of(int64_t x, int64_t y) {
  expect(y != 0, "an integer is divided by zero");
  return y == -1 ? static_cast<int64_t>(0 - static_cast<uint64_t>(x)) : x / y;  // The lowest integer would trap.
}

/// No vector instruction divides integers, but a quotient of doubles is exact enough for those of 32 bits.
template <Binary::Kind kKind, class T>
Found division() {
  return guarded<12, T, T>(
      [](T x, T y) { return all(x > INT32_MIN, x == static_cast<int32_t>(x), y == static_cast<int32_t>(y), y != 0); },
      [](int32_t x, int32_t y) -> T {
        return from_quotient<kKind>(x, y, static_cast<int32_t>(static_cast<double>(x) / y));
      },
      [](T x, T y) { return from_quotient<kKind>(x, y, static_cast<T>(quotient_of(x, y))); });
}

template <class T>
Found remainder() {
  const auto exact = [](T x, T y) { return std::fmod(x, y); };
  if constexpr (std::same_as<T, double>) {
    return each<T, T>(exact);
  } else {
    // With a quotient under 2^24, every step is exact in doubles.
    return guarded<12, T, T>([](T x, T y) { return all(std::abs(x) < 0x1p24F * std::abs(y), std::abs(y) < 0x1p100F); },
                             [](double x, double y) {
                               return std::copysign(static_cast<T>(x - static_cast<int32_t>(x / y) * y),
                                                    static_cast<T>(x));
                             },
                             exact);
  }
}

/// The operators that do not depend on whether an integer is signed.
template <class U>
Found unsigned_binary(Binary::Kind kind) {
  using enum Binary::Kind;
  if (kind == equal) return each<U, U>([](U x, U y) { return x == y; });
  if constexpr (!std::same_as<U, float>) {
    if (kind == add) return each<U, U>([](U x, U y) -> U { return x + y; });
    if (kind == sub) return each<U, U>([](U x, U y) -> U { return x - y; });
    if (kind == mul) return each<U, U>([](U x, U y) -> U { return x * y; });
  }
  if constexpr (std::integral<U>) {
    if (kind == bit_and) return each<U, U>([](U x, U y) -> U { return x & y; });
    if (kind == bit_or) return each<U, U>([](U x, U y) -> U { return x | y; });
    if (kind == bit_xor) return each<U, U>([](U x, U y) -> U { return x ^ y; });
  }
  if constexpr (std::integral<U> && sizeof(U) > 1) {
    if (kind == shift_left) return each<U, U>([](U x, U y) { return y < 8 * sizeof x ? x << y : 0; });
  }
  return nullptr;
}

template <class T>
Found binary(Binary::Kind kind) {
  using enum Binary::Kind;
  if (kind == less) return each<T, T>([](T x, T y) { return x < y; });
  if (kind == less_equal) return each<T, T>([](T x, T y) { return x <= y; });
  if constexpr (!std::same_as<T, float>) {
    if (kind == min) return each<T, T>([](T x, T y) { return x < y || std::isnan(x) ? x : y; });
    if (kind == max) return each<T, T>([](T x, T y) { return x > y || std::isnan(x) ? x : y; });
  }
  if constexpr (std::same_as<T, double>) {
    if (kind == div) return each<T, T>([](T x, T y) { return x / y; });
  }
  if constexpr (std::floating_point<T>) {
    if (kind == rem) return remainder<T>();
  } else if constexpr (sizeof(T) > 1) {
    constexpr Wrapping<T> kBits = 8 * sizeof(T);
    if (kind == shift_right) {
      return each<T, Wrapping<T>>([](T x, Wrapping<T> y) { return y < kBits ? x >> y : x >> (kBits - 1) >> 1; });
    }
    if constexpr (std::is_signed_v<T>) {
      if (kind == div) return division<div, T>();
      if (kind == rem) return division<rem, T>();
      if (kind == floor_div) return division<floor_div, T>();
      if (kind == mod) return division<mod, T>();
    }
  }
  return unsigned_binary<Wrapping<T>>(kind);
}

template <class T>
Found selection() {
  return each<uint8_t, T, T>([](uint8_t condition, T yes, T no) { return condition != 0 ? yes : no; });
}

}  // namespace

Found unary_loop(Unary::Kind kind, DType type) {
  if (type == DType::boolean && kind == Unary::Kind::bit_not) return each<uint8_t>([](uint8_t x) { return x == 0; });
  return visit_type(type, [kind]<class T>(T) { return unary<T>(kind); });
}

Found binary_loop(Binary::Kind kind, DType type) {
  if (type != DType::boolean) return visit_type(type, [kind]<class T>(T) { return binary<T>(kind); });
  using enum Binary::Kind;
  switch (kind) {
    case min:
    case bit_and: return each<bool, bool>([](uint8_t x, uint8_t y) -> uint8_t { return x & y; });
    case max:
    case bit_or: return each<uint8_t, uint8_t>([](uint8_t x, uint8_t y) { return (x | y) != 0; });
    case bit_xor: return each<bool, bool>([](uint8_t x, uint8_t y) -> uint8_t { return x ^ y; });
    default: return nullptr;
  }
}

Found select_loop(DType values) {
  if (!is_numeric(values)) return nullptr;
  switch (size_of(values)) {
    case 1: return selection<uint8_t>();
    case 2: return selection<uint16_t>();
    case 4: return selection<uint32_t>();
    default: return selection<uint64_t>();
  }
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(const Loop*, unary_loop, (Unary::Kind kind, DType type), (kind, type))
FERRULE_DISPATCH(const Loop*, binary_loop, (Binary::Kind kind, DType type), (kind, type))
FERRULE_DISPATCH(const Loop*, select_loop, (DType values), (values))

void Loop::operator()(const Inputs& in, std::byte* out, int64_t count) const {
  const int64_t whole = count & -kBlock;
  if (whole > 0) on_blocks(in, out, whole);
  if (whole == count) return;
  // The last block overlaps the one before it, unless that has overwritten its input.
  const bool overlaps = whole > 0 && in[0] != out && in[1] != out && in[2] != out;
  const int64_t first = overlaps ? count - kBlock : whole;
  Inputs tail = {};
  for (size_t i = 0; i < in.size(); ++i) tail[i] = in[i] + first * input_widths[i];
  if (overlaps) return on_blocks(tail, out + first * output_width, kBlock);

  alignas(64) std::byte buffers[4][kBlock * sizeof(int64_t)];
  for (size_t i = 0; i < in.size() && input_widths[i] > 0; ++i) {
    constexpr int kHarmless = 0x3F;  // Such bytes make a number that is positive and finite in every type.
    std::memset(buffers[i], kHarmless, kBlock * input_widths[i]);
    std::memcpy(buffers[i], std::exchange(tail[i], buffers[i]), (count - first) * input_widths[i]);
  }
  on_blocks(tail, buffers[3], kBlock);
  std::memcpy(out + first * output_width, buffers[3], (count - first) * output_width);
}

}  // namespace ferrule::cpu::simd
#endif
