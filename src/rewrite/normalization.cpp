#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "rewrite/rules.h"

namespace ferrule {

Rules normalization_rules() {
  using namespace patterns;
  const Pattern x;
  const Pattern epsilon = any_scalar();
  const auto row_mean = [](const Pattern& of) {
    return Pattern(
        [](Value value) {
          const auto* op = value.as<Reduce>();
          return op != nullptr && *op == Reduce{Reduce::Kind::mean, {value.rank() - 1}} && is_float(value.dtype());
        },
        {of});
  };
  const auto over_root_mean_square = [&](const Pattern& y) {
    const Pattern root = apply(Unary::Kind::sqrt, row_mean(y * y | apply(Binary::Kind::pow, y, 2)) + epsilon);
    return y / root | y * (apply(Unary::Kind::reciprocal, root) | 1 / root);
  };
  const auto becomes_norm = [=](bool centered) {
    return [=](const Match& m) { return layer_norm(m[x], -1, {}, {}, {m.number(epsilon), centered}); };
  };

  const Pattern scale = any_constant();
  const Pattern offset = any_constant();
  const Pattern norm = made_by<LayerNorm>({x, scale, offset});
  const Pattern c = any_constant();
  const auto vector = [=](const Match& m) { return as_vector_along(m[c], m[norm], m[norm].rank() - 1); };

  const auto reduced = [](Reduce::Kind kind, const Pattern& of) {
    return made_by<Reduce>({of}, [kind](const Reduce& op) { return op.kind == kind && op.axes.size() == 1; });
  };
  const Pattern largest = reduced(Reduce::Kind::max, x);
  const Pattern shifted = x - largest;
  const Pattern terms = apply(Unary::Kind::exp, shifted);
  const Pattern total = reduced(Reduce::Kind::sum, terms);
  const auto becomes_softmax = [=](bool logarithm) {
    return [=](const Match& m) {
      const int axis = m[total].as<Reduce>()->axes[0];
      return axis == m[largest].as<Reduce>()->axes[0] ? m[x].builder().add(Softmax{axis, logarithm}, {m[x]}) : Value();
    };
  };

  return {
      {"find-softmax", terms / total, becomes_softmax(false)},
      {"find-log-softmax", shifted - apply(Unary::Kind::log, total), becomes_softmax(true)},
      {"find-layer-norm", over_root_mean_square(x - row_mean(x)), becomes_norm(true)},
      {"find-rms-norm", over_root_mean_square(x), becomes_norm(false)},
      {"scale-layer-norm", norm * c,
       [=](const Match& m) {
         const Value by = vector(m);
         return by ? by.builder().add(m[norm].node->op, {m[x], m[scale] * by, m[offset] * by}) : by;
       }},
      {"offset-layer-norm", norm + c,
       [=](const Match& m) {
         const Value by = vector(m);
         return by ? by.builder().add(m[norm].node->op, {m[x], m[scale], m[offset] + by}) : by;
       }},
  };
}

}  // namespace ferrule
