#include "rewrite/rules.h"

#include <cmath>
#include <map>

#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "rewrite/layout.h"
#include "support/cases.h"

namespace ferrule::testing {
namespace {

using Formula = std::function<Value(Value)>;

const Tensors& inputs() {
  static const Tensors x = {uniform({2, 4, 6, 6}, -4, 4)};
  return x;
}

Graph graph_of(const Formula& formula) {
  return graph_for(inputs(), [&](const Values& in) { return Values{formula(in[0])}; });
}

/// Applies all the rules, expects the result to stay, and returns the names of those that fired.
std::vector<std::string_view> fire(const Formula& formula) {
  std::vector<std::string_view> fired;
  Rules rules = join({portable_rules(), attention_rules()});
  for (Rule& rule : rules) {
    rule.replace = [&fired, rule](const Match& match) {
      const Value replacement = rule.replace(match);
      if (replacement && replacement.type() == match[rule.pattern].type()) fired.push_back(rule.name);
      return replacement;
    };
  }
  const Graph before = graph_of(formula);
  EXPECT_TRUE(is_close(interpret(apply_rules(before, rules), inputs())[0], interpret(before, inputs())[0], 1e-5));
  return fired;
}

Value normalized(Value x, int axis) {
  const Value centered = x - mean(x, {axis});
  return centered / sqrt(mean(power(centered, 2), {axis}) + 1e-5);
}

Value attend(Value x, int axis) {
  return matmul(softmax(matmul(x * 0.5, transpose_matrices(x)) / 3 + weights_for(x, {6}), axis), x);
}

TEST(Rules, EachFiresAndKeepsTheResult) {
  using Kind = Activation::Kind;
  const std::multimap<std::string_view, Formula> examples = {
      {"maximum-to-clamp", [](Value x) { return maximum(1, x); }},
      {"minimum-to-clamp", [](Value x) { return minimum(x, 1); }},
      {"merge-clamps", [](Value x) { return clamp(relu(x), -2, 3); }},
      {"merge-clamps", [](Value x) { return clamp(relu(x), -2, -1); }},
      {"find-leaky-relu", [](Value x) { return maximum(x * 0.2, x); }},
      {"find-prelu", [](Value x) { return relu(x) + weights_for(x, {6}) * (x - abs(x)) * 0.5; }},
      {"find-keras-prelu", [](Value x) { return relu(x) + weights_for(x, {6}) * relu(-x); }},
      {"find-hard-sigmoid", [](Value x) { return clamp(x + 3, 0, 6) / 6; }},
      {"find-hard-swish", [](Value x) { return x * minimum(relu(3 + x), 6) * (1.0 / 6); }},
      {"gate-to-hard-swish", [](Value x) { return activate(x, {Kind::hard_sigmoid, 0.2, 0.4}) * x; }},
      {"find-swish", [](Value x) { return x * sigmoid(x); }},
      {"find-swish", [](Value x) { return sigmoid(1.702 * x) * x; }},
      {"find-gelu", [](Value x) { return x * (erf(x / std::sqrt(2)) + 1) * 0.5; }},
      {"find-erfc-gelu", [](Value x) { return 0.5 * x * (1 - erf(-x * std::sqrt(0.5))); }},
      {"find-tanh-gelu", [](Value x) { return 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * power(x, 3)))); }},
      {"find-softmax",
       [](Value x) {
         const Value terms = exp(x - reduce(Reduce::Kind::max, x, {1}));
         return terms / sum(terms, {1});
       }},
      {"find-log-softmax",
       [](Value x) {
         const Value shifted = x - reduce(Reduce::Kind::max, x, {-1});
         return shifted - log(sum(exp(shifted), {-1}));
       }},
      {"find-layer-norm", [](Value x) { return normalized(x, -1); }},
      {"find-rms-norm", [](Value x) { return x * (1 / sqrt(mean(x * x, {-1}) + 1e-6)); }},
      {"scale-layer-norm", [](Value x) { return (normalized(x, -1) + 1) * weights_for(x, {6}); }},
      {"offset-layer-norm", [](Value x) { return normalized(x, -1) + weights_for(x, {1, 6}); }},
      {"pad-into-conv", [](Value x) { return convolve(pad(x, {0, 0, 1, 0}, {0, 0, 2, 1}), 3, 3); }},
      {"scale-into-conv", [](Value x) { return convolve(x, 6, 3) * weights_for(x, {6, 1, 1}); }},
      {"scale-into-conv", [](Value x) { return upsample(x, 3, 2) * weights_for(x, {6, 1, 1}); }},
      {"offset-into-conv", [](Value x) { return upsample(x, 3, 2) + weights_for(x, {6, 1, 1}); }},
      {"offset-into-conv", [](Value x) { return weights_for(x, {1, 6, 1, 1}) + convolve(x, 6, 3); }},
      {"global-pool-to-reduce", [](Value x) { return pool(x, {Pool::Kind::mean, Window::of({6, 6})}); }},
      {"find-attention", [](Value x) { return attend(x, -1); }},
  };
  for (const Rule& rule : join({portable_rules(), attention_rules()}))
    EXPECT_TRUE(examples.contains(rule.name)) << rule.name;
  for (const auto& [name, formula] : examples) EXPECT_THAT(fire(formula), ::testing::Contains(name));
}

TEST(Rules, LeaveNearMissesAlone) {
  const std::map<std::string_view, Formula> misses = {
      {"a norm over another axis", [](Value x) { return normalized(x, 2); }},
      {"a gate on something else", [](Value x) { return x * sigmoid(-x); }},
      {"a slope above one", [](Value x) { return maximum(x * 2, x); }},
      {"a nearly right constant", [](Value x) { return x * (erf(x / 1.414) + 1) * 0.5; }},
      {"an offset along the width", [](Value x) { return convolve(x, 6, 3) + weights_for(x, {6}); }},
      {"a bound that raises the rank",
       [](Value x) { return maximum(x, full(x.builder(), DType::f32, {1, 1, 1, 1, 1}, 0)); }},
      {"padding with ones",
       [](Value x) { return convolve(pad(x, {0, 0, 1, 1}, {0, 0, 1, 1}, scalar_like(x, 1)), 3, 3); }},
      {"padding of the channels", [](Value x) { return convolve(pad(x, {0, 1, 0, 0}, {0, 0, 0, 0}), 3, 3); }},
      {"a softmax over the queries", [](Value x) { return attend(x, -2); }},
      {"an inner value with another reader", [](Value x) { return x * sigmoid(x) + sigmoid(x); }},
  };
  for (const auto& [name, formula] : misses) EXPECT_THAT(fire(formula), ::testing::IsEmpty()) << name;
}

TEST(Layout, LeavesTransposesOnlyAtTheEdgesAndKeepsNames) {
  const Graph before = graph_of([](Value x) {
    const Value y = relu(convolve(x, 4, 3));
    Builder::name(y, "features");
    const Value joined = concat({y * sigmoid(mean(y, {2, 3})), slice(convolve(y, 8, 1), 1, 2, 6)}, 1);
    return convolve(pad(joined * weights_for(x, {8, 1, 1}), {0, 1, 0, 0}, {0, 0, 0, 0}), 2, 3);
  });
  const Graph after = with_layout(before, true);
  EXPECT_EQ(std::ranges::count_if(after.nodes, [](const auto& node) { return node->op->name == "transpose"; }), 2);
  EXPECT_THAT(to_string(after), ::testing::HasSubstr("float32[2,6,6,4] \"features\"[0,2,3,1]"));
  EXPECT_TRUE(is_close(interpret(after, inputs())[0], interpret(before, inputs())[0]));
}

}  // namespace
}  // namespace ferrule::testing
