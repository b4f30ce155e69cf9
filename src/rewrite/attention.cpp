#include "ops/attention.h"

#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/softmax.h"
#include "rewrite/rules.h"

namespace ferrule {
namespace {

/// A value that may have been multiplied or divided by a number.
struct Scaled {
  explicit Scaled(const Pattern& value) : pattern(Pattern::any_of({value * times, value / over, value})) {}
  double factor(const Match& m) const { return m.number(times, 1) / m.number(over, 1); }

  Pattern times = patterns::any_scalar();
  Pattern over = patterns::any_scalar();
  Pattern pattern;
};

/// Whether the bias broadcasts to the scores without enlarging them.
bool fits(Value bias, Value scores) {
  if (bias.rank() > scores.rank()) return false;
  for (int i = 1; i <= bias.rank(); ++i) {
    if (scores.dim(-i) == 1 && bias.dim(-i) != 1) return false;
  }
  return true;
}

}  // namespace

Rules attention_rules() {
  using namespace patterns;
  const Pattern q;
  const Pattern transposed_k;
  const Pattern v;
  const Pattern bias;
  const Scaled scaled_q(q);
  const Scaled scaled_k(transposed_k);
  const Pattern raw_scores = made_by<MatMul>({scaled_q.pattern, scaled_k.pattern});
  const Scaled scores(raw_scores);
  const Pattern weights = made_by<Softmax>({scores.pattern | (scores.pattern + bias)});
  const Pattern guarded = made_by<Select>({apply(Unary::Kind::is_nan, weights), 0, weights});
  const Pattern result = made_by<MatMul>({weights | guarded, v});

  return {
      {"find-attention", result,
       [=](const Match& m) {
         const Softmax& softmax = *m[weights].as<Softmax>();
         if (softmax.logarithm || softmax.axis != m[weights].rank() - 1) return Value();
         if (m[q].rank() < 2 || m[transposed_k].rank() < 2 || (m[bias] && !fits(m[bias], m[raw_scores])))
           return Value();
         const Attention op{scaled_q.factor(m) * scaled_k.factor(m) * scores.factor(m), static_cast<bool>(m[guarded])};
         // Open sizes may be spelt differently once the bias no longer takes part in them.
         const Value fused = attention(m[q], transpose_matrices(m[transposed_k]), m[v], m[bias], op);
         return reshape(fused, m[result].shape());
       }},
  };
}

}  // namespace ferrule
