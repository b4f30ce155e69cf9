#include <cmath>

#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/softmax.h"

namespace ferrule::onnx {
namespace {

using enum Activation::Kind;

/// Computes a formula of the first input in at least float32, and rounds once.
Value precisely(NodeReader& n, Value (*formula)(NodeReader&, Value)) {
  return cast(formula(n, promoted(n.input(0))), n.input(0).dtype());
}

Value clip(NodeReader& n) {
  Value x = n.input(0);
  const Value low = n.optional(1);
  const Value high = n.optional(2);
  // A double does not hold every 64-bit integer.
  const auto number = [&](Value bound, double absent) {
    if (!bound) return std::optional(absent);
    expect_same_dtype(x, bound);
    const std::optional<double> value = scalar_of(bound);
    return value && !std::isnan(*value) && (is_float(x.dtype()) || std::abs(*value) < 0x1p53) ? value : std::nullopt;
  };
  const auto least = number(low, -HUGE_VAL);
  const auto most = number(high, HUGE_VAL);
  if (least && most && *least <= *most) return ferrule::clamp(x, *least, *most);
  if (low) x = maximum(x, reshape(low, {}));
  return high ? minimum(x, reshape(high, {})) : x;
}

Value clip_by_attributes(NodeReader& n) {
  const double high = n.number("max", HUGE_VAL);
  return ferrule::clamp(n.input(0), std::min(n.number("min", -HUGE_VAL), high), high);
}

Value prelu(NodeReader& n) {
  const Value x = n.input(0);
  Value slope = n.input(1);
  const std::optional<double> uniform = scalar_of(slope);
  if (uniform && is_float(x.dtype()) && slope.rank() <= x.rank()) return activate(x, {leaky_relu, *uniform});
  if (n.opset < 7 && slope.rank() == 1 && x.rank() > 1) slope = along(slope, x, 1);
  return where(is_less(x, 0), x * slope, x);
}

Value gelu_of(NodeReader& n) {
  return activate(n.input(0), {n.choice("approximate", {"none", "tanh"}) == 0 ? gelu : gelu_tanh});
}

Value swish_of(NodeReader& n) { return activate(n.input(0), {swish, n.number("alpha", 1)}); }

Value celu(NodeReader& n, Value x) {
  const double alpha = n.number("alpha", 1);
  return where(is_less(x, 0), unary(Unary::Kind::expm1, x / alpha) * alpha, x);
}

Value selu(NodeReader& n, Value x) {
  return activate(x, {elu, n.number("alpha", 1.6732632F)}) * n.number("gamma", 1.050701F);
}

Value shrink(NodeReader& n) {
  const Value x = is_float(n.input(0).dtype()) ? promoted(n.input(0)) : cast(n.input(0), DType::f64);
  const double bias = n.number("bias", 0);
  const double lambda = n.number("lambd", 0.5);
  return cast(where(is_less(x, -lambda), x + bias, where(is_less(lambda, x), x - bias, 0)), n.input(0).dtype());
}

Value thresholded_relu(NodeReader& n) { return where(is_less(n.number("alpha", 1), n.input(0)), n.input(0), 0); }

/// Before opset 13, all axes from `axis` on are normalised together.
Value over_flattened_tail(NodeReader& n, Value (*normalize)(Value, int64_t)) {
  const Value x = n.input(0);
  const int64_t axis = n.integer("axis", 1);
  const int first = axis == x.rank() ? x.rank() : normalize_axis(axis, x.rank());
  return reshape(normalize(flatten(x, first, x.rank()), -1), x.shape());
}

// clang-format off
constexpr Row kRows[] = {
    {"Celu", 12, [](NodeReader& n) { return precisely(n, celu); }},
    {"Clip", 1, clip_by_attributes},
    {"Clip", 11, clip},
    {"Elu", 1, [](NodeReader& n) { return activate(n.input(0), {elu, n.number("alpha", 1)}); }},
    {"GeGLU", 29, [](NodeReader& n) { return gelu_of(n) * n.input(1); }},
    {"Gelu", 20, gelu_of},
    {"HardSigmoid", 1, [](NodeReader& n) {
       return activate(n.input(0), {hard_sigmoid, n.number("alpha", 0.2F), n.number("beta", 0.5)}); }},
    {"HardSwish", 14, [](NodeReader& n) { return activate(n.input(0), {hard_swish, 1.0 / 6, 0.5}); }},
    {"LeakyRelu", 1, [](NodeReader& n) { return activate(n.input(0), {leaky_relu, n.number("alpha", 0.01F)}); }},
    {"LogSoftmax", 1, [](NodeReader& n) { return over_flattened_tail(n, log_softmax); }},
    {"LogSoftmax", 13, [](NodeReader& n) { return log_softmax(n.input(0), n.integer("axis", -1)); }},
    {"Mish", 18, [](NodeReader& n) {
       return precisely(n, [](NodeReader&, Value x) { return x * tanh(activate(x, {softplus})); }); }},
    {"PRelu", 1, prelu},
    {"Relu", 1, [](NodeReader& n) { return relu(n.input(0)); }},
    {"Selu", 1, [](NodeReader& n) { return precisely(n, selu); }},
    {"Shrink", 9, shrink},
    {"Softmax", 1, [](NodeReader& n) { return over_flattened_tail(n, softmax); }},
    {"Softmax", 13, [](NodeReader& n) { return softmax(n.input(0), n.integer("axis", -1)); }},
    {"Softplus", 1, [](NodeReader& n) { return activate(n.input(0), {softplus}); }},
    {"Softsign", 1, [](NodeReader& n) { return precisely(n, [](NodeReader&, Value x) { return x / (abs(x) + 1); }); }},
    {"SwiGLU", 28, [](NodeReader& n) { return swish_of(n) * n.input(1); }},
    {"Swish", 24, swish_of},
    {"ThresholdedRelu", 1, thresholded_relu},
};
// clang-format on

}  // namespace

Rows activation_rows() { return kRows; }

}  // namespace ferrule::onnx
