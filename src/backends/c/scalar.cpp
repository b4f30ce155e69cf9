#include "backends/c/scalar.h"

#include "backends/c/unit.h"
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

}  // namespace

std::string expression(Unary op, DType dtype, const std::string& x) {
  using Kind = Unary::Kind;
  if (op.kind == Kind::bit_not) return (dtype == DType::boolean ? "!" : "~") + x;
  if (!is_float(dtype)) {
    if (op.kind == Kind::neg) return arithmetic(dtype, "0", '-', x);
    return op.kind <= Kind::sign ? fmt::format("fr_{}({})", op.attributes(), x) : x;
  }
  switch (op.kind) {
    case Kind::neg: return "-" + x;
    case Kind::abs: return fmt::format("{}({})", math("fabs", dtype), x);
    case Kind::sign: return fmt::format("{0} > 0 ? 1 : {0} < 0 ? -1 : {0}", x);
    case Kind::round: return fmt::format("{}({})", math("rint", dtype), x);
    case Kind::reciprocal: return "1 / " + x;
    case Kind::sigmoid: return fmt::format("1 / (1 + {}(-{}))", math("exp", dtype), x);
    case Kind::is_nan: return fmt::format("isnan({})", x);
    case Kind::is_inf: return fmt::format("isinf({})", x);
    default: return fmt::format("{}({})", math(op.attributes(), dtype), x);
  }
}

std::string expression(Binary op, DType dtype, const std::string& x, const std::string& y) {
  using Kind = Binary::Kind;
  const auto infix = [&](std::string_view sign) { return fmt::format("{} {} {}", x, sign, y); };
  const auto call = [&](std::string_view name) { return fmt::format("{}({}, {})", name, x, y); };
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
  if (!is_float(dtype)) return call("fr_" + op.attributes());
  switch (op.kind) {
    case Kind::div: return infix("/");
    case Kind::rem: return call(math("fmod", dtype));
    case Kind::floor_div: return fmt::format("floor((double){})", infix("/"));
    case Kind::mod: return call("fr_real_mod");
    default: return call(math(op.attributes(), dtype));
  }
}

std::string expression(Cast op, DType from, const std::string& x) {
  if (!is_float(from) || !is_integer(op.to)) return fmt::format("({}){}", type_name(op.to), x);
  // The general way takes doubles, which a microcontroller has no hardware for.
  const std::string limits = is_signed_integer(op.to) ? fmt::format("INT{0}_MIN, INT{0}_MAX", bits_of(op.to))
                                                      : fmt::format("0, UINT{}_MAX", bits_of(op.to));
  return fmt::format("({0})({1}({2}) < 0x1p31f ? (int32_t){2} : fr_truncate({2}, {3}))", type_name(op.to),
                     math("fabs", from), x, limits);
}

std::string first_total(Reduce::Kind kind, DType dtype) {
  if (dtype == DType::i64 && kind == Reduce::Kind::min) return "INT64_MAX";
  if (is_float(dtype)) return literal(dtype, identity<double>(kind, dtype));
  return literal(dtype, static_cast<double>(identity<int64_t>(kind, dtype)));
}

std::string next_total(Reduce::Kind kind, DType dtype, const std::string& total, const std::string& x) {
  const Binary::Kind step = kind == Reduce::Kind::product ? Binary::Kind::mul
                            : kind == Reduce::Kind::min   ? Binary::Kind::min
                            : kind == Reduce::Kind::max   ? Binary::Kind::max
                                                          : Binary::Kind::add;
  return expression(Binary{step}, dtype, total, x);
}

}  // namespace ferrule::c
