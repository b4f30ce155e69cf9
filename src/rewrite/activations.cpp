#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/activation.h"
#include "rewrite/rules.h"

namespace ferrule {

Rules activation_rules() {
  using namespace patterns;
  using Kind = Activation::Kind;
  const Pattern x([](Value value) { return is_float(value.dtype()); }, {});
  const Pattern k = any_scalar();
  const auto activation = [](Kind kind, const Pattern& operand) {
    return made_by<Activation>({operand}, [kind](const Activation& op) { return op.kind == kind; });
  };
  const auto becomes = [x](Activation op) { return [x, op](const Match& m) { return activate(m[x], op); }; };

  const Pattern clamped = activation(Kind::clamp, x);
  const Pattern clamped_twice = activation(Kind::clamp, clamped);
  const Pattern ramp =
      made_by<Activation>({x + 3}, [](const Activation& op) { return op == Activation{Kind::clamp, 0, 6}; });
  const Pattern gate = activation(Kind::hard_sigmoid, x);
  const Pattern cube = apply(Binary::Kind::pow, x, 3) | (x * x * x);
  const Pattern slope = any_constant();
  const auto rectified = [](const Pattern& operand) {
    return made_by<Activation>({operand},
                               [](const Activation& op) { return op == Activation{Kind::clamp, 0, HUGE_VAL}; });
  };
  const Pattern negated = apply(Unary::Kind::neg, x);
  const double root = std::sqrt(2 / std::numbers::pi);
  const Pattern tanh_argument = ((x + (cube * 0.044715 | (x * 0.044715 * x * x))) * root) |
                                product(x, root, 1 + (x * 0.044715 * x | x * x * 0.044715));

  return {
      {"maximum-to-clamp", apply(Binary::Kind::max, x, k),
       [=](const Match& m) { return std::isnan(m.number(k)) ? Value() : clamp(m[x], m.number(k), HUGE_VAL); }},
      {"minimum-to-clamp", apply(Binary::Kind::min, x, k),
       [=](const Match& m) { return std::isnan(m.number(k)) ? Value() : clamp(m[x], -HUGE_VAL, m.number(k)); }},
      {"merge-clamps", clamped_twice,
       [=](const Match& m) {
         const Activation& inner = *m[clamped].as<Activation>();
         const Activation& outer = *m[clamped_twice].as<Activation>();
         const auto limit = [&](double bound) { return std::min(std::max(bound, outer.alpha), outer.beta); };
         return clamp(m[x], limit(inner.alpha), limit(inner.beta));
       }},
      {"find-leaky-relu", apply(Binary::Kind::max, x, x * k),
       [=](const Match& m) {
         return m.number(k) > 0 && m.number(k) < 1 ? activate(m[x], {Kind::leaky_relu, m.number(k)}) : Value();
       }},
      {"find-prelu", rectified(x) + product(slope, x - apply(Unary::Kind::abs, x), 0.5),
       [=](const Match& m) { return prelu(m[x], m[slope]); }},
      {"find-keras-prelu", rectified(x) + slope * rectified(negated),
       [=](const Match& m) { return prelu(m[x], -m[slope]); }},
      {"find-hard-sigmoid", scaled(ramp, 1.0 / 6), becomes({Kind::hard_sigmoid, 1.0 / 6, 0.5})},
      {"find-hard-swish", scaled(x * ramp, 1.0 / 6), becomes({Kind::hard_swish, 1.0 / 6, 0.5})},
      {"gate-to-hard-swish", x * gate,
       [=](const Match& m) {
         return activate(m[x], {Kind::hard_swish, m[gate].as<Activation>()->alpha, m[gate].as<Activation>()->beta});
       }},
      {"find-swish", x * apply(Unary::Kind::sigmoid, x | x * k),
       [=](const Match& m) { return activate(m[x], {Kind::swish, m.number(k, 1)}); }},
      {"find-gelu", product(x, 0.5, 1 + apply(Unary::Kind::erf, scaled(x, 1 / std::numbers::sqrt2))),
       becomes({Kind::gelu})},
      {"find-erfc-gelu", product(x, 0.5, 1 - apply(Unary::Kind::erf, scaled(negated, 1 / std::numbers::sqrt2))),
       becomes({Kind::gelu})},
      {"find-tanh-gelu", product(x, 0.5, 1 + apply(Unary::Kind::tanh, tanh_argument)), becomes({Kind::gelu_tanh})},
  };
}

}  // namespace ferrule
