#include "ops/window.h"

#include <algorithm>

#include "ops/progress.h"

namespace ferrule {
namespace {

Dim same_padding(const Dim& size, int64_t stride, int64_t extent) {
  return max((ceil_div(size, stride) - 1) * stride + extent - size, 0);
}

}  // namespace

Window Window::of(Sizes kernel, bool channels_last) {
  const size_t rank = kernel.size();
  return {std::move(kernel), Sizes(rank, 1), Sizes(rank, 1), Shape(rank, 0), Shape(rank, 0), channels_last};
}

void Window::validate(Value x) const {
  expect(rank() > 0 && x.rank() == rank() + 2, "the kernel {} does not suit the input {}", kernel, x.type());
  const auto is_positive = [&](const Sizes& list) {
    return list.size() == kernel.size() && std::ranges::min(list) > 0 && std::ranges::max(list) <= INT32_MAX;
  };
  expect(is_positive(kernel) && is_positive(strides) && is_positive(dilations) && before.size() == kernel.size() &&
             after.size() == kernel.size(),
         "the window is not valid: {}", to_string(*this));
}

void Window::pad_same(Value x, bool odd_in_front) {
  validate(x);
  for (int i = 0; i < rank(); ++i) {
    const Dim total = same_padding(x.dim(spatial_axis(i)), strides[i], extent(i));
    before[i] = floor_div(total + (odd_in_front ? 1 : 0), 2);
    after[i] = total - before[i];
  }
}

Shape Window::output_shape(Value x, const Dim& channels, const Shape& overhang) const {
  validate(x);
  Shape shape = x.shape();
  shape[channel_axis()] = channels;
  for (int i = 0; i < rank(); ++i) {
    for (const Dim& amount : {before[i], after[i]}) x.builder().require_at_least(amount, 0, "the padding is negative");
    Dim& size = shape[spatial_axis(i)];
    const Dim padding = before[i] + after[i] + (overhang.empty() ? 0 : overhang[i]);
    x.builder().require_at_least(size + padding, extent(i), "the padded input is smaller than the kernel");
    // The general formula would hide that a "same" size is never negative, and grow with each layer.
    const bool is_same = !padding.is_constant() && padding == same_padding(size, strides[i], extent(i));
    size = is_same ? ceil_div(size, strides[i]) : floor_div(size + padding - extent(i), strides[i]) + 1;
  }
  return shape;
}

std::string to_string(const Window& window) {
  return fmt::format("kernel {} strides {} dilations {} padding {}{}{}", window.kernel, window.strides,
                     window.dilations, window.before, window.after, window.channels_last ? " channels last" : "");
}

void for_each_patch(const Window& window, Eval& e, const std::function<void(const Patch&)>& visit) {
  if (e.output().size() == 0) return;
  const Sizes& in_shape = e.input(0).shape();
  const Sizes in_strides = dense_strides(in_shape);
  const Sizes out_strides = dense_strides(e.output().shape());
  const Sizes before = e(window.before);
  const Sizes after = e(window.after);
  Sizes places = e.output().shape();
  places[window.channel_axis()] = 1;
  Sizes place(places.size());
  Progress progress(e);
  const int64_t weights = e.inputs.size() > 1 ? e.input(1).size() : 0;
  do {
    Patch patch = {0, {place[0] * in_strides[0]}, {0}, 1};
    for (size_t axis = 0; axis < place.size(); ++axis) patch.output += place[axis] * out_strides[axis];
    for (int i = 0; i < window.rank(); ++i) {  // Extend the patch by one axis.
      const int axis = window.spatial_axis(i);
      const int64_t start = place[axis] * window.strides[i] - before[i];
      const auto taps_below = [&](int64_t end) {
        return std::clamp<int64_t>(ceil_div(end - start, window.dilations[i]), 0, window.kernel[i]);
      };
      Patch longer = {patch.output, {}, {}, checked_mul(patch.padded, taps_below(in_shape[axis] + after[i]))};
      for (size_t j = 0; j < patch.taps.size(); ++j) {
        for (int64_t k = taps_below(0); k < taps_below(in_shape[axis]); ++k) {
          longer.inputs.push_back(patch.inputs[j] + (start + k * window.dilations[i]) * in_strides[axis]);
          longer.taps.push_back(patch.taps[j] * window.kernel[i] + k);
        }
      }
      patch = std::move(longer);
    }
    visit(patch);
    progress.add(std::ssize(patch.inputs) * in_shape[window.channel_axis()] + weights);
  } while (next_index(place, places));
}

}  // namespace ferrule
