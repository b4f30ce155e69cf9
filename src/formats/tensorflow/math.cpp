#include <cmath>
#include <numbers>

#include "formats/tensorflow/complex.h"
#include "formats/tensorflow/table.h"
#include "ops/activation.h"
#include "ops/bitcast.h"
#include "ops/determinant.h"
#include "ops/einsum.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/random.h"
#include "ops/reduce.h"
#include "ops/scan.h"
#include "ops/softmax.h"

// Arithmetic, activations, reductions, matrix products and random numbers.
namespace ferrule::tensorflow {
namespace {

using U = Unary::Kind;
using B = Binary::Kind;
using R = Reduce::Kind;
using A = Activation::Kind;

template <U kind>
Results of_one(NodeReader& n) {
  return unary(kind, n.input(0));
}

template <B kind>
Results of_two(NodeReader& n) {
  return binary(kind, n.input(0), n.input(1));
}

template <R kind>
Results reduction(NodeReader& n) {
  return reduce(kind, n.input(0), n.known(1), n.flag("keep_dims"));
}

Results running(NodeReader& n, R kind, bool logarithm = false) {
  return cumulate(kind, n.input(0), n.known_scalar(1), {n.flag("exclusive"), n.flag("reverse"), logarithm});
}

Value equality(NodeReader& n) {
  // Without the flag, shapes that do not broadcast would give false. They are refused either way.
  n.dismiss({"incompatible_shape_error"});
  return is_equal(n.input(0), n.input(1));
}

Value square(Value x) { return x * x; }
Value zero_where_zero(Value test, Value otherwise) { return where(is_equal(test, 0), 0, otherwise); }

Value polynomial(Value x, std::initializer_list<double> coefficients) {
  Value total;
  for (const double coefficient : coefficients) total = total ? total * x + coefficient : scalar_like(x, coefficient);
  return total;
}

/// The single-precision polynomials of Mike Giles, "Approximating the erfinv function".
Value single_inverse_erf(Value x) {
  const Value w = -log((1 - x) * (1 + x));
  const Value middle = polynomial(w - 2.5, {2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06,
                                            0.00021858087, -0.00125372503, -0.00417768164, 0.246640727, 1.50140941});
  const Value tail = polynomial(sqrt(w) - 3, {-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844,
                                              0.00573950773, -0.0076224613, 0.00943887047, 1.00167406, 2.83297682});
  return x * where(is_less(w, 5), middle, tail);
}

/// Winitzki's approximation, which is within 0.2%, and then Newton's method.
Value double_inverse_erf(Value x) {
  constexpr double kWinitzki = 0.147;
  const Value tail = unary(U::log1p, -square(x));
  const Value middle = 2 / (std::numbers::pi * kWinitzki) + tail / 2;
  Value y = unary(U::sign, x) * sqrt(sqrt(square(middle) - tail / kWinitzki) - middle);
  for (int step = 0; step < 4; ++step) y = y - (erf(y) - x) * exp(square(y)) / (2 * std::numbers::inv_sqrtpi);
  return y;
}

Value inverse_erf(Value input) {
  const Value x = promoted(input);
  const Value y = x.dtype() == DType::f64 ? double_inverse_erf(x) : single_inverse_erf(x);
  return cast(where(is_equal(abs(x), 1), x * HUGE_VAL, y), input.dtype());
}

Results add_all(NodeReader& n) {
  n.dismiss({"shape"});
  Value total = n.input(0);
  for (const Value term : std::span(n.inputs).subspan(1)) total = total + term;
  return total;
}

Results shift(NodeReader& n, B kind) {
  return binary(kind, n.input(0), clamp(n.input(1), 0, bits_of(n.input(1).dtype()) - 1));
}

Results convert(NodeReader& n) {
  const bool is_from_complex = is_complex(n.integer("SrcT", 0));
  const Value x = is_from_complex ? complex_part(n.input(0), 0) : n.input(0);
  if (is_complex(n.integer("DstT"))) {
    expect(!is_from_complex && n.integer("DstT") == kComplex64Type,
           "only real numbers can be cast to complex ones, and to complex64");
    n.dismiss({"Truncate"});
    return stack({cast(x, DType::f32), full(n.b, DType::f32, x.shape(), 0)}, -1);
  }
  const DType to = n.type("DstT");
  expect(!n.flag("Truncate") || !is_float(x.dtype()) || !is_float(to) || bits_of(to) > bits_of(x.dtype()) ||
             to == x.dtype(),
         "a cast that truncates floats is not supported");
  return cast(x, to);
}

Results clip(NodeReader& n) {
  const auto [low, high] = std::pair(scalar_of(n.input(1)), scalar_of(n.input(2)));
  if (low && high && *low <= *high && is_float(n.input(0).dtype())) return clamp(n.input(0), *low, *high);
  return maximum(minimum(n.input(0), n.input(2)), n.input(1));
}

/// A vector of conditions chooses whole rows.
Results select_rows(NodeReader& n) {
  const Value condition = n.input(0);
  return where(condition.rank() == 1 ? along(condition, n.input(1), 0) : condition, n.input(1), n.input(2));
}

Results multiply(NodeReader& n, std::string_view first_flag, std::string_view second_flag) {
  n.dismiss({"grad_a", "grad_b", "grad_x", "grad_y"});
  const auto operand = [&](int i, std::string_view flag) {
    expect(n.input(i).rank() >= 2, "expected matrices, got {}", n.input(i).type());
    const Value x = cast(n.input(i), n.type("Tout", n.input(i).dtype()));
    return n.flag(flag) ? transpose_matrices(x) : x;
  };
  return matmul(operand(0, first_flag), operand(1, second_flag));
}

Seed seed_of(NodeReader& n) {
  const auto first = static_cast<uint64_t>(n.integer("seed", 0));
  const auto second = static_cast<uint64_t>(n.integer("seed2", 0));
  return first == 0 && second == 0 ? Seed() : (first << 32) + second;
}

constexpr Row kRows[] = {
    {"Abs", of_one<U::abs>},
    {"Acos", of_one<U::acos>},
    {"Acosh", of_one<U::acosh>},
    {"Asin", of_one<U::asin>},
    {"Asinh", of_one<U::asinh>},
    {"Atan", of_one<U::atan>},
    {"Atanh", of_one<U::atanh>},
    {"Bitcast", [](NodeReader& n) -> Results { return bitcast(n.input(0), n.type("type")); }},
    {"Cast", convert},
    {"Ceil", of_one<U::ceil>},
    {"Cos", of_one<U::cos>},
    {"Cosh", of_one<U::cosh>},
    {"Erf", of_one<U::erf>},
    {"Erfc", [](NodeReader& n) -> Results { return 1 - erf(n.input(0)); }},
    {"Erfinv", [](NodeReader& n) -> Results { return inverse_erf(n.input(0)); }},
    {"Exp", of_one<U::exp>},
    {"Expm1", of_one<U::expm1>},
    {"Floor", of_one<U::floor>},
    {"Invert LogicalNot", of_one<U::bit_not>},
    {"IsFinite", [](NodeReader& n) -> Results { return is_less(abs(n.input(0)), HUGE_VAL); }},
    {"IsInf", of_one<U::is_inf>},
    {"IsNan", of_one<U::is_nan>},
    {"Log", of_one<U::log>},
    {"Log1p", of_one<U::log1p>},
    {"Neg", of_one<U::neg>},
    {"Reciprocal Inv", of_one<U::reciprocal>},
    {"Round Rint", of_one<U::round>},
    {"Rsqrt", [](NodeReader& n) -> Results { return unary(U::reciprocal, sqrt(n.input(0))); }},
    {"Sign", of_one<U::sign>},
    {"Sin", of_one<U::sin>},
    {"Sinh", of_one<U::sinh>},
    {"Sqrt", of_one<U::sqrt>},
    {"Square", [](NodeReader& n) -> Results { return square(n.input(0)); }},
    {"Tan", of_one<U::tan>},

    {"Add AddV2", of_two<B::add>},
    {"AddN AccumulateNV2", add_all},
    {"Atan2", of_two<B::atan2>},
    {"BitwiseAnd LogicalAnd", of_two<B::bit_and>},
    {"BitwiseOr LogicalOr", of_two<B::bit_or>},
    {"BitwiseXor", of_two<B::bit_xor>},
    {"ClipByValue", clip},
    {"Div RealDiv", of_two<B::div>},
    {"DivNoNan", [](NodeReader& n) -> Results { return zero_where_zero(n.input(1), n.input(0) / n.input(1)); }},
    {"FloorDiv", of_two<B::floor_div>},
    {"FloorMod", of_two<B::mod>},
    {"LeftShift", [](NodeReader& n) { return shift(n, B::shift_left); }},
    {"Maximum", of_two<B::max>},
    {"Minimum", of_two<B::min>},
    {"Mod TruncateMod", of_two<B::rem>},
    {"Mul", of_two<B::mul>},
    {"MulNoNan", [](NodeReader& n) -> Results { return zero_where_zero(n.input(1), n.input(0) * n.input(1)); }},
    {"Pow", of_two<B::pow>},
    {"RightShift", [](NodeReader& n) { return shift(n, B::shift_right); }},
    {"SquaredDifference", [](NodeReader& n) -> Results { return square(n.input(0) - n.input(1)); }},
    {"Sub", of_two<B::sub>},
    {"TruncateDiv",
     [](NodeReader& n) -> Results {
       const Value quotient = n.input(0) / n.input(1);
       return is_float(quotient.dtype()) ? unary(U::trunc, quotient) : quotient;
     }},
    {"Xdivy", [](NodeReader& n) -> Results { return zero_where_zero(n.input(0), n.input(0) / n.input(1)); }},
    {"Xlog1py",
     [](NodeReader& n) -> Results { return zero_where_zero(n.input(0), n.input(0) * unary(U::log1p, n.input(1))); }},
    {"Xlogy", [](NodeReader& n) -> Results { return zero_where_zero(n.input(0), n.input(0) * log(n.input(1))); }},

    {"ApproximateEqual",
     [](NodeReader& n) -> Results { return is_less(abs(n.input(0) - n.input(1)), n.number("tolerance", 1e-5)); }},
    {"Equal", [](NodeReader& n) -> Results { return equality(n); }},
    {"Greater", [](NodeReader& n) -> Results { return is_less(n.input(1), n.input(0)); }},
    {"GreaterEqual", [](NodeReader& n) -> Results { return is_less_equal(n.input(1), n.input(0)); }},
    {"Less", of_two<B::less>},
    {"LessEqual", of_two<B::less_equal>},
    {"NotEqual", [](NodeReader& n) -> Results { return ~equality(n); }},
    {"Select", select_rows},
    {"SelectV2", [](NodeReader& n) -> Results { return where(n.input(0), n.input(1), n.input(2)); }},

    {"Elu", [](NodeReader& n) -> Results { return activate(n.input(0), {A::elu, 1}); }},
    {"LeakyRelu",
     [](NodeReader& n) -> Results { return activate(n.input(0), {A::leaky_relu, n.number("alpha", 0.2)}); }},
    {"LogSoftmax", [](NodeReader& n) -> Results { return log_softmax(n.input(0), -1); }},
    {"Relu", [](NodeReader& n) -> Results { return relu(n.input(0)); }},
    {"Relu6", [](NodeReader& n) -> Results { return clamp(n.input(0), 0, 6); }},
    {"Selu", [](NodeReader& n) -> Results { return selu(n.input(0)); }},
    {"Sigmoid", of_one<U::sigmoid>},
    {"Softmax", [](NodeReader& n) -> Results { return softmax(n.input(0), -1); }},
    {"Softplus", [](NodeReader& n) -> Results { return activate(n.input(0), {A::softplus}); }},
    {"Softsign", [](NodeReader& n) -> Results { return softsign(n.input(0)); }},
    {"Tanh", of_one<U::tanh>},

    {"Cumprod", [](NodeReader& n) { return running(n, R::product); }},
    {"Cumsum", [](NodeReader& n) { return running(n, R::sum); }},
    {"CumulativeLogsumexp", [](NodeReader& n) { return running(n, R::sum, true); }},
    {"EuclideanNorm",
     [](NodeReader& n) -> Results {
       return sqrt(reduce(R::sum, square(n.input(0)), n.known(1), n.flag("keep_dims")));
     }},
    {"L2Loss",
     [](NodeReader& n) -> Results { return reduce(R::sum, square(n.input(0)), axes_from(n.input(0), 0), false) / 2; }},
    {"Max Any", reduction<R::max>},
    {"Mean", reduction<R::mean>},
    {"Min All", reduction<R::min>},
    {"Prod", reduction<R::product>},
    {"Sum", reduction<R::sum>},

    {"BatchMatMul BatchMatMulV2 BatchMatMulV3", [](NodeReader& n) { return multiply(n, "adj_x", "adj_y"); }},
    {"Einsum", [](NodeReader& n) -> Results { return einsum(n.text("equation"), n.inputs); }},
    {"MatMul", [](NodeReader& n) { return multiply(n, "transpose_a", "transpose_b"); }},
    {"MatrixDeterminant", [](NodeReader& n) -> Results { return determinant(n.input(0)); }},

    {"Multinomial",
     [](NodeReader& n) -> Results {
       return cast(multinomial(n.input(0, 2), n.size(1), seed_of(n)), n.type("output_dtype", DType::i64));
     }},
    {"RandomStandardNormal",
     [](NodeReader& n) -> Results { return random_normal(n.b, {n.type("dtype"), n.shape(0)}, 0, 1, seed_of(n)); }},
    {"RandomUniform",
     [](NodeReader& n) -> Results { return random_uniform(n.b, {n.type("dtype"), n.shape(0)}, 0, 1, seed_of(n)); }},
};

}  // namespace

Rows math_rows() { return kRows; }

}  // namespace ferrule::tensorflow
