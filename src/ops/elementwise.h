#pragma once

#include "ir/builder.h"

// The primitives that work on each element by itself. Operands broadcast as in NumPy.
namespace ferrule {

struct Unary {
  // clang-format off
  enum class Kind : uint8_t {
    neg, abs, sign, bit_not,                                   // `bit_not` of a boolean is its negation.
    floor, ceil, round, trunc,                                 // `round` takes ties to even.
    sqrt, reciprocal, exp, expm1, log, log1p, erf, sigmoid,    // From here on, floats only.
    sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh,
    is_nan, is_inf,
  };
  // clang-format on
  static constexpr std::string_view name = "unary";
  Kind kind;

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  static Dim work(const Node& node) { return product(node.type().shape); }
  std::string attributes() const;
  bool operator==(const Unary&) const = default;
};

struct Binary {
  // clang-format off
  enum class Kind : uint8_t {
    add, sub, mul,                                             // Integers wrap.
    div, rem,                                                  // Integer `div` rounds toward zero, to match `rem`.
    floor_div, mod,                                            // `mod` has the divisor's sign.
    pow, atan2, min, max,                                      // `min` and `max` keep a NaN.
    bit_and, bit_or, bit_xor, shift_left, shift_right,         // Integers and booleans only.
    equal, less, less_equal,                                   // `equal` also takes strings.
  };
  // clang-format on
  static constexpr std::string_view name = "binary";
  Kind kind;

  bool is_comparison() const { return kind >= Kind::equal; }
  Type infer(Builder& b, const Values& in) const;
  void eval(Eval& e) const;
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  static Dim work(const Node& node) { return product(node.type().shape); }
  std::string attributes() const;
  bool operator==(const Binary&) const = default;
};

/// Takes a boolean, the value where it is true, and the value where it is false.
struct Select {
  static constexpr std::string_view name = "select";

  static Type infer(Builder& b, const Values& in);
  static void eval(Eval& e);
  static Value simplify(Builder& b, const Values& in, const Type& out);
};

/// Converts between numeric types, as `narrow` does.
struct Cast {
  static constexpr std::string_view name = "cast";
  DType to;

  Type infer(Builder&, const Values& in) const;
  static void eval(Eval& e);
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  bool operator==(const Cast&) const = default;
};

/// The shape that two shapes broadcast to. It adds the conditions for that to the graph.
Shape broadcast_shapes(Builder& b, const Shape& first, const Shape& second);

void expect_float(Value x);
void expect_same_dtype(Value x, Value y);
/// Requires a value to have a shape. The complaint names it as `what`.
void require_shape(Value x, const Shape& shape, std::string_view what);

/// A scalar of the same element type as `x`.
inline Value scalar_like(Value x, double value) { return x.builder().scalar(x.dtype(), value); }

/// A scalar zero of the same element type as `x`, or an empty string.
inline Value zero_like(Value x) {
  return x.dtype() == DType::string ? x.builder().constant(Tensor(DType::string, {})) : scalar_like(x, 0);
}

/// An operand that is a value, or a number to be given the type of the other operand.
class Operand {
 public:
  Operand(Value value) : node_(value.node), index_(value.index) {}  // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}                       // NOLINT(google-explicit-constructor)
  Value beside(Operand other) const;

 private:
  Value value() const { return {node_, static_cast<int>(index_)}; }

  // Two words travel in registers, which makes each of the many formulas in lowerings and importers shorter.
  Node* node_ = nullptr;
  union {
    int64_t index_;
    double number_;
  };
};

Value unary(Unary::Kind kind, Value x);
Value binary(Binary::Kind kind, Operand x, Operand y);
Value where(Value condition, Operand yes, Operand no);
Value cast(Value x, DType to);

inline Value operator-(Value x) { return unary(Unary::Kind::neg, x); }
inline Value operator~(Value x) { return unary(Unary::Kind::bit_not, x); }
inline Value abs(Value x) { return unary(Unary::Kind::abs, x); }
inline Value floor(Value x) { return unary(Unary::Kind::floor, x); }
inline Value round(Value x) { return unary(Unary::Kind::round, x); }
inline Value sqrt(Value x) { return unary(Unary::Kind::sqrt, x); }
inline Value exp(Value x) { return unary(Unary::Kind::exp, x); }
inline Value log(Value x) { return unary(Unary::Kind::log, x); }
inline Value erf(Value x) { return unary(Unary::Kind::erf, x); }
inline Value tanh(Value x) { return unary(Unary::Kind::tanh, x); }
inline Value sigmoid(Value x) { return unary(Unary::Kind::sigmoid, x); }

inline Value operator+(Operand x, Operand y) { return binary(Binary::Kind::add, x, y); }
inline Value operator-(Operand x, Operand y) { return binary(Binary::Kind::sub, x, y); }
inline Value operator*(Operand x, Operand y) { return binary(Binary::Kind::mul, x, y); }
inline Value operator/(Operand x, Operand y) { return binary(Binary::Kind::div, x, y); }
inline Value operator&(Operand x, Operand y) { return binary(Binary::Kind::bit_and, x, y); }
inline Value operator|(Operand x, Operand y) { return binary(Binary::Kind::bit_or, x, y); }
inline Value power(Operand x, Operand y) { return binary(Binary::Kind::pow, x, y); }
inline Value minimum(Operand x, Operand y) { return binary(Binary::Kind::min, x, y); }
inline Value maximum(Operand x, Operand y) { return binary(Binary::Kind::max, x, y); }
inline Value is_equal(Operand x, Operand y) { return binary(Binary::Kind::equal, x, y); }
inline Value is_less(Operand x, Operand y) { return binary(Binary::Kind::less, x, y); }
inline Value is_less_equal(Operand x, Operand y) { return binary(Binary::Kind::less_equal, x, y); }

/// For shape arithmetic: the known elements of each input, broadcast to the result's shape. Empty if any is unknown.
std::vector<Shape> known_operands(const Values& in, const Type& out);

}  // namespace ferrule
