#include <algorithm>
#include <cmath>

#include "backends/cpu/backend.h"
#include "ops/activation.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "support/cases.h"

namespace ferrule::testing {
namespace {

/// The results of `fast`, and of the reference.
std::pair<Tensor, Tensor> run_both(const Tensor& x, const std::function<Value(Value)>& build) {
  const Tensors inputs = {x};
  const Graph graph = graph_for(inputs, [&](const Values& in) { return Values{build(in[0])}; });
  cpu::Backend backend(1, cpu::Precision::fast);
  Context context;
  Tensors outputs;
  backend.compile(graph)->run(inputs, outputs, context);
  return {outputs[0], interpret(graph, inputs)[0]};
}

std::function<Value(Value)> times(const Tensor& weights) {
  return [=](Value x) { return matmul(x, x.builder().constant(weights)); };
}

Tensor item(const Tensor& batch, int64_t i) {
  const int64_t size = batch.size() / batch.shape()[0];
  return Tensor::borrow(DType::f32, {size}, batch.elements<float>().data() + i * size).clone();
}

TEST(Fast, CannotOverflowWhenARowAndAColumnAreParallel) {
  for (const int64_t depth : {41, 511, 512, 513, 3000}) {
    const auto [fast, exact] = run_both(uniform({7, depth}, -3, -3), times(uniform({depth, 40}, -5, -5)));
    EXPECT_TRUE(is_close(fast, exact, 1e-3)) << depth;
  }
}

TEST(Fast, KeepsItsAccuracyAtAnyMagnitude) {
  for (const auto& [inputs, weights] : {std::pair(1e30, 1e-30),
                                        {1e-30, 1e30},
                                        {1e-40, 1e20},
                                        {1e20, 1e-40},
                                        {3e38, 1e-3},
                                        {1e-3, 1e31},
                                        {1e-18, 1e-18},
                                        {0.0, 1.0},
                                        {1.0, 0.0}}) {
    const auto [fast, exact] =
        run_both(uniform({19, 100}, -inputs, inputs), times(uniform({100, 40}, -weights, weights)));
    EXPECT_TRUE(is_close(fast, exact, 1e-3)) << inputs << " times " << weights;
  }
}

TEST(Fast, NeverTurnsWhatIsNotFiniteIntoNumbers) {
  const auto expect_no_new_numbers = [](const std::pair<Tensor, Tensor>& both) {
    const auto exact = both.second.elements<float>();
    ASSERT_FALSE(std::ranges::all_of(exact, [](float value) { return std::isfinite(value); }));
    for (size_t i = 0; i < exact.size(); ++i) {
      ASSERT_TRUE(std::isfinite(exact[i]) || !std::isfinite(both.first.elements<float>()[i])) << i;
    }
  };
  for (const float odd : {NAN, HUGE_VALF, -HUGE_VALF}) {
    const auto spoiled = [odd](const Sizes& shape) {
      const Tensor x = uniform(shape);
      x.elements<float>()[x.size() / 3] = odd;
      return x;
    };
    expect_no_new_numbers(run_both(spoiled({9, 64}), times(uniform({64, 40}))));
    expect_no_new_numbers(run_both(uniform({9, 64}), times(spoiled({64, 40}))));
    for (const int64_t stride : {1, 2}) {
      expect_no_new_numbers(run_both(spoiled({1, 48, 16, 16}), [=](Value x) { return convolve(x, 48, 3, stride); }));
    }
  }
}

TEST(Fast, KeepsBatchItemsApart) {
  const Tensor x = uniform({2, 48, 12, 12});
  for (float& value : x.elements<float>().first(x.size() / 2)) value *= 1e9F;
  x.elements<float>()[0] = NAN;
  const auto [fast, exact] =
      run_both(x, [](Value in) { return convolve(relu(convolve(relu(convolve(in, 48, 1)), 48, 3)), 48, 3, 2); });
  EXPECT_TRUE(is_close(item(fast, 1), item(exact, 1), 2e-3));
}

}  // namespace
}  // namespace ferrule::testing
