#include <algorithm>
#include <array>
#include <cmath>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/elementwise.h"
#include "ops/integer_power.h"

namespace ferrule {
namespace {

using Kind = Binary::Kind;

constexpr auto kNames = std::to_array<std::string_view>({"add", "sub", "mul", "div", "rem", "floor_div", "mod", "pow",
                                                         "atan2", "min", "max", "bit_and", "bit_or", "bit_xor",
                                                         "shift_left", "shift_right", "equal", "less", "less_equal"});
static_assert(kNames.size() == static_cast<size_t>(Kind::less_equal) + 1);

template <class T>
T compare(Kind kind, T x, T y) {
  return kind == Kind::equal ? x == y : kind == Kind::less ? x < y : x <= y;
}

double apply(Kind kind, double x, double y) {
  switch (kind) {
    case Kind::add: return x + y;
    case Kind::sub: return x - y;
    case Kind::mul: return x * y;
    case Kind::div: return x / y;
    case Kind::rem: return std::fmod(x, y);
    case Kind::floor_div: return std::floor(x / y);
    case Kind::mod: {
      const double rest = std::fmod(x, y);
      if (rest == 0) return std::copysign(0.0, y);
      return (rest < 0) != (y < 0) ? rest + y : rest;
    }
    case Kind::pow: return std::pow(x, y);
    case Kind::atan2: return std::atan2(x, y);
    case Kind::min: return x < y || std::isnan(x) ? x : y;
    case Kind::max: return x > y || std::isnan(x) ? x : y;
    default: return compare(kind, x, y);
  }
}

template <std::integral T>
T divide(Kind kind, T x, T y) {
  expect(y != 0, "an integer is divided by zero");
  const bool negates = std::is_signed_v<T> && y == static_cast<T>(-1);  // The lowest integer would trap.
  const T quotient = negates ? static_cast<T>(0 - static_cast<uint64_t>(x)) : x / y;
  const T rest = negates ? 0 : x % y;
  const bool rounded_up = rest != 0 && (rest > 0) != (y > 0);
  if (kind == Kind::floor_div) return quotient - rounded_up;
  if (kind == Kind::mod) return rounded_up ? rest + y : rest;
  return kind == Kind::div ? quotient : rest;
}

template <std::integral T>
T apply(Kind kind, T x, T y) {
  const auto a = static_cast<uint64_t>(x);
  const auto b = static_cast<uint64_t>(y);
  switch (kind) {
    case Kind::add: return static_cast<T>(a + b);
    case Kind::sub: return static_cast<T>(a - b);
    case Kind::mul: return static_cast<T>(a * b);
    case Kind::div:
    case Kind::rem:
    case Kind::floor_div:
    case Kind::mod: return divide(kind, x, y);
    case Kind::pow: return integer_power(x, y);
    case Kind::min: return std::min(x, y);
    case Kind::max: return std::max(x, y);
    case Kind::bit_and: return x & y;
    case Kind::bit_or: return x | y;
    case Kind::bit_xor: return x ^ y;
    case Kind::shift_left: return b < 64 ? static_cast<T>(a << b) : 0;
    case Kind::shift_right: return b < 64 ? x >> b : x >> 63 >> 1;
    default: return compare(kind, x, y);
  }
}

std::optional<Dim> apply(Kind kind, const Dim& x, const Dim& y, DType dtype) {
  const bool roundings_agree = x.lowest() >= 0 && y.lowest() >= 0;
  const auto magnitude = [](const Dim& size) { return max(size, -size); };
  const auto truncated = [&] {
    return roundings_agree ? floor_div(x, y)
                           : clamp(x, -1, 1) * clamp(y, -1, 1) * floor_div(magnitude(x), magnitude(y));
  };
  if (dtype == DType::boolean && kind < Kind::min) return std::nullopt;
  switch (kind) {
    case Kind::add: return x + y;
    case Kind::sub: return x - y;
    case Kind::mul: return x * y;
    case Kind::div: return truncated();
    case Kind::rem: return x - truncated() * y;
    case Kind::floor_div: return floor_div(x, y);
    case Kind::mod: return x - floor_div(x, y) * y;
    case Kind::min: return min(x, y);
    case Kind::max: return max(x, y);
    case Kind::bit_and: return dtype == DType::boolean ? std::optional(min(x, y)) : std::nullopt;
    case Kind::bit_or: return dtype == DType::boolean ? std::optional(max(x, y)) : std::nullopt;
    case Kind::equal: return equal(x, y);
    case Kind::less: return less(x, y);
    case Kind::less_equal: return 1 - less(y, x);
    default: return std::nullopt;
  }
}

void compare_strings(Eval& e) {
  const Tensor& out = e.output();
  const auto at = [&](int i) { return offsets(out.shape(), broadcast_strides(e.input(i).shape(), out.rank())); };
  const Sizes x = at(0);
  const Sizes y = at(1);
  for (size_t i = 0; i < x.size(); ++i) {
    out.elements<bool>()[i] = e.input(0).elements<std::string>()[x[i]] == e.input(1).elements<std::string>()[y[i]];
  }
}

}  // namespace

Type Binary::infer(Builder& b, const Values& in) const {
  expect_same_dtype(in[0], in[1]);
  const DType dtype = in[0].dtype();
  const bool is_bitwise = kind >= Kind::bit_and && kind <= Kind::shift_right;
  const bool allowed = is_float(dtype)     ? !is_bitwise
                       : is_numeric(dtype) ? kind != Kind::atan2
                                           : dtype == DType::string && kind == Kind::equal;
  expect(allowed, "{} does not take {}", attributes(), in[0].type());
  return {is_comparison() ? DType::boolean : dtype, broadcast_shapes(b, in[0].shape(), in[1].shape())};
}

void Binary::eval(Eval& e) const {
  if (e.input(0).dtype() == DType::string) return compare_strings(e);
  visit_wide(e.input(0).dtype(), [&]<class T>(T) {
    std::vector<T> x = widen<T>(e.input(0), e.output().shape());
    const std::vector<T> y = widen<T>(e.input(1), e.output().shape());
    for (size_t i = 0; i < x.size(); ++i) x[i] = apply(kind, x[i], y[i]);
    narrow(x, e.output());
  });
}

Value Binary::simplify(Builder& b, const Values& in, const Type& out) const {
  const bool scales = kind == Kind::mul || kind == Kind::div || kind == Kind::pow;
  if (scales && scalar_of(in[1]) == 1 && in[0].type() == out) return in[0];
  if (kind == Kind::mul && scalar_of(in[0]) == 1 && in[1].type() == out) return in[1];

  std::vector<Shape> known = known_operands(in, out);
  if (known.empty()) return {};
  for (size_t i = 0; i < known[0].size(); ++i) {
    // Huge constants are sentinels, and may wrap where a formula would fail.
    const auto is_huge = [](const Dim& size) { return size.lowest() > Dim::kLimit || size.highest() < -Dim::kLimit; };
    if (kind < Kind::min && (is_huge(known[0][i]) || is_huge(known[1][i]))) return {};
    const std::optional<Dim> result = apply(kind, known[0][i], known[1][i], in[0].dtype());
    if (!result) return {};
    known[0][i] = *result;
  }
  return b.sizes(known[0], to_sizes(out.shape), out.dtype);
}

std::string Binary::attributes() const { return std::string(kNames[static_cast<size_t>(kind)]); }

Value binary(Kind kind, Operand x, Operand y) {
  const Value first = x.beside(y);
  return first.builder().add(Binary{kind}, {first, y.beside(x)});
}

}  // namespace ferrule
