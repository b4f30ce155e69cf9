#include <array>
#include <cmath>
#include <numbers>

#include "formats/onnx_writer/node_writer.h"
#include "ops/activation.h"
#include "ops/bitcast.h"

namespace ferrule::onnx_writer {
namespace {

Value write_unary(const NodeWriter& w, const Unary& op) {
  using enum Unary::Kind;
  // In the order of the kinds.
  constexpr auto kNames = std::to_array<std::string_view>(
      {"Neg",  "Abs",  "Sign", "Not",  "Floor", "Ceil",    "Round", "",      "Sqrt",  "Reciprocal",
       "Exp",  "",     "Log",  "",     "Erf",   "Sigmoid", "Sin",   "Cos",   "Tan",   "Asin",
       "Acos", "Atan", "Sinh", "Cosh", "Tanh",  "Asinh",   "Acosh", "Atanh", "IsNaN", "IsInf"});
  static_assert(kNames.size() == static_cast<size_t>(is_inf) + 1);
  const Value x = w[0];
  if (op.kind == bit_not && x.dtype() != DType::boolean) {
    if (w.has("BitwiseNot") && kIntegers.has(x.dtype())) return w.emit("BitwiseNot", {x});
    return cast(w.b.scalar(DType::i64, -1), x.dtype()) - x;
  }
  if (!is_float(x.dtype()) && op.kind >= floor && op.kind <= trunc) return x;
  if (op.kind == neg && x.dtype() == DType::u64) return 0 - x;
  const DTypes native = op.kind == bit_not  ? DTypes{DType::boolean}
                        : op.kind == is_inf ? DTypes{DType::f32, DType::f64}
                                            : kWideNumbers;
  if (const Value wide = w.widened(native)) return wide;
  if (op.kind == trunc) return where(is_less(x, 0), unary(ceil, x), unary(floor, x));
  // These two keep their accuracy near zero, which exp(x) - 1 and log(1 + x) would lose.
  if (op.kind == expm1) return unary(tanh, x * 0.5) * (unary(exp, x) + 1);
  if (op.kind == log1p) {
    const Value sum = x + 1;
    const Value plain = unary(log, sum);
    return where(is_less(unary(abs, x), 0.5), plain - (sum - 1 - x) / sum, plain);
  }
  return w.emit(kNames[static_cast<size_t>(op.kind)], {x});
}

/// Whether a rounded-toward-zero division left a remainder of the other sign than the divisor.
Value rounded_up(Value rest, Value divisor) {
  return (is_less(rest, 0) & is_less(0, divisor)) | (is_less(0, rest) & is_less(divisor, 0));
}

Value write_division(const NodeWriter& w, Binary::Kind kind, Value x, Value y) {
  using enum Binary::Kind;
  if (is_float(x.dtype())) {
    if (kind == floor_div) return floor(x / y);
    const Value rest = w.emit("Mod", {x, y}, {{"fmod", 1}});
    return kind == rem ? rest : where(rounded_up(rest, y), rest + y, rest);
  }
  if (kind == rem) return x - x / y * y;  // Runtimes take `fmod` through doubles, which large integers do not survive.
  const Value rest = w.emit("Mod", {x, y});
  return kind == mod ? rest : (x - rest) / y;
}

Value write_atan2(Value y, Value x) {
  const auto is_negative = [](Value value) { return is_less(value, 0) | is_less(1 / value, 0); };  // -0 is.
  const Value angle = unary(Unary::Kind::atan, where(is_equal(y, 0), y, y / x));
  const Value half_turn = where(is_negative(y), scalar_like(x, -std::numbers::pi), std::numbers::pi);
  return where(is_negative(x), angle + half_turn, angle);
}

Value write_shift(const NodeWriter& w, bool left, Value x, Value y) {
  if (x.dtype() == DType::u8 || x.dtype() == DType::u32 || x.dtype() == DType::u64) {
    return w.emit("BitShift", {x, y}, {{"direction", left ? "LEFT" : "RIGHT"}});
  }
  const auto shifted = [&](Value value) {
    const Values operands = {cast(as_int64(value), DType::u64), cast(as_int64(y), DType::u64)};
    return cast(as_int64(w.b.add(w.node.op, operands)), x.dtype());
  };
  return left || !is_signed_integer(x.dtype()) ? shifted(x) : where(is_less(x, 0), ~shifted(~x), shifted(x));
}

Value write_comparison(const NodeWriter& w, Binary::Kind kind, Value x, Value y) {
  const bool mirrored = x.node->is_constant;  // People write x > 0, not 0 < x.
  const Values operands = mirrored ? Values{y, x} : Values{x, y};
  if (kind == Binary::Kind::equal) return w.emit("Equal", operands);
  if (kind == Binary::Kind::less) return w.emit(mirrored ? "Greater" : "Less", operands);
  if (w.has("LessOrEqual")) return w.emit(mirrored ? "GreaterOrEqual" : "LessOrEqual", operands);
  return is_float(x.dtype()) ? is_less(x, y) | is_equal(x, y) : ~is_less(y, x);
}

Value write_binary(const NodeWriter& w, const Binary& op) {
  using enum Binary::Kind;
  const auto [x, y] = std::pair(w[0], w[1]);
  const Binary::Kind kind = op.kind;
  if (x.dtype() == DType::string) expect(w.opset >= 19, "strings cannot be compared");
  if (x.dtype() == DType::boolean) {
    if (kind == bit_and || kind == min || kind == mul) return w.emit("And", {x, y});
    if (kind == bit_or || kind == max) return w.emit("Or", {x, y});
    if (kind == bit_xor) return w.emit("Xor", {x, y});
  }
  if (kind == shift_left || kind == shift_right) return write_shift(w, kind == shift_left, x, y);
  const bool is_bitwise = kind >= bit_and && kind <= bit_xor;
  const DTypes native = kind == equal && !is_integer(x.dtype())        ? kFloats | DTypes{DType::boolean, DType::string}
                        : is_bitwise || (kind <= div && w.opset >= 14) ? kFloats | kIntegers
                                                                       : kWideNumbers;
  if (const Value wide = w.widened(native)) return wide;
  if (is_bitwise) return w.emit(kind == bit_and ? "BitwiseAnd" : kind == bit_or ? "BitwiseOr" : "BitwiseXor", {x, y});
  if (op.is_comparison()) return write_comparison(w, kind, x, y);
  if (kind <= div) return w.emit(std::array{"Add", "Sub", "Mul", "Div"}[static_cast<size_t>(kind)], {x, y});
  if (kind <= mod) return write_division(w, kind, x, y);
  if (kind == atan2) return write_atan2(x, y);
  if (is_float(x.dtype()) || w.opset >= 12) return w.emit(kind == pow ? "Pow" : kind == min ? "Min" : "Max", {x, y});
  expect(kind != pow, "there is no power of integers");
  return kind == min ? where(is_less(x, y), x, y) : where(is_less(x, y), y, x);
}

Value write_select(const NodeWriter& w, const Select&) {
  if (w[1].dtype() == DType::boolean) return (w[0] & w[1]) | (~w[0] & w[2]);
  if (w[1].dtype() == DType::u64) return cast(where(w[0], as_int64(w[1]), as_int64(w[2])), DType::u64);
  if (const Value wide = w.widened(kWideNumbers | DTypes{DType::u8, DType::string}, 1)) return wide;
  return w.emit("Where", w.node.inputs);
}

Value write_cast(const NodeWriter& w, const Cast& op) {
  AttributeList attributes = {{"to", type_code(op.to)}};
  if (op.to >= DType::f8e4m3fn && op.to <= DType::f8e8m0) attributes.emplace_back("saturate", 0);
  if (op.to == DType::f8e8m0) attributes.emplace_back("round_mode", "nearest");
  return w.emit("Cast", {w[0]}, std::move(attributes));
}

Value write_bitcast(const NodeWriter& w, const Bitcast& op) {
  expect(bits_of(op.to) == bits_of(w[0].dtype()), "the bits of {} cannot be read as {}", w[0].dtype(), op.to);
  return is_integer(op.to) && is_integer(w[0].dtype()) ? cast(w[0], op.to)
                                                       : w.emit("BitCast", {w[0]}, {{"to", type_code(op.to)}});
}

Value write_clamp(const NodeWriter& w, double low, double high) {
  const Value x = w[0];
  const bool is_real = is_float(x.dtype());
  if (is_real && low == 0 && high == HUGE_VAL) return w.emit("Relu", {x});
  if (w.opset < 12 && (!is_real || x.dtype() == DType::f64)) return {};
  const Value lower = low > (is_real ? -HUGE_VAL : lowest_of(x.dtype())) ? scalar_like(x, low) : Value();
  const Value upper = high < (is_real ? HUGE_VAL : highest_of(x.dtype())) ? scalar_like(x, high) : Value();
  // A bound that Clip is not given is the largest finite number, which would change an infinity.
  return lower && upper ? w.emit("Clip", {x, lower, upper}) : Value();
}

Value write_activation(const NodeWriter& w, const Activation& op) {
  using enum Activation::Kind;
  if (const Value wide = w.widened(kWideNumbers | kBytes)) return wide;
  const Value x = w[0];
  if (op.kind == clamp) return write_clamp(w, op.alpha, op.beta);
  if (x.dtype() == DType::f64) return {};  // Attributes are single precision, and runtimes lack these in double.
  switch (op.kind) {
    case leaky_relu: return w.emit("LeakyRelu", {x}, {{"alpha", op.alpha}});
    case hard_sigmoid: return w.emit("HardSigmoid", {x}, {{"alpha", op.alpha}, {"beta", op.beta}});
    case hard_swish:
      if (w.has("HardSwish") && std::abs(op.alpha * 6 - 1) < 1e-6 && op.beta == 0.5) return w.emit("HardSwish", {x});
      return x * activate(x, {hard_sigmoid, op.alpha, op.beta});
    case gelu:
    case gelu_tanh:
      return w.has("Gelu") ? w.emit("Gelu", {x}, {{"approximate", op.kind == gelu ? "none" : "tanh"}}) : Value();
    case elu: return w.emit("Elu", {x}, {{"alpha", op.alpha}});
    case softplus: return w.emit("Softplus", {x});
    default: return {};
  }
}

constexpr Row kRows[] = {
    row<Unary, write_unary>(), row<Binary, write_binary>(),   row<Select, write_select>(),
    row<Cast, write_cast>(),   row<Bitcast, write_bitcast>(), row<Activation, write_activation>(),
};

}  // namespace

std::span<const Row> elementwise_rows() { return kRows; }

}  // namespace ferrule::onnx_writer
