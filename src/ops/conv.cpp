#include "ops/conv.h"

#include <numeric>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/elementwise.h"

namespace ferrule {

Type Conv::infer(Builder& b, const Values& in) const {
  const auto [x, weights] = std::pair(in[0], in[1]);
  for (const Value input : in) expect_same_dtype(x, input);
  const auto require = [&](const Dim& actual, const Dim& wanted) {
    if (actual == wanted) return;
    b.require_equal(
        actual, wanted,
        fmt::format("the weights {} in {} groups do not suit the input {}", weights.type(), groups, x.type()));
  };
  window.validate(x);
  expect(is_numeric(x.dtype()) && groups > 0, "cannot convolve {} in {} groups", x.type(), groups);
  require(weights.rank(), x.rank());
  require(x.dim(window.channel_axis()), weights.dim(1) * groups);
  require(weights.dim(0), floor_div(weights.dim(0), groups) * groups);
  for (int i = 0; i < window.rank(); ++i) require(weights.dim(i + 2), window.kernel[i]);
  if (in.size() > 2) require_shape(in[2], {weights.dim(0)}, "the bias");
  return {x.dtype(), window.output_shape(x, weights.dim(0))};
}

void Conv::eval(Eval& e) const {
  const Tensor& out = e.output();
  const int64_t outputs = e.input(1).shape()[0];
  const int64_t depth = e.input(1).shape()[1];
  const int64_t taps = product(window.kernel);
  const int64_t in_step = dense_strides(e.input(0).shape())[window.channel_axis()];
  const int64_t out_step = dense_strides(out.shape())[window.channel_axis()];
  visit_wrapping(out.dtype(), [&]<class T>(T) {
    const std::vector<T> x = widen<T>(e.input(0));
    const std::vector<T> weights = widen<T>(e.input(1));
    const std::vector<T> bias = e.inputs.size() > 2 ? widen<T>(e.input(2)) : std::vector<T>(outputs);
    std::vector<T> sums(out.size());
    for_each_patch(window, e, [&](const Patch& patch) {
      std::vector<T> column(groups * depth * taps);
      for (int64_t c = 0; c < groups * depth; ++c) {
        for (size_t i = 0; i < patch.taps.size(); ++i)
          column[c * taps + patch.taps[i]] = x[patch.inputs[i] + c * in_step];
      }
      for (int64_t o = 0; o < outputs; ++o) {
        const T* filter = weights.data() + o * depth * taps;
        const T* group = column.data() + o / (outputs / groups) * depth * taps;
        sums[patch.output + o * out_step] = std::transform_reduce(filter, filter + depth * taps, group, bias[o]);
      }
    });
    narrow(sums, out);
  });
}

Dim Conv::work(const Node& node) {
  return 2 * product(node.type().shape) * product(std::span(node.inputs[1].shape()).subspan(1));
}

Value conv(Value x, Value weights, Value bias, Window window, int64_t groups) {
  return x.builder().add(Conv{std::move(window), groups}, bias ? Values{x, weights, bias} : Values{x, weights});
}

}  // namespace ferrule
