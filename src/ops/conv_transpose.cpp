#include "ops/conv_transpose.h"

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/rearrange.h"
#include "ops/waste.h"

namespace ferrule {
namespace {

Dim full_size(const Window& window, Value x, int i) {
  return (x.dim(window.spatial_axis(i)) - 1) * window.strides[i] + window.extent(i);
}

/// Adds zeros at the end of one axis, or crops it.
Value pad_end(Value x, int axis, const Dim& amount) {
  Shape after(x.rank(), 0);
  after[axis] = amount;
  return pad(x, Shape(x.rank(), 0), after);
}

/// The weights of the convolution `plain` that makes all phases: [(groups, phase..., outputs), inputs, taps...].
Value phase_weights(Value weights, const Window& window, const Window& plain, int64_t groups) {
  const int rank = window.rank();
  const Dim inputs = floor_div(weights.dim(0), groups);
  Shape factors = {groups, inputs, weights.dim(1)};
  Axes order = {0};
  for (int i = 0; i < rank; ++i) {
    if (window.dilations[i] != plain.dilations[i]) weights = dilate(weights, i + 2, window.dilations[i]);
    weights = pad_end(weights, i + 2, plain.kernel[i] * window.strides[i] - weights.dim(i + 2));
    factors.insert(factors.end(), {plain.kernel[i], window.strides[i]});
    order.push_back(2 * i + 4);
  }
  weights = reshape(weights, factors);
  order.insert(order.end(), {2, 1});
  for (int i = 0; i < rank; ++i) {
    weights = reverse(weights, 2 * i + 3);
    order.push_back(2 * i + 3);
  }
  return flatten(transpose(weights, order), 0, rank + 2);
}

}  // namespace

Type ConvTranspose::infer(Builder& b, const Values& in) const {
  const auto [x, weights] = std::pair(in[0], in[1]);
  for (const Value input : in) expect_same_dtype(x, input);
  window.validate(x);
  const std::string complaint =
      fmt::format("the weights {} in {} groups do not suit the input {}", weights.type(), groups, x.type());
  expect(is_numeric(x.dtype()) && groups > 0 && weights.rank() == x.rank(), "{}", complaint);
  b.require_equal(x.dim(window.channel_axis()), weights.dim(0), complaint);
  b.require_equal(floor_div(weights.dim(0), groups) * groups, weights.dim(0), complaint);
  Shape shape = x.shape();
  shape[window.channel_axis()] = weights.dim(1) * groups;
  for (int i = 0; i < window.rank(); ++i) {
    b.require_equal(weights.dim(i + 2), window.kernel[i], complaint);
    shape[window.spatial_axis(i)] = full_size(window, x, i) - window.before[i] - window.after[i];
    b.require_at_least(shape[window.spatial_axis(i)], 1, "the padding leaves no output");
  }
  if (in.size() > 2) require_shape(in[2], {shape[window.channel_axis()]}, "the bias");
  return {x.dtype(), std::move(shape)};
}

// Element q·stride + r of the full result is Σ x[q - t]·w[t·stride + r]. So each phase r is an ordinary convolution,
// and one convolution makes them all as channels.
Value ConvTranspose::lower(Builder& b, const Values& in) const {
  const Value x = in[0];
  const Shape shape = infer(b, in).shape;
  Window plain = Window::of(window.kernel, window.channels_last);
  Shape skipped;
  double phase_taps = 1;
  for (int i = 0; i < window.rank(); ++i) {
    const int64_t stride = window.strides[i];
    const int axis = window.spatial_axis(i);
    if (stride == 1) {
      plain.dilations[i] = window.dilations[i];
    } else {
      plain.kernel[i] = ceil_div(window.extent(i), stride);
    }
    phase_taps *= static_cast<double>(plain.kernel[i] * stride);
    const int64_t reach = plain.extent(i) - 1;
    plain.before[i] = max(reach - floor_div(window.before[i], stride), 0);
    plain.after[i] = max(ceil_div(window.before[i] + shape[axis], stride) - x.dim(axis), 0);
    skipped.push_back(window.before[i] - (reach - plain.before[i]) * stride);
  }
  expect(!is_wasteful(phase_taps, static_cast<double>(product(window.kernel))),
         "the strides and dilations are far larger than the kernel: {}", to_string(window));
  Value bias;
  if (in.size() > 2) {
    const Dim& outputs = in[1].dim(1);
    bias =
        flatten(broadcast_to(reshape(in[2], {groups, 1, outputs}), {groups, product(window.strides), outputs}), 0, 3);
  }
  const Value phases = conv(x, phase_weights(in[1], window, plain, groups), bias, plain, groups);
  Value y = depth_to_space(phases, {window.strides, window.channels_last, groups});
  for (int i = 0; i < window.rank(); ++i)
    y = narrow(y, window.spatial_axis(i), skipped[i], shape[window.spatial_axis(i)]);
  return reshape(y, shape);
}

Dim ConvTranspose::work(const Node& node) {
  return 2 * product(node.inputs[0].shape()) * product(std::span(node.inputs[1].shape()).subspan(1));
}

Value conv_transpose(Value x, Value weights, Value bias, Window window, int64_t groups) {
  return x.builder().add(ConvTranspose{std::move(window), groups},
                         bias ? Values{x, weights, bias} : Values{x, weights});
}

void crop_to(Window& window, Value x, const Shape& sizes, Cropping cropping) {
  window.validate(x);
  expect(std::ssize(sizes) == window.rank(), "the output sizes {} do not suit {}", sizes, x.type());
  for (int i = 0; i < window.rank(); ++i) {
    const Dim excess = full_size(window, x, i) - sizes[i];
    if (cropping != Cropping::at_end) {
      window.before[i] = floor_div(max(excess, 0) + (cropping == Cropping::odd_in_front ? 1 : 0), 2);
    }
    window.after[i] = excess - window.before[i];
  }
}

}  // namespace ferrule
