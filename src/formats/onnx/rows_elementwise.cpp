#include <cmath>

#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/movement.h"

namespace ferrule::onnx {
namespace {

using U = Unary::Kind;
using B = Binary::Kind;

template <U kind>
Value apply(NodeReader& n) {
  return unary(kind, n.input(0));
}

/// Before opset 7, the second operand's axes may start at `axis` of the first.
Value second_operand(NodeReader& n) {
  const Value y = n.input(1);
  if (n.opset >= 7) return y;
  const int rank = n.input(0).rank();
  const int64_t axis = n.integer("axis", rank - y.rank());
  if (!n.flag("broadcast") || y.rank() == 0 || y.rank() >= rank) return y;
  Shape shape = y.shape();
  shape.resize(std::max(y.rank(), rank - normalize_axis(axis, rank)), 1);
  return reshape(y, std::move(shape));
}

Value combine(NodeReader& n, B kind) { return binary(kind, n.input(0), second_operand(n)); }

template <B kind>
Value apply(NodeReader& n) {
  return combine(n, kind);
}

Value fold_inputs(NodeReader& n, B kind) {
  Value total = n.input(0);
  for (const Value operand : n.inputs(1)) total = binary(kind, total, operand);
  return total;
}

Value raise(NodeReader& n) {
  const Value base = n.input(0);
  const Value exponent = second_operand(n);
  if (base.dtype() == exponent.dtype()) return power(base, exponent);
  const DType common = is_float(base.dtype())       ? promoted(base).dtype()
                       : is_float(exponent.dtype()) ? DType::f64
                                                    : DType::i64;
  return cast(power(cast(base, common), cast(exponent, common)), base.dtype());
}

Value test_infinity(NodeReader& n) {
  const Value x = n.input(0);
  const bool negative = n.flag("detect_negative", true);
  const bool positive = n.flag("detect_positive", true);
  if (!negative && !positive) return full(n.b, DType::boolean, x.shape(), 0);
  return negative && positive ? unary(U::is_inf, x) : is_equal(promoted(x), positive ? HUGE_VAL : -HUGE_VAL);
}

Value shift(NodeReader& n) {
  return combine(n, n.choice("direction", {"LEFT", "RIGHT"}, "") == 0 ? B::shift_left : B::shift_right);
}

Value error_function(NodeReader& n) {
  const Value x = n.input(0);
  return is_float(x.dtype()) ? erf(x) : cast(erf(cast(x, DType::f64)), x.dtype());
}

constexpr Row kRows[] = {
    {"Abs", 1, apply<U::abs>},
    {"Acos", 7, apply<U::acos>},
    {"Acosh", 9, apply<U::acosh>},
    {"Add", 1, apply<B::add>},
    {"And", 1, apply<B::bit_and>},
    {"Asin", 7, apply<U::asin>},
    {"Asinh", 9, apply<U::asinh>},
    {"Atan", 7, apply<U::atan>},
    {"Atanh", 9, apply<U::atanh>},
    {"BitShift", 11, shift},
    {"BitwiseAnd", 18, apply<B::bit_and>},
    {"BitwiseNot", 18, apply<U::bit_not>},
    {"BitwiseOr", 18, apply<B::bit_or>},
    {"BitwiseXor", 18, apply<B::bit_xor>},
    {"Ceil", 1, apply<U::ceil>},
    {"Cos", 7, apply<U::cos>},
    {"Cosh", 9, apply<U::cosh>},
    {"Div", 1, apply<B::div>},
    {"Equal", 1, apply<B::equal>},
    {"Erf", 9, error_function},
    {"Exp", 1, apply<U::exp>},
    {"Expm1", 29, apply<U::expm1>},
    {"Floor", 1, apply<U::floor>},
    {"Greater", 1, [](NodeReader& n) { return is_less(second_operand(n), n.input(0)); }},
    {"GreaterOrEqual", 12, [](NodeReader& n) { return is_less_equal(n.input(1), n.input(0)); }},
    {"IsInf", 10, test_infinity},
    {"IsNaN", 9, apply<U::is_nan>},
    {"Less", 1, apply<B::less>},
    {"LessOrEqual", 12, apply<B::less_equal>},
    {"Log", 1, apply<U::log>},
    {"Log1p", 29, apply<U::log1p>},
    {"Max", 1, [](NodeReader& n) { return fold_inputs(n, B::max); }},
    {"Mean", 1, [](NodeReader& n) { return fold_inputs(n, B::add) / static_cast<double>(n.input_count()); }},
    {"Min", 1, [](NodeReader& n) { return fold_inputs(n, B::min); }},
    {"Mod", 10, [](NodeReader& n) { return combine(n, n.flag("fmod") ? B::rem : B::mod); }},
    {"Mul", 1, apply<B::mul>},
    {"Neg", 1, apply<U::neg>},
    {"Not", 1, apply<U::bit_not>},
    {"Or", 1, apply<B::bit_or>},
    {"Pow", 1, raise},
    {"Reciprocal", 1, apply<U::reciprocal>},
    {"Round", 11, apply<U::round>},
    {"Sigmoid", 1, apply<U::sigmoid>},
    {"Sign", 9, apply<U::sign>},
    {"Sin", 7, apply<U::sin>},
    {"Sinh", 9, apply<U::sinh>},
    {"Sqrt", 1, apply<U::sqrt>},
    {"Sub", 1, apply<B::sub>},
    {"Sum", 1, [](NodeReader& n) { return fold_inputs(n, B::add); }},
    {"Tan", 7, apply<U::tan>},
    {"Tanh", 1, apply<U::tanh>},
    {"Where", 9, [](NodeReader& n) { return where(n.input(0), n.input(1), n.input(2)); }},
    {"Xor", 1, apply<B::bit_xor>},
};

}  // namespace

Rows elementwise_rows() { return kRows; }

}  // namespace ferrule::onnx
