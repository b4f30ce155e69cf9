#include <algorithm>
#include <cmath>

#include "formats/tensorflow/table.h"
#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/patches.h"
#include "ops/pool.h"
#include "ops/range.h"
#include "ops/rearrange.h"
#include "ops/reduce.h"
#include "ops/resize.h"

// Convolutions, pools and normalisations.
namespace ferrule::tensorflow {
namespace {

enum class Padding : uint8_t { valid, same, listed };

Padding padding_of(NodeReader& n) { return static_cast<Padding>(n.choice("padding", {"VALID", "SAME", "EXPLICIT"})); }

/// The spatial entries of a list that has `stride` entries for each axis. The others must be `neutral`.
Sizes spatial(const Sizes& list, int rank, bool channels_last, int stride = 1, int64_t neutral = 1) {
  expect(rank >= 3 && std::ssize(list) == rank * stride, "the list {} does not suit a rank of {}", list, rank);
  Sizes entries;
  for (int i = 0; i < std::ssize(list); ++i) {
    const int axis = i / stride;
    if (axis != 0 && axis != (channels_last ? rank - 1 : 1)) {
      entries.push_back(list[i]);
    } else {
      expect(list[i] == neutral, "{} is not supported: a window moves only along the spatial axes", list);
    }
  }
  return entries;
}

/// The window of a node, without the padding that "SAME" asks for.
Window bare_window(NodeReader& n, Value x, Sizes kernel, const Sizes& strides) {
  n.dismiss({"use_cudnn_on_gpu"});
  Window window = Window::of(std::move(kernel), n.channels_last());
  window.strides = spatial(strides, x.rank(), window.channels_last);
  const Sizes dilations = n.integers(n.has("rates") ? "rates" : "dilations", {});
  if (!dilations.empty()) window.dilations = spatial(dilations, x.rank(), window.channels_last);
  window.validate(x);
  const Sizes amounts = n.integers("explicit_paddings", {});
  if (padding_of(n) != Padding::listed) return window;
  const Sizes pairs = spatial(amounts, x.rank(), window.channels_last, 2, 0);
  for (int i = 0; i < window.rank(); ++i)
    std::tie(window.before[i], window.after[i]) = std::pair(pairs[2 * i], pairs[2 * i + 1]);
  return window;
}

Window window_of(NodeReader& n, Value x, Sizes kernel, const Sizes& strides) {
  Window window = bare_window(n, x, std::move(kernel), strides);
  if (padding_of(n) == Padding::same) window.pad_same(x);
  return window;
}

Window window_of(NodeReader& n, Value x, Sizes kernel) {
  return window_of(n, x, std::move(kernel), n.integers("strides"));
}

/// The sizes of a filter [kernel..., inputs, outputs].
Sizes kernel_of(Value filter) {
  expect(filter.rank() >= 3, "expected a filter, got {}", filter.type());
  return to_sizes({filter.shape().begin(), filter.shape().end() - 2});
}

/// From [kernel..., a, b] to [b, a, kernel...].
Value channels_in_front(Value filter) { return move_axis(move_axis(filter, -2, 0), -1, 0); }

/// From [kernel..., channels, multiplier] to [channels·multiplier, 1, kernel...].
Value depthwise_weights(Value filter) {
  return channels_in_front(unsqueeze(flatten(filter, filter.rank() - 2, filter.rank()), {-2}));
}

/// The filter takes a share of the channels, which tells the groups. Where the channels are open there is one group.
int64_t groups_of(const Dim& channels, Value filter) {
  const int64_t share = filter.dim(-2).value();
  return channels.is_constant() && share > 0 ? std::max<int64_t>(channels.value() / share, 1) : 1;
}

/// The filter is the last input.
Results convolve(NodeReader& n, Value x, bool is_depthwise = false) {
  const Value filter = n.input(-1);
  const Window window = window_of(n, x, kernel_of(filter));
  if (is_depthwise) return conv(x, depthwise_weights(filter), {}, window, filter.dim(-2).value());
  return conv(x, channels_in_front(filter), {}, window, groups_of(x.dim(window.channel_axis()), filter));
}

/// What TensorFlow's optimize_for_inference makes of a mirror padding and a convolution, perhaps after a resize.
Results convolve_mirrored(NodeReader& n) {
  Value x = n.input(0, 4);
  if (n.inputs.size() == 4) {
    const Shape size = n.shape(1);
    expect(size.size() == 2, "expected a height and a width, got {}", size);
    Resize op = {{x.dim(0), size[0], size[1], x.dim(3)}, {Filter::Kind::linear}};
    if (n.flag("resize_align_corners")) op.coordinates = Resize::Coordinates::align_corners;
    x = resize(x, op);
  }
  return convolve(n, mirror_pad(n, x, -2));
}

/// The inputs are the result's shape, the filter of the convolution that would lead back from it, and the data.
Results convolve_back(NodeReader& n, bool is_depthwise) {
  const auto [filter, x] = std::pair(n.input(1), n.input(2));
  Window window = bare_window(n, x, kernel_of(filter), n.integers("strides"));
  Shape sizes = n.shape(0);
  int64_t groups = is_depthwise ? filter.dim(-2).value() : 1;
  if (std::ssize(sizes) == x.rank()) {
    if (!is_depthwise) groups = groups_of(sizes[window.channel_axis()], filter);
    sizes.erase(sizes.begin() + window.channel_axis());
    sizes.erase(sizes.begin());
  }
  expect(std::ssize(sizes) == window.rank(), "the output sizes {} do not suit {}", sizes, x.type());
  crop_to(window, x, sizes, padding_of(n) == Padding::same ? Cropping::odd_at_end : Cropping::at_end);
  return conv_transpose(x, is_depthwise ? depthwise_weights(filter) : channels_in_front(filter), {}, window, groups);
}

Results to_batch(NodeReader& n) {
  const auto [before, after] = n.margins(2);
  return space_to_batch(n.input(0), n.sizes(1), before, after);
}

/// A convolution between SpaceToBatchND and BatchToSpaceND is how TensorFlow spells a dilated one. In that case the
/// graph reader has appended the three inputs of the first.
Results from_batch(NodeReader& n) {
  const Value x = n.input(0);
  const Shape block = n.sizes(1);
  const auto [crop_before, crop_after] = n.margins(2);
  const Conv* plain = n.inputs.size() == 6 && is_constant(block) && n.sizes(4) == block ? x.as<Conv>() : nullptr;
  if (plain != nullptr && plain->window == Window::of(plain->window.kernel, true) && block.size() == 2) {
    Window window = plain->window;
    window.dilations = to_sizes(block);
    std::tie(window.before, window.after) = n.margins(5);
    bool only_pads = window.before.size() == 2 && crop_before.size() == 2;
    for (size_t i = 0; only_pads && i < 2; ++i) {
      window.before[i] = window.before[i] - crop_before[i];
      window.after[i] = window.after[i] - crop_after[i];
      only_pads = window.before[i].lowest() >= 0 && window.after[i].lowest() >= 0;
    }
    if (only_pads) return conv(n.input(3), x.operand(1), {}, window, plain->groups);
  }
  return batch_to_space(x, block, crop_before, crop_after);
}

Results pooled(NodeReader& n, Pool::Kind kind, const Sizes& kernel, const Sizes& strides) {
  return pool(n.input(0),
              {kind, window_of(n, n.input(0), spatial(kernel, n.input(0).rank(), n.channels_last()), strides)});
}

Results pooled(NodeReader& n, Pool::Kind kind) { return pooled(n, kind, n.integers("ksize"), n.integers("strides")); }

Results pool_with_offsets(NodeReader& n) {
  const Value x = move_axis(n.input(0, 4), 3, 1);
  Pool op = {Pool::Kind::max, window_of(n, n.input(0), spatial(n.integers("ksize"), 4, true))};
  op.window.channels_last = false;
  const Value maxima = pool(x, op);
  Value offsets = max_pool_offsets(x, maxima, op) * n.b.size(x.dim(1)) + positions(maxima, 1);
  if (n.flag("include_batch_in_index"))
    offsets = offsets + positions(maxima, 0) * n.b.size(x.dim(1) * x.dim(2) * x.dim(3));
  return {move_axis(maxima, 1, 3), cast(move_axis(offsets, 1, 3), n.type("Targmax", DType::i64))};
}

/// Grey-scale dilation: the largest sum of an element and the filter [height, width, channels].
Results dilate(NodeReader& n) {
  const auto [x, filter] = std::pair(n.input(0, 4), n.input(1, 3));
  expect_float(x);
  const Value patches = unfold(x, window_of(n, x, {filter.dim(0).value(), filter.dim(1).value()}), -HUGE_VAL);
  return maximum(reduce(Reduce::Kind::max, patches + flatten(filter, 0, 2), {-2}, false), lowest_of(x.dtype()));
}

Results extract_patches(NodeReader& n) {
  return flatten(unfold(n.input(0, 4), window_of(n, n.input(0), spatial(n.integers("ksizes"), 4, true))), 3, 5);
}

Results add_bias(NodeReader& n) {
  const Value x = n.input(0);
  const Value bias = along(n.input(1, 1), x, n.channels_last() ? -1 : 1);
  return x + bias;
}

/// With `is_training`, which is the default, the statistics are those of the batch.
Results fused_batch_norm(NodeReader& n) {
  const Value x = n.input(0);
  const int channels = normalize_axis(n.channels_last() ? -1 : 1, x.rank());
  const double epsilon = n.number("epsilon", 1e-4);
  const double rate = n.number("exponential_avg_factor", 1);
  if (!n.flag("is_training", true)) {
    return {batch_norm(x, channels, n.input(1), n.input(2), n.input(3), n.input(4), epsilon), n.input(3), n.input(4)};
  }
  Sizes others = axes_from(x, 0);
  others.erase(others.begin() + channels);
  const Value wide = promoted(x);
  const Value centered = wide - mean(wide, others);
  const Value average = squeeze(mean(wide, others), others);
  const Value variance = squeeze(mean(centered * centered, others), others);
  const Value count = cast(n.b.size(floor_div(product(x.shape()), max(x.dim(channels), 1))), wide.dtype());
  const auto running = [&](Value fresh, int old) {
    return rate == 1 ? fresh : fresh * rate + n.input(old) * (1 - rate);
  };
  return {batch_norm(x, channels, n.input(1), n.input(2), average, variance, epsilon), running(average, 3),
          running(variance * count / maximum(count - 1, 1), 4)};
}

/// The first batch normalisation, as in the 2015 Inception graphs: (x, mean, variance, offset, scale).
Results global_batch_norm(NodeReader& n) {
  const Value scale =
      n.flag("scale_after_normalization") ? n.input(4) : full(n.b, n.input(4).dtype(), n.input(4).shape(), 1);
  return batch_norm(n.input(0), -1, scale, n.input(3), n.input(1), n.input(2), n.number("variance_epsilon"));
}

Results local_norm(NodeReader& n) {
  const int64_t size = checked_add(checked_mul(n.integer("depth_radius", 5), 2), 1);
  return local_response_norm(n.input(0, 4), 3, size, n.number("bias", 1), n.number("alpha", 1), n.number("beta", 0.5));
}

constexpr Row kRows[] = {
    {"Conv2D Conv3D", [](NodeReader& n) { return convolve(n, n.input(0)); }},
    {"FusedPadConv2D FusedResizeAndPadConv2D", convolve_mirrored},
    {"Conv2DBackpropInput Conv3DBackpropInputV2", [](NodeReader& n) { return convolve_back(n, false); }},
    {"DepthwiseConv2dNative", [](NodeReader& n) { return convolve(n, n.input(0), true); }},
    {"DepthwiseConv2dNativeBackpropInput", [](NodeReader& n) { return convolve_back(n, true); }},
    {"BatchToSpaceND", from_batch},
    {"SpaceToBatchND", to_batch},

    {"AvgPool AvgPool3D", [](NodeReader& n) { return pooled(n, Pool::Kind::mean); }},
    {"Dilation2D", dilate},
    {"ExtractImagePatches", extract_patches},
    {"MaxPool MaxPool3D", [](NodeReader& n) { return pooled(n, Pool::Kind::max); }},
    {"MaxPoolWithArgmax", pool_with_offsets, "output argmax"},
    {"MaxPoolV2", [](NodeReader& n) { return pooled(n, Pool::Kind::max, n.known(1), n.known(2)); }},

    {"BatchNormWithGlobalNormalization", global_batch_norm},
    {"BiasAdd BiasAddV1", add_bias},
    {"FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", fused_batch_norm,
     "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
    {"LRN", local_norm},
};

}  // namespace

Rows network_rows() { return kRows; }

}  // namespace ferrule::tensorflow
