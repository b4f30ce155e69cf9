#include <algorithm>
#include <cfloat>

#include "formats/caffe/layer_reader.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/patches.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "ops/sort.h"

namespace ferrule::caffe {
namespace {

/// One number for each spatial axis: from `stem_h` and `stem_w`, or from a list in which one number serves all.
Sizes spatial(LayerReader& n, std::string_view name, const std::string& stem, std::optional<int64_t> fallback) {
  const int rank = n.input().rank() - 2;
  expect(rank > 0, "expected [batch, channels, spatial...], got {}", n.input().type());
  if (n.attributes.has(stem + "_h") || n.attributes.has(stem + "_w")) {
    expect(!n.attributes.has(name), "{} and {}_h, {}_w exclude each other", name, stem, stem);
    return {n.attributes.integer(stem + "_h", fallback), n.attributes.integer(stem + "_w", fallback)};
  }
  const Sizes sizes = fallback ? n.attributes.integers(name, {*fallback}) : n.attributes.integers(name);
  return sizes.size() == 1 ? Sizes(rank, sizes[0]) : sizes;
}

Window read_window(LayerReader& n) {
  const Shape padding = to_shape(spatial(n, "pad", "pad", 0));
  const Window window = {spatial(n, "kernel_size", "kernel", {}), spatial(n, "stride", "stride", 1),
                         spatial(n, "dilation", "dilation", 1), padding, padding};
  window.validate(n.input());
  return window;
}

Window conv_window(LayerReader& n) {
  expect(n.axis("axis", 1) == 1, "the channels must be axis 1");
  n.attributes.dismiss({"force_nd_im2col"});
  return read_window(n);
}

/// Caffe's "bilinear" filler, with which graphs upsample without any stored weights.
Value bilinear_weights(Builder& b, const Shape& shape) {
  expect(shape.size() == 4 && shape[2] == shape[3], "bilinear weights must be square, got {}", shape);
  const int64_t size = shape[2].value();
  const auto factor = static_cast<double>(ceil_div(size, 2));
  const Value ramp = 1 - abs(iota(b, size, DType::f32) - static_cast<double>(size - 1) / 2) / factor;
  return broadcast_to(unsqueeze(ramp, {1}) * ramp, shape);
}

/// Each bottom has a top, and all share the weights.
Values convolve(LayerReader& n, bool transposed, std::optional<int64_t> default_groups) {
  const Window window = conv_window(n);
  const Dim& channels = n.input().dim(1);
  const int64_t outputs = n.attributes.integer("num_output");
  const int64_t groups = n.attributes.integer("group", default_groups ? *default_groups : channels.value());
  expect(groups > 0 && outputs % groups == 0, "{} outputs cannot be in {} groups", outputs, groups);
  Shape shape = transposed ? Shape{channels, outputs / groups} : Shape{outputs, floor_div(channels, groups)};
  shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
  const bool has_bias = n.attributes.flag("bias_term", true);
  const bool is_filled = !n.has_blobs() && !has_bias && n.attributes.text("weight_filler.type", "") == "bilinear";
  const Value weights = is_filled ? bilinear_weights(n.b, shape) : n.blob(shape);
  const Value bias = has_bias ? n.blob({outputs}) : Value();
  Values tops = n.inputs();
  for (Value& x : tops) x = (transposed ? conv_transpose : conv)(x, weights, bias, window, groups);
  return tops;
}

Values convolution(LayerReader& n) { return convolve(n, false, 1); }
Values depthwise_convolution(LayerReader& n) { return convolve(n, false, std::nullopt); }
Values deconvolution(LayerReader& n) { return convolve(n, true, 1); }

Value im2col(LayerReader& n) {
  n.attributes.dismiss({"num_output", "bias_term", "group"});
  return flatten(unfold(n.input(), conv_window(n)), 1, 3);
}

Value inner_product(LayerReader& n) {
  const int axis = n.axis("axis", 1);
  const int64_t outputs = n.attributes.integer("num_output");
  const Value x = flatten(n.input(), axis, n.input().rank());
  const Value y = n.attributes.flag("transpose") ? matmul(x, n.blob({x.dim(-1), outputs})) : times_blob(n, x, outputs);
  return n.attributes.flag("bias_term", true) ? y + n.blob({outputs}) : y;
}

Value embed(LayerReader& n) {
  const int64_t outputs = n.attributes.integer("num_output");
  const Value y = gather(n.blob({n.attributes.integer("input_dim"), outputs}), cast(n.input(), DType::i64), 0);
  return n.attributes.flag("bias_term", true) ? y + n.blob({outputs}) : y;
}

/// Sizes round up. Only with padding does Caffe drop a last window that starts beyond the input; without, there can be
/// one only where the stride exceeds the kernel.
Pool rounding_up(Pool::Kind kind, const Window& window, Value x) {
  const bool is_padded = window.before != Shape(window.rank(), 0);
  return {kind, window,
          ceil_overhang(window, x, is_padded || std::ranges::equal(window.strides, window.kernel, std::less_equal()))};
}

enum class Method : uint8_t { max, average, stochastic };

Method read_method(LayerReader& n) { return static_cast<Method>(n.choice("pool", {"MAX", "AVE", "STOCHASTIC"})); }

/// Outside training, stochastic pooling weighs each element by itself.
Value pool_by(Method method, Value x, Pool op) {
  op.kind = method == Method::max       ? Pool::Kind::max
            : method == Method::average ? Pool::Kind::padded_mean
                                        : Pool::Kind::sum;
  return method == Method::stochastic ? pool(x * x, op) / (pool(x, op) + FLT_MIN) : pool(x, op);
}

Values pooling(LayerReader& n) {
  const Value x = n.input();
  const Method method = read_method(n);
  const bool rounds_up = n.choice("round_mode", {"CEIL", "FLOOR"}) == 0 && n.attributes.flag("ceil_mode", true);
  const bool is_global = n.attributes.flag("global_pooling");
  if (is_global) {
    for (const char* name : {"stride", "stride_h", "stride_w"}) n.attributes.expect_default(name, 1);
    for (const char* name : {"pad", "pad_h", "pad_w"}) n.attributes.expect_default(name, 0);
    if (n.tops == 1 && method != Method::stochastic)
      return {reduce(method == Method::max ? Reduce::Kind::max : Reduce::Kind::mean, x, axes_from(x, 2))};
  }
  const Window window = is_global ? Window::of(to_sizes({n.picture().dim(2), x.dim(3)})) : read_window(n);
  const Pool op = rounds_up ? rounding_up(Pool::Kind::max, window, x) : Pool{Pool::Kind::max, window};
  const Value y = pool_by(method, x, op);
  if (n.tops == 1 || method != Method::max) return {y};
  return {y, cast(max_pool_offsets(x, y, op), DType::f32)};
}

Value spatial_pyramid(LayerReader& n) {
  const Value x = n.picture();
  const Method method = read_method(n);
  const int64_t height = n.attributes.integer("pyramid_height");
  expect(height > 0 && height <= 16, "the pyramid's height must be from 1 to 16, got {}", height);
  Values levels;
  for (int64_t bins = 1; std::ssize(levels) < height; bins *= 2) {
    Window window = Window::of(to_sizes({ceil_div(x.dim(2), bins), ceil_div(x.dim(3), bins)}));
    window.strides = window.kernel;
    for (const int i : {0, 1}) window.before[i] = window.after[i] = ceil_div(window.kernel[i] * bins - x.dim(i + 2), 2);
    const Value level = pool_by(method, x, rounding_up(Pool::Kind::max, window, x));
    levels.push_back(height == 1 ? level : flatten(level, 1, 4));
  }
  return concat(levels, 1);
}

Value batch_normalization(LayerReader& n) {
  const Value x = n.input().rank() == 1 ? unsqueeze(n.input(), {1}) : n.input();
  const double epsilon = n.number("eps", 1e-5);
  n.attributes.dismiss({"moving_average_fraction"});
  if (!n.attributes.flag("use_global_stats", true)) {
    Sizes axes = axes_from(x, 1);
    axes[0] = 0;
    return reshape(standardize(x, axes, epsilon), n.input().shape());
  }
  const Value mean = n.blob({x.dim(1)});
  const Value variance = n.blob({x.dim(1)});
  const double count = *scalar_of(n.blob({}));  // The other two are sums over so many batches.
  const double factor = count == 0 ? 0 : 1 / count;
  const bool is_affine = n.attributes.flag("scale_bias");
  const Value scale = is_affine ? n.blob({x.dim(1)}) : scalar_like(x, 1);
  const Value offset = is_affine ? n.blob({x.dim(1)}) : scalar_like(x, 0);
  return reshape(batch_norm(x, 1, scale, offset, mean * factor, variance * factor, epsilon), n.input().shape());
}

Value lrn(LayerReader& n) {
  const Value x = n.picture();
  const int64_t size = n.attributes.integer("local_size", 5);
  expect(size % 2 == 1, "local_size must be odd, got {}", size);
  const double alpha = n.number("alpha", 1);
  const double beta = n.number("beta", 0.75);
  const double bias = n.number("k", 1);
  if (n.choice("norm_region", {"ACROSS_CHANNELS", "WITHIN_CHANNEL"}) == 0)
    return local_response_norm(x, 1, size, bias, alpha / static_cast<double>(size), beta);
  Window window = Window::of({size, size});
  window.before = window.after = Shape(2, size / 2);
  return x * power(pool(x * x, {Pool::Kind::padded_mean, window}) * alpha + 1, -beta);
}

Value mvn(LayerReader& n) {
  const Sizes axes = axes_from(n.input(), n.attributes.flag("across_channels") ? 1 : 2);
  const Value centered = n.input() - mean(n.input(), axes);
  const double epsilon = n.number("eps", 1e-9);
  return n.attributes.flag("normalize_variance", true) ? centered / (sqrt(mean(centered * centered, axes)) + epsilon)
                                                       : centered;
}

Value softmax_layer(LayerReader& n) { return softmax(n.input(), n.axis("axis", 1)); }

Value reduction(LayerReader& n) {
  enum Operation : uint8_t { kSum, kSumOfMagnitudes, kSumOfSquares, kMean };
  const int operation = n.choice("operation", {"SUM", "ASUM", "SUMSQ", "MEAN"}, 1);
  const Value x = n.input();
  const Value terms = operation == kSumOfMagnitudes ? abs(x) : operation == kSumOfSquares ? x * x : x;
  return reduce(operation == kMean ? Reduce::Kind::mean : Reduce::Kind::sum, terms, axes_from(x, n.axis("axis", 0)),
                false) *
         n.number("coeff", 1);
}

Value arg_max(LayerReader& n) {
  const bool has_axis = n.attributes.has("axis");
  const int axis = n.axis("axis", 1);
  const Value x = has_axis ? n.input() : flatten(n.input(), 1, n.input().rank());
  const int64_t count = n.attributes.integer("top_k", 1);
  const bool gives_values = n.attributes.flag("out_max_val");
  if (has_axis && count == 1 && !gives_values) return cast(arg_reduce(x, axis, true, true, true), DType::f32);
  const auto [values, from_end] = top_k(reverse(x, axis), axis, count);  // Of equal elements, the last comes first.
  const Value indices = cast(size_like(from_end, x.dim(axis) - 1) - from_end, DType::f32);
  if (has_axis) return gives_values ? values : indices;
  Shape shape = {x.dim(0), gives_values ? 2 : 1, count};
  shape.resize(std::max(n.input().rank(), 3), 1);
  return reshape(gives_values ? concat({indices, values}, 1) : indices, shape);
}

constexpr Row kRows[] = {
    {"ArgMax", "argmax", one<arg_max>},
    {"BatchNorm", "batch_norm", one<batch_normalization>},
    {"Convolution", "convolution", convolution},
    {"ConvolutionDepthwise", "convolution", depthwise_convolution},
    {"Deconvolution", "convolution", deconvolution},
    {"DepthwiseConvolution", "convolution", depthwise_convolution},
    {"Embed", "embed", one<embed>},
    {"Im2col", "convolution", one<im2col>},
    {"InnerProduct", "inner_product", one<inner_product>},
    {"LRN", "lrn", one<lrn>},
    {"MVN", "mvn", one<mvn>},
    {"Pooling", "pooling", pooling},
    {"Reduction", "reduction", one<reduction>},
    {"SPP", "spp", one<spatial_pyramid>},
    {"Softmax", "softmax", one<softmax_layer>},
};

}  // namespace

std::span<const Row> network_rows() { return kRows; }

}  // namespace ferrule::caffe
