#include "support/tensors.h"

#include <cmath>

namespace ferrule::testing {

Tensor uniform(Sizes shape, double low, double high, DType dtype) {
  static std::mt19937 random(1);
  std::vector<double> values(product(shape));
  for (double& value : values) value = low + (high - low) * 0x1p-32 * static_cast<double>(random());
  return make_tensor(dtype, std::move(shape), values);
}

Graph graph_for(const Tensors& inputs, const std::function<Values(const Values&)>& build) {
  Builder b;
  Values values;
  for (const Tensor& input : inputs) values.push_back(b.input(fmt::format("x{}", values.size()), type_of(input)));
  return b.finish(build(values));
}

Tensor run(const Tensors& inputs, const std::function<Value(const Values&)>& build) {
  return interpret(graph_for(inputs, [&](const Values& in) { return Values{build(in)}; }), inputs)[0];
}

::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (type_of(actual) != type_of(expected)) {
    return ::testing::AssertionFailure() << fmt::format("expected {}, got {}", type_of(expected), type_of(actual));
  }
  const std::vector<double> got = widen<double>(actual);
  const std::vector<double> wanted = widen<double>(expected);
  double error = 0;
  double size = 0;
  size_t worst = 0;
  double worst_error = -1;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    const bool finite = std::isfinite(got[i]) && std::isfinite(wanted[i]);
    const double difference = same ? 0 : finite ? std::abs(got[i] - wanted[i]) : HUGE_VAL;
    error = std::hypot(error, difference);
    if (finite) size = std::hypot(size, wanted[i]);
    if (difference > worst_error) std::tie(worst, worst_error) = std::tuple(i, difference);
  }
  if (error <= tolerance * size) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << fmt::format("the relative error is {:g}; element {} of {} is {}, not {}",
                                                      error / size, worst, actual.shape(), got[worst], wanted[worst]);
}

}  // namespace ferrule::testing
