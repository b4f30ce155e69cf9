#include "backends/c/scalar.h"

#include <array>
#include <bit>

#include "backends/c/soft.h"
#include "backends/c/syntax.h"
#include "core/minifloat.h"
#include "ops/combine.h"

namespace ferrule::c {
namespace {

/// The function of <math.h> for a type.
std::string math(std::string_view name, DType dtype) {
  return fmt::format("{}{}", name, dtype == DType::f32 ? "f" : "");
}

/// Integers wrap, which C promises only of unsigned ones.
std::string arithmetic(DType dtype, const std::string& x, char sign, const std::string& y) {
  if (is_float(dtype)) return fmt::format("{} {} {}", x, sign, y);
  if (dtype == DType::boolean) return fmt::format("{} {} {}", x, sign == '*' ? '&' : sign == '+' ? '|' : '^', y);
  return fmt::format("({0})((uint{1}_t){2} {3} (uint{1}_t){4})", type_name(dtype), bits_of(dtype) > 32 ? 64 : 32, x,
                     sign, y);
}

std::string limits_of(DType dtype) {
  return is_signed_integer(dtype) ? fmt::format("INT{0}_MIN, INT{0}_MAX", 8 * size_of(dtype))
                                  : fmt::format("0, UINT{}_MAX", 8 * size_of(dtype));
}

std::string minifloat(std::string_view kernel, DType dtype, const std::string& x) {
  constexpr std::array kSpecials = {"kIeee", "kTopIsNan", "kMinusIsNan", "kNone", "kPowersOfTwo"};
  const auto [exponent, fraction, bias, specials] = Minifloat::of(dtype);
  return fmt::format("{}({}, {}, {}, {}, {})", kernel, x, exponent + fraction, fraction, bias,
                     kSpecials[static_cast<size_t>(specials)]);
}

std::string from_bits(DType from, Number to, const std::string& x) {
  if (is_float(from)) return converted({DType::f32}, to, minifloat("fr_decode", from, x));
  const int sign = is_signed_integer(from) ? 1 << (bits_of(from) - 1) : 0;
  return converted({DType::i32}, to, fmt::format("((({0} & {1}) ^ {2}) - {2})", x, (1 << bits_of(from)) - 1, sign));
}

std::string to_bits(Number from, DType to, const std::string& x) {
  const std::string bits = is_float(to)
                               ? minifloat("fr_encode", to, converted(from, {DType::f32}, x))
                               : fmt::format("({} & {})", converted(from, {DType::u8}, x), (1 << bits_of(to)) - 1);
  return fmt::format("({}){}", type_name(to), bits);
}

}  // namespace

Number number_of(Value value, const Node& node) {
  return {value.dtype(), value.dtype() == DType::u32 && node.op.as<Soft>()};
}

std::string literal(Number number, double value) {
  return literal(number.dtype, number.is_soft ? std::bit_cast<uint32_t>(static_cast<float>(value)) : value);
}

std::string expression(Unary op, Number number, const std::string& x) {
  using Kind = Unary::Kind;
  const DType dtype = number.dtype;
  if (number.is_soft) return call("fr_soft_" + op.attributes(), {x});
  if (op.kind == Kind::bit_not) return (dtype == DType::boolean ? "!" : "~") + x;
  if (!is_float(dtype)) {
    if (op.kind == Kind::neg) return arithmetic(dtype, "0", '-', x);
    return op.kind <= Kind::sign ? call(kernel_name(op.attributes(), dtype), {x}) : x;
  }
  switch (op.kind) {
    case Kind::neg: return "-" + x;
    case Kind::abs: return call(math("fabs", dtype), {x});
    case Kind::sign: return fmt::format("{0} > 0 ? 1 : {0} < 0 ? -1 : {0}", x);
    case Kind::round: return call(math("rint", dtype), {x});
    case Kind::reciprocal: return "1 / " + x;
    case Kind::sigmoid: return fmt::format("1 / (1 + {}(-{}))", math("exp", dtype), x);
    case Kind::is_nan: return call("isnan", {x});
    case Kind::is_inf: return call("isinf", {x});
    default: return call(math(op.attributes(), dtype), {x});
  }
}

std::string expression(Binary op, Number number, const std::string& x, const std::string& y) {
  using Kind = Binary::Kind;
  const DType dtype = number.dtype;
  if (number.is_soft) return call("fr_soft_" + op.attributes(), {x, y});
  const auto infix = [&](std::string_view sign) { return fmt::format("{} {} {}", x, sign, y); };
  const std::string or_nan = is_float(dtype) ? fmt::format(" || isnan({})", x) : "";
  switch (op.kind) {
    case Kind::add: return arithmetic(dtype, x, '+', y);
    case Kind::sub: return arithmetic(dtype, x, '-', y);
    case Kind::mul: return arithmetic(dtype, x, '*', y);
    case Kind::min: return fmt::format("{}{} ? {} : {}", infix("<"), or_nan, x, y);
    case Kind::max: return fmt::format("{}{} ? {} : {}", infix(">"), or_nan, x, y);
    case Kind::bit_and: return infix("&");
    case Kind::bit_or: return infix("|");
    case Kind::bit_xor: return infix("^");
    case Kind::equal: return infix("==");
    case Kind::less: return infix("<");
    case Kind::less_equal: return infix("<=");
    default: break;
  }
  if (!is_float(dtype)) return call(kernel_name(op.attributes(), dtype), {x, y});
  switch (op.kind) {
    case Kind::div: return infix("/");
    case Kind::rem: return call(math("fmod", dtype), {x, y});
    case Kind::floor_div: return fmt::format("({})floor((double){} / (double){})", type_name(dtype), x, y);
    case Kind::mod: return call(kernel_name("real_mod", dtype), {x, y});
    default: return call(math(op.attributes(), dtype), {x, y});
  }
}

std::string converted(Number from, Number to, const std::string& x) {
  if (!is_native(from.dtype)) return from_bits(from.dtype, to, x);
  if (!is_native(to.dtype)) return to_bits(from, to.dtype, x);
  if (to.is_soft) return call("fr_soft_from_integer", {x});
  const std::string type = type_name(to.dtype);
  if (from.is_soft && to.dtype == DType::boolean) return fmt::format("fr_soft_abs({}) != 0", x);
  if (from.is_soft) return fmt::format("({})fr_soft_to_integer({}, kTowardZero, {})", type, x, limits_of(to.dtype));
  if (!is_float(from.dtype) || !is_integer(to.dtype)) return fmt::format("({}){}", type, x);
  // The general way takes 64 bits, which a microcontroller has no hardware for.
  return fmt::format("({1}({2}) < 0x1p31f ? ({0})(int32_t){2} : ({0}){3}({2}, {4}))", type, math("fabs", from.dtype), x,
                     kernel_name("truncate", from.dtype), limits_of(to.dtype));
}

std::string first_total(Reduce::Kind kind, Number number) {
  if (number.is_real()) return literal(number, identity<double>(kind, DType::f32));
  if (kind == Reduce::Kind::min && bits_of(number.dtype) == 64)
    return number.dtype == DType::i64 ? "INT64_MAX" : "UINT64_MAX";
  return literal(number, static_cast<double>(identity<int64_t>(kind, number.dtype)));
}

std::string next_total(Reduce::Kind kind, Number number, const std::string& total, const std::string& x) {
  const Binary::Kind step = kind == Reduce::Kind::product ? Binary::Kind::mul
                            : kind == Reduce::Kind::min   ? Binary::Kind::min
                            : kind == Reduce::Kind::max   ? Binary::Kind::max
                                                          : Binary::Kind::add;
  return expression(Binary{step}, number, total, x);
}

std::string mean_of(Number number, const std::string& total, const std::string& count) {
  return expression(Binary{Binary::Kind::div}, number, total, converted({DType::i32}, number, count));
}

}  // namespace ferrule::c
