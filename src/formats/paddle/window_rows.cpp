// Convolutions, pools and resampling.
#include <algorithm>
#include <cmath>

#include "formats/paddle/node_reader.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/patches.h"
#include "ops/pool.h"
#include "ops/range.h"
#include "ops/resize.h"

namespace ferrule::paddle {
namespace {

Window window_of(NodeReader& n, Value x, Sizes kernel) {
  Window window = Window::of(std::move(kernel), n.channels_last());
  window.strides = n.integers("strides", window.strides);
  window.dilations = n.integers("dilations", window.dilations);
  window.validate(x);
  const Sizes paddings = n.integers("paddings", Sizes(window.rank()));
  const int algorithm = n.choice("padding_algorithm", {"EXPLICIT", "SAME", "VALID"});
  if (algorithm == 1) {
    window.dilations.assign(window.rank(), 1);  // Paddle forgets them.
    window.pad_same(x);
  } else if (algorithm == 0) {
    const size_t each = paddings.size() / window.rank();
    expect(each == 1 || each == 2, "the padding {} does not suit the kernel {}", paddings, window.kernel);
    for (int i = 0; i < window.rank(); ++i) {
      window.before[i] = paddings[each * i];
      window.after[i] = paddings[each * i + each - 1];
    }
  }
  return window;
}

Window filter_window(NodeReader& n) {
  const Value filter = n.input("Filter");
  expect(filter.rank() > 2, "{} is not a filter", filter.type());
  return window_of(n, n.input("Input"), to_sizes({filter.shape().begin() + 2, filter.shape().end()}));
}

Value convolution(NodeReader& n) {
  return conv(n.input("Input"), n.input("Filter"), n.optional("Bias"), filter_window(n), n.integer("groups", 1));
}

Value transposed_convolution(NodeReader& n) {
  const Value x = n.input("Input");
  Window window = filter_window(n);
  const Shape sizes = n.sizes("output_size", {}, Sizes());
  const Sizes extra = n.integers("output_padding", {});
  if (!sizes.empty()) {
    crop_to(window, x, sizes, Cropping::at_end);
  } else if (!extra.empty()) {
    expect(std::ssize(extra) == window.rank(), "the output padding {} does not suit {}", extra, x.type());
    for (int i = 0; i < window.rank(); ++i) window.after[i] = window.after[i] - extra[i];
  }
  return conv_transpose(x, n.input("Filter"), n.optional("Bias"), window, n.integer("groups", 1));
}

Value deformable(NodeReader& n) {
  n.dismiss({"im2col_step"});
  return deformable_conv(n.input("Input"), n.input("Filter"), {}, n.input("Offset"), n.optional("Mask"),
                         filter_window(n), n.integer("groups", 1), n.integer("deformable_groups", 1));
}

/// Paddle's division rounds toward zero, so an input that is a little smaller than the kernel still has one window.
Shape overhang_of_small_input(const Window& window, Value x) {
  Shape overhang;
  for (int i = 0; i < window.rank(); ++i) {
    const Dim lack = window.extent(i) - x.dim(window.spatial_axis(i)) - window.before[i] - window.after[i];
    overhang.push_back(lack.is_constant() ? clamp(lack, 0, window.strides[i] - 1) : 0);
  }
  return overhang == Shape(overhang.size(), 0) ? Shape() : overhang;
}

Value pool_row(NodeReader& n) {
  const Value x = n.input();
  const bool takes_maximum = n.choice("pooling_type", {"max", "avg"}) == 0;
  Shape kernel = n.sizes(n.either("ksize", "kernel_size"));
  expect(std::ssize(kernel) + 2 == x.rank(), "the kernel {} does not suit the input {}", kernel, x.type());
  const bool is_global = n.flag("global_pooling");
  if (n.flag("adaptive") || is_global) {
    n.dismiss({"strides", "dilations", "paddings", "padding_algorithm", "ceil_mode", "exclusive"});
    return adaptive_pool(x, takes_maximum, n.channels_last() ? 1 : 2, is_global ? Shape(kernel.size(), 1) : kernel);
  }
  const Pool::Kind mean = n.flag("exclusive", true) ? Pool::Kind::mean : Pool::Kind::padded_mean;
  Pool op{takes_maximum ? Pool::Kind::max : mean, window_of(n, x, to_sizes(kernel))};
  op.overhang = n.flag("ceil_mode") ? ceil_overhang(op.window, x, false) : overhang_of_small_input(op.window, x);
  const Value pooled = pool(x, op);
  if (n.wants("Mask")) n.set("Mask", cast(max_pool_offsets(x, pooled, op), DType::i32));
  return pooled;
}

/// Its padding is top, left, bottom, right.
Window patch_window(NodeReader& n) {
  const Sizes paddings = n.integers("paddings");
  expect(paddings.size() == 4, "the padding {} must have four amounts", paddings);
  return {n.integers("kernel_sizes"),
          n.integers("strides"),
          n.integers("dilations"),
          {paddings[0], paddings[1]},
          {paddings[2], paddings[3]}};
}

Value unfold_row(NodeReader& n) {
  const Window window = patch_window(n);
  expect(window.rank() == 2, "the kernel {} must have two sizes", window.kernel);
  return flatten(flatten(unfold(n.input(), window), 3, 5), 1, 3);
}

Value fold_row(NodeReader& n) { return fold(n.input(), n.sizes("output_sizes"), patch_window(n)); }

Resize resize_method(NodeReader& n) {
  using Coordinates = Resize::Coordinates;
  const bool align_corners = n.flag("align_corners", true);
  const bool half_pixel = n.integer("align_mode", 1) == 0;
  const int method = n.choice("interp_method", {"bilinear", "linear", "trilinear", "nearest", "bicubic"});
  Resize op;
  if (method == 3) {
    op.filter.rounding = align_corners ? Filter::Rounding::half_up : Filter::Rounding::floor;
  } else if (method == 4) {
    op.filter.kind = Filter::Kind::cubic;
    op.coordinates = Coordinates::half_pixel;
  } else {
    op.filter.kind = Filter::Kind::linear;
    if (half_pixel) op.coordinates = Coordinates::pytorch_half_pixel;
  }
  if (align_corners) op.coordinates = Coordinates::align_corners;
  return op;
}

/// One scale for each spatial axis, or none.
Values scales_of(NodeReader& n, int rank) {
  const Attributes::Numbers stated = n.numbers("scale", {});
  Value scales = n.optional("Scale");
  if (!scales && (stated.empty() || stated[0] <= 0)) return {};
  if (!scales) scales = n.literal("scale", DType::f32, {std::ssize(stated)});
  Values each = split_evenly(broadcast_to(flatten(scales, 0, scales.rank()), {rank}), 0, rank);
  for (Value& scale : each) scale = reshape(scale, {});
  return each;
}

Value interpolate(NodeReader& n) {
  const Value x = n.input();
  const int rank = x.rank() - 2;
  expect(rank >= 1 && rank <= 3, "cannot interpolate {}", x.type());
  const int first = n.channels_last() ? 1 : 2;
  const Sizes stated = {n.integer("out_d", 0), n.integer("out_h", 0), n.integer("out_w", 0)};
  Values scales = scales_of(n, rank);
  Shape sizes = n.sizes("SizeTensor", {"OutSize"}, Sizes());
  if (!sizes.empty()) scales.clear();
  for (size_t i = 0; i < scales.size(); ++i) sizes.push_back(scaled_size(x.dim(first + std::ssize(sizes)), scales[i]));
  if (sizes.empty()) sizes.assign(stated.end() - rank, stated.end());
  expect(std::ssize(sizes) == rank, "cannot interpolate {} to {}", x.type(), sizes);

  Resize op = resize_method(n);
  op.shape = x.shape();
  std::ranges::copy(sizes, op.shape.begin() + first);
  if (op.coordinates == Resize::Coordinates::align_corners) return resize(x, op);

  scales.resize(rank);
  std::vector<ResizeAxis> axes(x.rank());
  op.scales.resize(x.rank());
  bool is_ordinary = true;
  for (int i = 0; i < rank; ++i) {
    // Paddle takes in / out to be 0 for a lone pixel, which only the cubic filter can tell from the first pixel.
    const bool is_lone = op.filter.kind == Filter::Kind::cubic && sizes[i] == 1 && x.dim(first + i) != 1;
    const Value scale = axes[first + i].scale = is_lone ? n.b.scalar(DType::f32, HUGE_VAL) : scales[i];
    if (scale) op.scales[first + i] = scalar_of(scale).value_or(0);
    is_ordinary &= !is_lone && (!scale || scalar_of(scale));
  }
  return is_ordinary ? resize(x, op) : resize(x, op, axes);
}

Value grid_sampler(NodeReader& n) {
  const bool is_nearest = n.choice("mode", {"bilinear", "nearest"}) == 1;
  const bool align_corners = n.flag("align_corners", true);
  const std::optional<Border> borders[] = {{}, Border::edge, align_corners ? Border::reflect : Border::symmetric};
  return grid_sample(n.input(), n.input("Grid"),
                     {is_nearest ? Filter::Kind::nearest : Filter::Kind::linear, Filter::Rounding::half_even},
                     borders[n.choice("padding_mode", {"zeros", "border", "reflection"})], align_corners);
}

Value affine_grid_row(NodeReader& n) {
  const Shape shape = n.sizes("output_shape", {"OutputShape"});
  expect(shape.size() > 2, "{} is not the shape of pictures", shape);
  return affine_grid(n.input("Theta"), {shape.begin() + 2, shape.end()}, n.flag("align_corners", true));
}

/// The indices count within each plane.
Value unpool(NodeReader& n) {
  n.dismiss({"unpooling_type"});
  const Value x = n.input();
  const Sizes kernel = n.integers("ksize");
  const Sizes strides = n.integers("strides");
  const Sizes padding = n.integers(n.either("paddings", "padding"));
  expect(x.rank() == 4 && !n.channels_last() && kernel.size() == 2 && strides.size() == 2 && padding.size() == 2,
         "expected a channels-first picture and a window of two axes");
  const Shape given = n.sizes("output_size", {}, Sizes());
  Shape shape = x.shape();
  for (int i = 0; i < 2; ++i) {
    const bool is_given = given.size() >= 2 && given[given.size() - 2 + i].highest() > 0;
    shape[2 + i] =
        is_given ? given[given.size() - 2 + i] : (x.dim(2 + i) - 1) * strides[i] + kernel[i] - 2 * Dim(padding[i]);
  }
  const Value planes = reshape(iota(n.b, x.dim(0) * x.dim(1)), {x.dim(0), x.dim(1), 1, 1});
  return max_unpool(x, planes * n.b.size(shape[2] * shape[3]) + cast(n.input("Indices"), DType::i64), shape);
}

constexpr Row kRows[] = {
    {"affine_grid", kSame, "Theta output_shape > Output", affine_grid_row},
    {"bicubic_interp_v2 bilinear_interp bilinear_interp_v2 linear_interp_v2 nearest_interp nearest_interp_v2 "
     "trilinear_interp_v2",
     "bicubic_interp bilinear_interp linear_interp nearest_interp trilinear_interp", "X OutSize SizeTensor Scale > Out",
     interpolate},
    {"conv2d conv3d depthwise_conv2d", kSame, "Input Filter > Output", convolution},
    {"conv2d_transpose conv3d_transpose depthwise_conv2d_transpose", kSame, "Input Filter output_size > Output",
     transposed_convolution},
    {"deformable_conv", kSame, "Input Offset Filter Mask > Output", deformable},
    {"fold", kSame, "X > Y", fold_row},
    {"grid_sampler", "grid_sample", "X Grid > Output", grid_sampler},
    {"max_pool2d_with_index max_pool3d_with_index pool2d pool3d", kSame, "X ksize > Out Mask", pool_row},
    {"unfold", kSame, "X > Y", unfold_row},
    {"unpool", kSame, "X Indices output_size > Out", unpool},
};

}  // namespace

std::span<const Row> window_rows() { return kRows; }

}  // namespace ferrule::paddle
