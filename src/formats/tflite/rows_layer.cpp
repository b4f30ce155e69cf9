#include <algorithm>

#include "formats/spread_pixels.h"
#include "formats/tflite/table.h"
#include "ops/conv_transpose.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/rearrange.h"
#include "ops/resize.h"

namespace ferrule::tflite {
namespace {

constexpr int kSame = 0;

void expect_rank(Value x, int rank) { expect(x.rank() == rank, "expected {} axes, got {}", rank, x.type()); }

/// The spatial sizes of a filter, from an axis on.
Sizes kernel_of(Value filter, int first, int rank) {
  expect_rank(filter, rank + 2);
  return to_sizes({filter.shape().begin() + first, filter.shape().begin() + first + rank});
}

/// The options list the width before the height, and any depth before both.
Window window_of(Reader& n, Sizes kernel, int dilations_slot = -1) {
  Window window = Window::of(std::move(kernel), true);
  const Axes order = window.rank() == 2 ? Axes{1, 0} : Axes{0, 2, 1};
  for (int i = 0; i < window.rank(); ++i) {
    window.strides[i] = n.integer(1 + order[i]);
    if (dilations_slot >= 0) window.dilations[i] = n.integer(dilations_slot + order[i], 1);
  }
  return window;
}

Window padded(Reader& n, Window window) {
  if (n.code(0) == kSame) window.pad_same(n.input(0));
  return window;
}

Value bias_of(Reader& n, size_t i) { return n.has(i) ? flatten(n.input(i), 0, n.input(i).rank()) : Value(); }

Value add_quantized(const Op& op, Value x, Value weights, Value bias) {
  return x.builder().add(op, bias ? Values{x, weights, bias} : Values{x, weights});
}

/// `to_conv` puts the filter's axes in the order that `Conv` takes.
Value convolve(Reader& n, Window window, const Axes& to_conv, int activation) {
  const Value x = n.input(0);
  const Value filter = transpose(n.input(1), to_conv);
  const Dim channels = x.dim(-1).is_constant() || n.info(0).signature.empty() || n.info(0).signature.back() < 0
                           ? x.dim(-1)
                           : n.info(0).signature.back();
  const Conv op = {padded(n, std::move(window)), floor_div(channels, max(filter.dim(1), 1)).value()};
  if (n.is_quantized(0)) {
    return add_quantized(
        QuantizedConv{op, n.quantization(0), n.quantization(1, to_conv), n.quantized_result(activation)}, x, filter,
        bias_of(n, 2));
  }
  return activated(conv(x, n.real_weights(1, to_conv, x.dtype()), bias_of(n, 2), op.window, op.groups), activation);
}

Value conv_2d(Reader& n) {
  n.dismiss({6});  // The bias's type.
  return convolve(n, window_of(n, kernel_of(n.input(1), 1, 2), 4), {0, 3, 1, 2}, n.code(3));
}

Value depthwise_conv_2d(Reader& n) {
  n.dismiss({3});  // The depth multiplier follows from the shapes.
  return convolve(n, window_of(n, kernel_of(n.input(1), 1, 2), 5), {3, 0, 1, 2}, n.code(4));
}

Value conv_3d(Reader& n) {
  return convolve(n, window_of(n, kernel_of(n.input(1), 0, 3), 5), {4, 3, 0, 1, 2}, n.code(4));
}

/// The padding is that of the convolution from the result back to the input.
Window cropped(Value x, Window window, const Shape& shape, bool is_same) {
  expect(std::ssize(shape) == x.rank(), "the output shape {} does not suit {}", shape, x.type());
  window.validate(x);
  const Shape sizes(shape.begin() + 1, shape.end() - 1);
  for (int i = 0; is_same && i < window.rank(); ++i) {
    const Dim reach = (ceil_div(sizes[i], window.strides[i]) - 1) * window.strides[i] + window.extent(i);
    window.before[i] = floor_div(max(reach - sizes[i], 0), 2);
  }
  crop_to(window, x, sizes, Cropping::at_end);
  return window;
}

/// The shape in input 0. If only the run knows that, the one that the file fixes comes first, as in TFLite Micro.
Shape output_shape(Reader& n) {
  const Sizes& declared = n.output_info().signature;
  const bool is_fixed = !declared.empty() && std::ranges::min(declared) >= 0;
  return is_fixed && !known_elements(n.input(0)) ? to_shape(declared) : n.sizes(0);
}

Value transpose_conv(Reader& n) {
  n.dismiss({4});  // The bias's type.
  Value x = n.input(2);
  Window window = cropped(x, window_of(n, kernel_of(n.input(1), 1, 2)), output_shape(n), n.code(0) == kSame);
  if (!n.is_quantized(2)) {
    return activated(conv_transpose(x, n.real_weights(1, {3, 0, 1, 2}, x.dtype()), bias_of(n, 3), window), n.code(3));
  }
  // In integers, it is the convolution of the spaced input with the mirrored filter.
  const Value zero = n.zero_point(2);
  x = n.b.add(SpreadPixels{{}, std::exchange(window.strides, {1, 1})}, {x, zero});
  Shape before(4, 0);
  Shape after(4, 0);
  for (int i = 0; i < 2; ++i) {
    before[i + 1] = window.extent(i) - 1 - window.before[i];
    after[i + 1] = window.extent(i) - 1 - window.after[i];
    window.before[i] = max(before[i + 1], 0);
    window.after[i] = max(after[i + 1], 0);
    before[i + 1] = min(before[i + 1], 0);
    after[i + 1] = min(after[i + 1], 0);
  }
  const Value filter = transpose(reverse(reverse(n.input(1), 1), 2), {0, 3, 1, 2});
  return add_quantized(
      QuantizedConv{{window}, n.quantization(2), n.quantization(1, {0, 3, 1, 2}), n.quantized_result(n.code(3))},
      pad(x, before, after, zero), filter, bias_of(n, 3));
}

Value conv_3d_transpose(Reader& n) {
  const Value x = n.input(2);
  const Window window = cropped(x, window_of(n, kernel_of(n.input(1), 0, 3), 5), n.sizes(0), n.code(0) == kSame);
  return activated(conv_transpose(x, transpose(n.input(1), {4, 3, 0, 1, 2}), bias_of(n, 3), window), n.code(4));
}

/// MediaPipe's, whose options are three int32: the padding (1 is "same") and the strides, width first.
Value convolution_2d_transpose_bias(Reader& n) {
  std::array<int32_t, 3> options = {};
  expect(n.op.custom_options.size() >= sizeof options, "the options are missing");
  std::memcpy(options.data(), n.op.custom_options.data(), sizeof options);
  const Value x = n.input(0);
  Window window = Window::of(kernel_of(n.input(1), 1, 2), true);
  window.strides = {options[2], options[1]};
  window.validate(x);
  if (options[0] == 1) window = cropped(x, window, {x.dim(0), x.dim(1) * options[2], x.dim(2) * options[1], 0}, true);
  return conv_transpose(x, transpose(n.input(1), {3, 0, 1, 2}), bias_of(n, 2), window);
}

Value fully_connected(Reader& n) {
  expect(n.code(1) == 0, "shuffled weights are not supported");
  n.dismiss({3, 4});  // How a runtime would quantise a float input, and the bias's type.
  expect_rank(n.input(1), 2);
  const Dim depth = n.input(1).dim(1);
  const Value x = n.flag(2) && n.input(0).rank() > 1 ? n.input(0) : reshape_with_rest(n.input(0), {-1, depth});
  const Value bias = bias_of(n, 2);
  Value y;
  if (n.is_quantized(0)) {
    y = add_quantized(QuantizedMatMul{n.quantization(0), n.quantization(1, {1, 0}), n.quantized_result(n.code(0))}, x,
                      transpose_matrices(n.input(1)), bias);
  } else {
    y = matmul(x, n.real_weights(1, {1, 0}, x.dtype()));
    y = activated(bias ? y + bias : y, n.code(0));
  }
  return n.flag(2) && n.input(0).rank() == 1 ? flatten(y, 0, 2) : y;
}

Value batch_matmul(Reader& n, bool adjoint_x, bool adjoint_y) {
  const Value x = adjoint_x ? transpose_matrices(n.input(0)) : n.input(0);
  Axes order = axis_range(0, n.input(1).rank());
  expect(order.size() >= 2, "expected matrices, got {}", n.input(1).type());
  if (adjoint_y) std::swap(order[order.size() - 2], order.back());
  if (!n.is_quantized(0)) return matmul(x, n.real_weights(1, order, x.dtype()));
  return add_quantized(QuantizedMatMul{n.quantization(0), n.quantization(1, order), n.quantized_result()}, x,
                       transpose(n.input(1), order), {});
}

Value builtin_batch_matmul(Reader& n) {
  n.dismiss({2});  // How a runtime would quantise a float input.
  return batch_matmul(n, n.flag(0), n.flag(1));
}

Value custom_batch_matmul(Reader& n) {
  Attributes options = n.custom_options();
  options.dismiss({"T"});
  const Value y = batch_matmul(n, options.flag("adj_x"), options.flag("adj_y"));
  options.expect_all_read();
  return y;
}

Window pool_window(Reader& n) { return padded(n, window_of(n, {n.integer(4), n.integer(3)})); }

/// TFLite pools the integers whatever their scales; circle's quantiser gives the result a scale of its own.
Value pool_2d(Reader& n, Pool::Kind kind) {
  const Pool op = {kind, pool_window(n)};
  if (!n.is_quantized(0) || (n.frame.file.is_circle && n.info(0).quantization != n.output_info().quantization)) {
    return activated(pool(n.real(0), op), n.code(5));
  }
  const QuantizedResult result = n.quantized_result(n.code(5));
  return n.b.add(QuantizedPool{op, result.quantization, result}, {n.input(0)});
}

Value l2_pool_2d(Reader& n) {
  return activated(sqrt(pool(n.real(0) * n.real(0), {Pool::Kind::mean, pool_window(n)})), n.code(5));
}

Value resize_2d(Reader& n, Value x, Filter filter, Resize::Coordinates coordinates) {
  const Shape sizes = n.sizes(1);
  expect(x.rank() == 4 && sizes.size() == 2, "cannot resize {} to {}", x.type(), sizes);
  return resize(x, {{x.dim(0), sizes[0], sizes[1], x.dim(3)}, filter, coordinates});
}

Value resize_bilinear(Reader& n) {
  using enum Resize::Coordinates;
  n.dismiss({0, 1});  // Once the sizes.
  expect(!n.flag(2) || !n.flag(3), "corners cannot be aligned with half-pixel centres");
  return resize_2d(n, n.real(0), {Filter::Kind::linear},
                   n.flag(3)   ? half_pixel
                   : n.flag(2) ? align_corners
                               : asymmetric);
}

Value resize_nearest_neighbor(Reader& n) {
  using enum Resize::Coordinates;
  expect(!n.flag(0) || !n.flag(1), "corners cannot be aligned with half-pixel centres");
  if (n.flag(0)) return resize_2d(n, n.input(0), {Filter::Kind::nearest, Filter::Rounding::half_up}, align_corners);
  return resize_2d(n, n.input(0), {}, n.flag(1) ? half_pixel_for_nearest : asymmetric);
}

Value l2_normalization(Reader& n) {
  return activated(n.real(0) / maximum(lp_norm(n.real(0), {-1}, 2), 1e-6F), n.code(0));
}

Value local_response_normalization(Reader& n) {
  return local_response_norm(n.real(0), -1, 2 * n.integer(0) + 1, n.number(1), n.number(2), n.number(3));
}

Value dilate_row(Reader& n) {
  Value x = n.input(0);
  const Sizes strides = n.known(1);
  expect(std::ssize(strides) == x.rank(), "the dilations {} do not suit {}", strides, x.type());
  for (int axis = 0; axis < x.rank(); ++axis) {
    expect(strides[axis] > 0, "the dilations {} are not positive", strides);
    x = dilate(x, axis, strides[axis], n.input(2));
  }
  return x;
}

constexpr Row kRows[] = {
    {"AVERAGE_POOL_2D", 5, [](Reader& n) { return pool_2d(n, Pool::Kind::mean); }},
    {"BATCH_MATMUL", 101, builtin_batch_matmul},
    {"BatchMatMulV2", 0, custom_batch_matmul},
    {"CONV_2D", 1, conv_2d},
    {"CONV_3D", 106, conv_3d},
    {"CONV_3D_TRANSPOSE", 106, conv_3d_transpose},
    {"Convolution2DTransposeBias", 0, convolution_2d_transpose_bias},
    {"DEPTHWISE_CONV_2D", 2, depthwise_conv_2d},
    {"DILATE", 0, dilate_row},
    {"FULLY_CONNECTED", 8, fully_connected},
    {"L2_NORMALIZATION", 12, l2_normalization},
    {"L2_POOL_2D", 5, l2_pool_2d},
    {"LOCAL_RESPONSE_NORMALIZATION", 13, local_response_normalization},
    {"MAX_POOL_2D", 5, [](Reader& n) { return pool_2d(n, Pool::Kind::max); }},
    {"RESIZE_BILINEAR", 15, resize_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", 74, resize_nearest_neighbor},
    {"TRANSPOSE_CONV", 49, transpose_conv},
};

}  // namespace

Rows layer_rows() { return kRows; }

}  // namespace ferrule::tflite
