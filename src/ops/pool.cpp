#include "ops/pool.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/elements.h"
#include "ir/eval.h"

namespace ferrule {

Type Pool::infer(Builder&, const Values& in) const {
  expect(is_numeric(in[0].dtype()), "cannot pool {}", in[0].type());
  window.validate(in[0]);
  return {in[0].dtype(), window.output_shape(in[0], in[0].dim(window.channel_axis()), overhang)};
}

void Pool::eval(Eval& e) const {
  const Tensor& out = e.output();
  const int64_t in_step = dense_strides(e.input(0).shape())[window.channel_axis()];
  const int64_t out_step = dense_strides(out.shape())[window.channel_axis()];
  const std::vector<double> x = widen<double>(e.input(0));
  std::vector<double> results(out.size());
  for_each_patch(window, e, [&](const Patch& patch) {
    const int64_t divisor = kind == Kind::mean          ? std::ssize(patch.inputs)
                            : kind == Kind::padded_mean ? patch.padded
                                                        : 1;
    for (int64_t c = 0; c < out.shape()[window.channel_axis()]; ++c) {
      double total = kind != Kind::max ? 0 : patch.inputs.empty() ? lowest_of(out.dtype()) : -HUGE_VAL;
      for (const int64_t at : patch.inputs) {
        const double value = x[at + c * in_step];
        total = kind != Kind::max ? total + value : std::isnan(value) ? value : std::max(total, value);
      }
      results[patch.output + c * out_step] = total / static_cast<double>(std::max<int64_t>(divisor, 1));
    }
  });
  narrow(results, out);
}

std::string Pool::attributes() const {
  constexpr std::array kNames = {"max", "mean", "padded_mean", "sum"};
  return fmt::format("{} {}", kNames[static_cast<size_t>(kind)], to_string(window));
}

Shape ceil_overhang(const Window& window, Value x, bool must_touch_input) {
  window.validate(x);
  Shape overhang;
  for (int i = 0; i < window.rank(); ++i) {
    const Dim input_end = window.before[i] + x.dim(window.spatial_axis(i));
    const Dim travel = input_end + window.after[i] - window.extent(i);
    Dim last_start = ceil_div(travel, window.strides[i]) * window.strides[i];
    if (must_touch_input) last_start = last_start - (1 - less(last_start, input_end)) * window.strides[i];
    overhang.push_back(last_start - travel);
  }
  return overhang;
}

}  // namespace ferrule
