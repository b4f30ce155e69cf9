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

Value clip(Value x, Value low, Value high) {
  // A double does not hold every 64-bit integer.
  const auto number = [&](Value bound, double absent) {
    if (!bound) return std::optional(absent);
    expect_same_dtype(x, bound);
    const std::optional<double> value = bound.rank() <= x.rank() ? scalar_of(bound) : std::nullopt;
    return value && !std::isnan(*value) && (is_float(x.dtype()) || std::abs(*value) < 0x1p53) ? value : std::nullopt;
  };
  const auto least = number(low, -HUGE_VAL);
  const auto most = number(high, HUGE_VAL);
  if (least && most && *least <= *most) return clamp(x, *least, *most);
  if (low) x = maximum(x, low);
  return high ? minimum(x, high) : x;
}

Value prelu(Value x, Value slope) {
  const std::optional<double> uniform = scalar_of(slope);
  if (uniform && is_float(x.dtype()) && slope.rank() <= x.rank())
    return activate(x, {Activation::Kind::leaky_relu, *uniform});
  return where(is_less(x, 0), x * slope, x);
}

Value selu(Value x, double alpha, double gamma) {
  return cast(activate(promoted(x), {Activation::Kind::elu, alpha}) * gamma, x.dtype());
}

Value celu(Value x, double alpha) {
  const Value wide = promoted(x);
  return cast(where(is_less(wide, 0), unary(Unary::Kind::expm1, wide / alpha) * alpha, wide), x.dtype());
}

Value mish(Value x) { return cast(promoted(x) * tanh(activate(promoted(x), {Activation::Kind::softplus})), x.dtype()); }
Value softsign(Value x) { return cast(promoted(x) / (abs(promoted(x)) + 1), x.dtype()); }
Value thresholded_relu(Value x, double threshold) { return where(is_less(threshold, x), x, 0); }

Value shrink(Value x, double limit, double bias) {
  const Value real = as_float(x, DType::f64);
  return cast(where(is_less(real, -limit), real + bias, where(is_less(limit, real), real - bias, 0)), x.dtype());
}

Value as_float(Value x, DType for_integers) { return is_float(x.dtype()) ? promoted(x) : cast(x, for_integers); }
Value promoted(Value x) { return is_float(x.dtype()) && bits_of(x.dtype()) < 32 ? cast(x, DType::f32) : x; }

}  // namespace ferrule
