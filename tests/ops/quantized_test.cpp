#include "ops/quantized.h"

#include <cmath>

#include "support/tensors.h"

namespace ferrule::testing {
namespace {

TEST(Quantize, RoundsTiesBeforeAddingTheZeroPoint) {
  const Tensor x = tensor({7}, {1, 3, 5, -1, -3, 400, -HUGE_VAL});
  const auto quantized = [&](bool ties_away) {
    return run({x}, [&](const Values& in) { return quantize(in[0], DType::i8, {{2}, {3}}, ties_away); });
  };
  EXPECT_TRUE(is_close(quantized(false), tensor({7}, {3, 5, 5, 3, 1, 127, -128}, DType::i8)));
  EXPECT_TRUE(is_close(quantized(true), tensor({7}, {4, 5, 6, 2, 1, 127, -128}, DType::i8)));
}

TEST(Dequantize, TakesAShortLastBlock) {
  const Tensors inputs = {tensor({1, 5}, {1, 2, 3, -4, 5}, DType::i4), tensor({1, 3}, {1, 10, 100})};
  const Tensor y = run(inputs, [](const Values& in) { return dequantize(in[0], in[1], {}, {DType::f32, {-1, 2}}); });
  EXPECT_TRUE(is_close(y, tensor({1, 5}, {1, 2, 30, -40, 500})));
}

TEST(Dequantize, KeepsSmallWeightsAsIntegers) {
  Builder b;
  const Value weights = dequantize(b.constant(tensor({2}, {3, 5}, DType::i8)), {{0.5}, {1}});
  EXPECT_NE(weights.as<Dequantize>(), nullptr);
  EXPECT_TRUE(weights.node->is_constant);
  EXPECT_TRUE(is_close(evaluate(weights), tensor({2}, {1, 2})));
}

TEST(QuantizedConv, RoundsByItsRule) {
  const auto convolved = [](Rounding rounding) {
    const QuantizedConv op = {{Window::of({1, 1}, true)}, {}, {}, {DType::i8, {{8}}, rounding}};
    return run({tensor({1, 1, 4, 1}, {3, 11, -12, 20}, DType::i8), tensor({1, 1, 1, 1}, {1}, DType::i8)},
               [&](const Values& in) { return in[0].builder().add(op, in); });
  };
  EXPECT_TRUE(is_close(convolved(Rounding::fixed_point), tensor({1, 1, 4, 1}, {1, 2, -2, 3}, DType::i8)));
  EXPECT_TRUE(is_close(convolved(Rounding::float_product), tensor({1, 1, 4, 1}, {0, 1, -2, 2}, DType::i8)));
}

TEST(Quantized, SpellingWithFloatsIsWithinOneStep) {
  const auto bytes = [](Sizes shape) { return uniform(std::move(shape), -128, 127, DType::i8); };
  const Quantization input = {{0.03F}, {-7}};
  const QuantizedResult result = {DType::i8, input, Rounding::fixed_point, -7, 100};
  const Tensor x = bytes({2, 5, 4, 3});
  const Tensor bias = uniform({2}, -500, 500, DType::i32);
  const Window window = {{3, 2}, {1, 2}, {1, 1}, {1, 0}, {1, 1}, true};
  const std::vector<std::pair<Op, Tensors>> cases = {
      {QuantizedConv{{window}, input, {{0.001F, 0.002F}, {0, 4}}, result}, {x, bytes({2, 3, 3, 2}), bias}},
      {QuantizedMatMul{input, {{0.004F, 0.002F}, {0}, 1}, result}, {x, bytes({3, 2}), bias}},
      {QuantizedBinary{Binary::Kind::sub, input, {{0.01F}, {9}}, result}, {x, bytes({3})}},
      {QuantizedBinary{Binary::Kind::mul, input, {{0.01F}, {9}}, result}, {x, bytes({3})}},
      {QuantizedPool{{Pool::Kind::mean, window}, input, result}, {x}},
      {QuantizedPool{{Pool::Kind::max, window}, input, result}, {x}},
  };
  for (const auto& item : cases) {
    const Op& op = item.first;
    const Tensor errors = run(item.second, [&](const Values& in) {
      return abs(cast(in[0].builder().add(op, in), DType::i32) - cast(spell_with_floats(op, in), DType::i32));
    });
    EXPECT_THAT(widen<int64_t>(errors), ::testing::Each(::testing::Le(1))) << op->name;
  }
}

}  // namespace
}  // namespace ferrule::testing
