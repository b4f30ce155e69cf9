#include "ops/activation.h"

#include <array>
#include <cmath>
#include <numbers>

namespace ferrule {
namespace {

Value formula(const Activation& op, Value x) {
  using Kind = Activation::Kind;
  const auto gate = [&] { return minimum(maximum(x * op.alpha + op.beta, 0), 1); };
  switch (op.kind) {
    case Kind::clamp:
      if (op.alpha > (is_float(x.dtype()) ? -HUGE_VAL : lowest_of(x.dtype()))) x = maximum(x, op.alpha);
      return op.beta < (is_float(x.dtype()) ? HUGE_VAL : highest_of(x.dtype())) ? minimum(x, op.beta) : x;
    case Kind::leaky_relu: return where(is_less(x, 0), x * op.alpha, x);
    case Kind::hard_sigmoid: return gate();
    case Kind::hard_swish: return x * gate();
    case Kind::swish: return x * sigmoid(x * op.alpha);
    case Kind::gelu: return x * 0.5 * (1 + erf(x / std::numbers::sqrt2));
    case Kind::gelu_tanh: return x * sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
    case Kind::elu: return where(is_less(x, 0), unary(Unary::Kind::expm1, x) * op.alpha, x);
    case Kind::softplus: return maximum(x, 0) + unary(Unary::Kind::log1p, exp(-abs(x)));
  }
  return {};
}

}  // namespace

Type Activation::infer(Builder&, const Values& in) const {
  if (kind != Kind::clamp || !is_integer(in[0].dtype())) expect_float(in[0]);
  return in[0].type();
}

Value Activation::lower(Builder&, const Values& in) const {
  return cast(formula(*this, promoted(in[0])), in[0].dtype());
}

std::string Activation::attributes() const {
  constexpr std::array kNames = {"clamp", "leaky_relu", "hard_sigmoid", "hard_swish", "swish",
                                 "gelu",  "gelu_tanh",  "elu",          "softplus"};
  return fmt::format("{}, {:g}, {:g}", kNames[static_cast<size_t>(kind)], alpha, beta);
}

Value activate(Value x, const Activation& activation) { return x.builder().add(activation, {x}); }
Value clamp(Value x, double low, double high) { return activate(x, {Activation::Kind::clamp, low, high}); }
Value relu(Value x) { return clamp(x, 0, HUGE_VAL); }
Value prelu(Value x, Value slope) { return where(is_less(x, 0), x * slope, x); }
Value selu(Value x, double alpha, double gamma) { return activate(x, {Activation::Kind::elu, alpha}) * gamma; }
Value celu(Value x, double alpha) {
  const Value wide = promoted(x);
  return cast(where(is_less(wide, 0), unary(Unary::Kind::expm1, wide / alpha) * alpha, wide), x.dtype());
}
Value mish(Value x) { return x * tanh(activate(x, {Activation::Kind::softplus})); }
Value softsign(Value x) { return x / (abs(x) + 1); }
Value thresholded_relu(Value x, double threshold) { return where(is_less(threshold, x), x, 0); }
Value shrink(Value x, double limit, double bias) {
  return where(is_less(x, -limit), x + bias, where(is_less(limit, x), x - bias, 0));
}
Value promoted(Value x) { return is_float(x.dtype()) && bits_of(x.dtype()) < 32 ? cast(x, DType::f32) : x; }

}  // namespace ferrule
