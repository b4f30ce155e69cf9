#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/paddle/node_reader.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace ferrule::paddle {
namespace {

using U = Unary::Kind;
using B = Binary::Kind;
using A = Activation::Kind;

Value truth(Value x) { return cast(x, DType::boolean); }

Value real_input(NodeReader& n) { return is_float(n.input().dtype()) ? n.input() : as_float(n.input()); }

template <U kind>
Value unary_row(NodeReader& n) {
  return unary(kind, kind >= U::sqrt ? real_input(n) : n.input());
}

Value is_finite(NodeReader& n) { return ~(unary(U::is_nan, real_input(n)) | unary(U::is_inf, real_input(n))); }

Value round_row(NodeReader& n) {
  const auto decimals = static_cast<double>(n.integer("decimals", 0));
  const double factor = std::pow(10.0, std::abs(decimals));
  if (decimals == 0) return round(n.input());
  return decimals > 0 ? round(n.input() * factor) / factor : round(n.input() / factor) * factor;
}

/// The operands, with the first axis of the one of lower rank moved to `axis` of the other.
std::pair<Value, Value> operands(NodeReader& n) {
  Value x = n.input("X");
  Value y = cast(n.input("Y"), x.dtype());
  const int64_t axis = n.integer("axis", -1);
  if (axis == -1 || x.rank() == y.rank()) return {x, y};
  const int rank = std::max(x.rank(), y.rank());
  Value& lower = x.rank() < rank ? x : y;
  Shape shape = lower.shape();
  shape.resize(rank - normalize_axis(axis, rank), 1);  // Old files have trailing ones that overhang.
  lower = reshape(lower, shape);
  return {x, y};
}

template <B kind>
Value binary_row(NodeReader& n) {
  const auto [x, y] = operands(n);
  return binary(kind, x, y);
}

template <B kind>
Value swapped_row(NodeReader& n) {
  const auto [x, y] = operands(n);
  return binary(kind, y, x);
}

template <B kind>
Value logical_row(NodeReader& n) {
  return binary(kind, truth(n.input("X")), truth(n.input("Y")));
}

Value atan2_row(NodeReader& n) {
  const DType dtype = is_float(n.input("X1").dtype()) ? n.input("X1").dtype() : DType::f64;
  return binary(B::atan2, cast(n.input("X1"), dtype), cast(n.input("X2"), dtype));
}

Value add_all(NodeReader& n) {
  Value total;
  for (const Value term : n.list("X")) total = total ? total + term : term;
  return total;
}

Value scale_row(NodeReader& n) {
  Value x = n.input();
  const Value factor = n.scalar("scale", x.dtype(), 1, {"ScaleTensor"});
  const double bias = n.number("bias", 0);
  const bool bias_after = n.flag("bias_after_scale", true);
  if (bias != 0 && !bias_after) x = x + bias;
  if (scalar_of(factor) != 1) x = x * factor;
  return bias != 0 && bias_after ? x + bias : x;
}

Value pow_row(NodeReader& n) {
  return power(n.input(), n.scalar(n.either("factor", "y"), n.input().dtype(), 1, {"FactorTensor"}));
}

Value clip_row(NodeReader& n) {
  const Value x = n.input();
  // As doubles, constant bounds may lie beyond the range of an integer type, which is how Paddle spells none.
  const Value low = n.scalar("min", DType::f64, -HUGE_VAL, {"Min"});
  const Value high = n.scalar("max", DType::f64, HUGE_VAL, {"Max"});
  const Value y = clamp(x, scalar_of(low).value_or(-HUGE_VAL), scalar_of(high).value_or(HUGE_VAL));
  const auto computed = [&](Value bound, std::string_view slot) {
    return scalar_of(bound) ? Value() : n.scalar(slot, x.dtype(), 0);
  };
  return clip(y, computed(low, "Min"), computed(high, "Max"));
}

Value leaky_relu(NodeReader& n) {
  return activate(n.input(), {A::leaky_relu, n.number(n.either("alpha", "negative_slope"), 0.02)});
}

Value hard_sigmoid(NodeReader& n) {
  return activate(n.input(), {A::hard_sigmoid, n.number("slope", 0.2), n.number("offset", 0.5)});
}

Value hard_swish(NodeReader& n) {
  const double threshold = n.number("threshold", 6);
  const double gain = threshold / n.number("scale", 6);
  const Value y = activate(n.input(), {A::hard_swish, 1 / threshold, n.number("offset", 3) / threshold});
  return gain == 1 ? y : y * gain;
}

// Beyond a threshold Paddle takes softplus(x) to be x. From this one on, that changes nothing in float32.
constexpr double kSoftplusThreshold = 20;

Value softplus(NodeReader& n) {
  const double beta = n.number("beta", 1);
  const double threshold = n.number("threshold", kSoftplusThreshold);
  const Value x = beta == 1 ? n.input() : n.input() * beta;
  Value y = activate(x, {A::softplus});
  if (threshold < kSoftplusThreshold) y = where(is_less(threshold, x), x, y);
  return beta == 1 ? y : y / beta;
}

Value mish_row(NodeReader& n) {
  const double threshold = n.number(n.either("threshold", "lambda"), kSoftplusThreshold);
  expect(threshold >= kSoftplusThreshold, "a threshold of {} is not supported", threshold);
  return mish(n.input());
}

Value prelu_row(NodeReader& n) {
  const Value x = n.input();
  const Value slope = n.input("Alpha");
  const bool channels_last = n.channels_last();
  switch (n.choice("mode", {"all", "channel", "element"})) {
    case 0: return prelu(x, reshape(slope, {}));
    case 1: return prelu(x, along(slope, x, channels_last ? -1 : 1));
    default: return prelu(x, slope);
  }
}

Value soft_shrink(NodeReader& n) {
  const double limit = n.number(n.either("lambda", "threshold"), 0.5);
  return shrink(n.input(), limit, limit);
}

Value thresholded(NodeReader& n) {
  const double threshold = n.number("threshold", 1);
  const double value = n.number("value", 0);
  return value == 0 ? thresholded_relu(n.input(), threshold) : where(is_less(threshold, n.input()), n.input(), value);
}

Value dropout(NodeReader& n) {
  const Value probability = n.scalar("dropout_prob", n.input().dtype(), 0.5);
  expect(n.flag("is_test", true) || scalar_of(probability) == 0,
         "the model was exported in training mode: call eval() on it and export it again");
  n.dismiss({"seed", "fix_seed"});
  n.optional("Seed");
  const bool scaled_in_training = n.text(n.either("dropout_implementation", "mode"), "") == "upscale_in_train";
  return scaled_in_training ? n.input() : n.input() * (1 - probability);
}

Value logit(NodeReader& n) {
  const double margin = n.number("eps", 1e-6);
  const Value x = margin == 0 ? n.input() : clamp(n.input(), margin, 1 - margin);
  return log(x / (1 - x));
}

/// With one input, its halves are the gate and the values.
Value swiglu(NodeReader& n) {
  const Values parts = n.optional("Y") ? Values{n.input(), n.input("Y")} : split_evenly(n.input(), -1, 2);
  return activate(parts[0], {A::swish, 1}) * parts[1];
}

Value identity(NodeReader& n) {
  n.dismiss({"dst_place_type"});
  n.optional("Old");
  return n.input();
}

constexpr std::string_view kUnary = "X > Out";
constexpr std::string_view kBinary = "X Y > Out";

// clang-format off
constexpr Row kRows[] = {
    {"abs", kSame, kUnary, unary_row<U::abs>},
    {"acos", kSame, kUnary, unary_row<U::acos>},
    {"acosh", kSame, kUnary, unary_row<U::acosh>},
    {"asin", kSame, kUnary, unary_row<U::asin>},
    {"asinh", kSame, kUnary, unary_row<U::asinh>},
    {"atan", kSame, kUnary, unary_row<U::atan>},
    {"atanh", kSame, kUnary, unary_row<U::atanh>},
    {"bitwise_not", kSame, kUnary, unary_row<U::bit_not>},
    {"ceil", kSame, kUnary, unary_row<U::ceil>},
    {"cos", kSame, kUnary, unary_row<U::cos>},
    {"cosh", kSame, kUnary, unary_row<U::cosh>},
    {"erf", kSame, kUnary, unary_row<U::erf>},
    {"exp", kSame, kUnary, unary_row<U::exp>},
    {"expm1", kSame, kUnary, unary_row<U::expm1>},
    {"floor", kSame, kUnary, unary_row<U::floor>},
    {"isfinite_v2", "isfinite", kUnary, is_finite},
    {"isinf_v2", "isinf", kUnary, unary_row<U::is_inf>},
    {"isnan_v2", "isnan", kUnary, unary_row<U::is_nan>},
    {"log", kSame, kUnary, unary_row<U::log>},
    {"log10", kSame, kUnary, [](NodeReader& n) { return log(real_input(n)) * std::numbers::log10e; }},
    {"log1p", kSame, kUnary, unary_row<U::log1p>},
    {"log2", kSame, kUnary, [](NodeReader& n) { return log(real_input(n)) / std::numbers::ln2; }},
    {"logical_not", kSame, kUnary, [](NodeReader& n) { return ~truth(n.input()); }},
    {"reciprocal", kSame, kUnary, unary_row<U::reciprocal>},
    {"round", kSame, kUnary, round_row},
    {"rsqrt", kSame, kUnary, [](NodeReader& n) { return unary(U::reciprocal, sqrt(real_input(n))); }},
    {"sigmoid", kSame, kUnary, unary_row<U::sigmoid>},
    {"sign", kSame, kUnary, unary_row<U::sign>},
    {"sin", kSame, kUnary, unary_row<U::sin>},
    {"sinh", kSame, kUnary, unary_row<U::sinh>},
    {"sqrt", kSame, kUnary, unary_row<U::sqrt>},
    {"square", kSame, kUnary, [](NodeReader& n) { return n.input() * n.input(); }},
    {"tan", kSame, kUnary, unary_row<U::tan>},
    {"tanh", kSame, kUnary, unary_row<U::tanh>},
    {"trunc", kSame, kUnary, unary_row<U::trunc>},

    {"atan2", kSame, "X1 X2 > Out", atan2_row},
    {"bitwise_and", kSame, kBinary, binary_row<B::bit_and>},
    {"bitwise_or", kSame, kBinary, binary_row<B::bit_or>},
    {"bitwise_xor", kSame, kBinary, binary_row<B::bit_xor>},
    {"elementwise_add", "add", kBinary, binary_row<B::add>},
    {"elementwise_div", "divide", kBinary, binary_row<B::div>},
    {"elementwise_floordiv", "floor_divide", kBinary, binary_row<B::floor_div>},
    {"elementwise_max", "maximum", kBinary, binary_row<B::max>},
    {"elementwise_min", "minimum", kBinary, binary_row<B::min>},
    {"elementwise_mod", "remainder", kBinary, binary_row<B::mod>},
    {"elementwise_mul", "multiply", kBinary, binary_row<B::mul>},
    {"elementwise_pow", kSame, kBinary, binary_row<B::pow>},
    {"elementwise_sub", "subtract", kBinary, binary_row<B::sub>},
    {"equal", kSame, kBinary, binary_row<B::equal>},
    {"greater_equal", kSame, kBinary, swapped_row<B::less_equal>},
    {"greater_than", kSame, kBinary, swapped_row<B::less>},
    {"less_equal", kSame, kBinary, binary_row<B::less_equal>},
    {"less_than", kSame, kBinary, binary_row<B::less>},
    {"logical_and", kSame, kBinary, logical_row<B::bit_and>},
    {"logical_or", kSame, kBinary, logical_row<B::bit_or>},
    {"logical_xor", kSame, kBinary, logical_row<B::bit_xor>},
    {"not_equal", kSame, kBinary, [](NodeReader& n) { return ~binary_row<B::equal>(n); }},

    {"assign share_data memcpy", kSame, kUnary, identity},
    {"", "assign_out", "X Old > Out", identity},
    {"cast", kSame, kUnary,
     [](NodeReader& n) { return cast(n.input(), n.dtype(n.either("out_dtype", "dtype"), n.input().dtype())); }},
    {"clip", kSame, "X Min Max > Out", clip_row},
    {"dropout", kSame, "X Seed dropout_prob > Out Mask", dropout},
    {"increment", kSame, kUnary, [](NodeReader& n) { return n.input() + n.number(n.either("step", "value"), 1); }},
    {"lerp", kSame, "X Y Weight > Out",
     [](NodeReader& n) { return n.input() + n.input("Weight") * (n.input("Y") - n.input()); }},
    {"", "masked_fill", "X Mask Value > Out",
     [](NodeReader& n) { return where(truth(n.input("Mask")), cast(n.input("Value"), n.input().dtype()), n.input()); }},
    {"pow", kSame, kUnary, pow_row},
    {"scale", kSame, "X scale > Out", scale_row},
    {"sum", "add_n", kUnary, add_all},
    {"where", kSame, "Condition X Y > Out",
     [](NodeReader& n) { return where(n.input("Condition"), n.input("X"), n.input("Y")); }},

    {"brelu", "hardtanh", kUnary,
     [](NodeReader& n) { return clamp(n.input(), n.number("t_min", 0), n.number("t_max", 24)); }},
    {"celu", kSame, kUnary, [](NodeReader& n) { return celu(n.input(), n.number("alpha", 1)); }},
    {"elu", kSame, kUnary, [](NodeReader& n) { return activate(n.input(), {A::elu, n.number("alpha", 1)}); }},
    {"gelu", kSame, kUnary,
     [](NodeReader& n) { return activate(n.input(), {n.flag("approximate") ? A::gelu_tanh : A::gelu}); }},
    {"hard_shrink", "hardshrink", kUnary,
     [](NodeReader& n) { return shrink(n.input(), n.number("threshold", 0.5), 0); }},
    {"hard_sigmoid", "hardsigmoid", kUnary, hard_sigmoid},
    {"hard_swish", "hardswish", kUnary, hard_swish},
    {"leaky_relu", kSame, kUnary, leaky_relu},
    {"logit", kSame, kUnary, logit},
    {"logsigmoid", kSame, kUnary, [](NodeReader& n) { return -activate(-n.input(), {A::softplus}); }},
    {"mish", kSame, kUnary, mish_row},
    {"prelu", kSame, "X Alpha > Out", prelu_row},
    {"relu", kSame, kUnary, [](NodeReader& n) { return relu(n.input()); }},
    {"relu6", kSame, kUnary, [](NodeReader& n) { return clamp(n.input(), 0, n.number("threshold", 6)); }},
    {"selu", kSame, kUnary, [](NodeReader& n) { return selu(n.input(), n.number("alpha"), n.number("scale")); }},
    {"silu swish", kSame, kUnary, [](NodeReader& n) { return activate(n.input(), {A::swish, n.number("beta", 1)}); }},
    {"softplus", kSame, kUnary, softplus},
    {"softshrink", kSame, kUnary, soft_shrink},
    {"softsign", kSame, kUnary, [](NodeReader& n) { return softsign(n.input()); }},
    {"stanh", kSame, kUnary,
     [](NodeReader& n) { return tanh(n.input() * n.number("scale_a", 0.67)) * n.number("scale_b", 1.7159); }},
    {"", "swiglu", kBinary, swiglu},
    {"tanh_shrink", kSame, kUnary, [](NodeReader& n) { return n.input() - tanh(n.input()); }},
    {"thresholded_relu", kSame, kUnary, thresholded},
};
// clang-format on

}  // namespace

std::span<const Row> elementwise_rows() { return kRows; }

}  // namespace ferrule::paddle
