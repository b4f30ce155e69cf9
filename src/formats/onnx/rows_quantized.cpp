#include <algorithm>

#include "ops/extremes.h"
#include "ops/quantized.h"

#include "core/elements.h"
#include "formats/onnx/quantized.h"
#include "formats/onnx/table.h"
#include "ir/interpreter.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

// Quantised operators whose scales are constants become Ferrule's, which carry them. With scales that only the run
// knows, they are spelled out.
namespace ferrule::onnx {
namespace {

Value lone_as_scalar(Value x) { return product(x.shape()) == 1 ? reshape(x, {}) : x; }

/// A vector that belongs to the rows of a matrix, as a column.
Value by_row(Value x) { return lone_as_scalar(x).rank() == 1 ? unsqueeze(x, {1}) : lone_as_scalar(x); }

/// The parameters, if they are constants: one of each, or with an `axis`, vectors along it.
std::optional<Quantization> known(const Scaled& x, int axis = -1) {
  for (const Value parameter : {lone_as_scalar(x.scale), x.zero()}) {
    if (!parameter.node->is_constant || parameter.rank() > (axis < 0 ? 0 : 1)) return {};
  }
  if (!is_integer(x.zero().dtype()) || x.scale.dtype() != DType::f32) return {};
  const std::vector<double> scales = widen<double>(evaluate(x.scale));
  if (std::ranges::any_of(scales, [](double scale) { return !(scale > 0); })) return {};
  return Quantization{{scales.begin(), scales.end()}, widen<int64_t>(evaluate(x.zero())), std::max(axis, 0)};
}

/// The scale and the zero point of the result, from input `first` on. With no zero point, its type is that of `like`.
struct Target {
  Scaled parameters;

  Target(NodeReader& n, size_t first, Value like) : parameters{like, n.input(first), n.optional(first + 1)} {}

  std::optional<QuantizedResult> result() const {
    const std::optional<Quantization> quantization = known(parameters);
    if (!quantization) return {};
    return QuantizedResult{parameters.zero().dtype(), *quantization, Rounding::float_product};
  }
  Value from_real(Value x) const {
    return quantize(x, parameters.scale, parameters.zero(), {parameters.zero().dtype()});
  }
  Value from_sums(Value sums, Value unit) const {
    const Value steps = cast(sums, DType::f32) * cast(unit / lone_as_scalar(parameters.scale), DType::f32);
    return quantize(steps, scalar_like(steps, 1), parameters.zero(), {parameters.zero().dtype()});
  }
};

Value real(const Scaled& x) { return dequantize(x.integers, x.scale, x.zero_point); }

Granularity granularity(NodeReader& n) {
  return {static_cast<int>(std::clamp<int64_t>(n.integer("axis", 1), INT32_MIN, INT32_MAX)),
          n.integer("block_size", 0)};
}

DType dtype_or(NodeReader& n, std::string_view name, DType fallback) {
  return n.integer(name, 0) != 0 ? n.dtype(name) : fallback;
}

/// The type that arithmetic with a scale is done in.
DType precision_of(Value scale) {
  return scale.dtype() == DType::f8e8m0 || !is_float(scale.dtype()) ? DType::f32 : scale.dtype();
}

Value quantize_linear(NodeReader& n) {
  const auto [x, scale, zero_point] = Scaled::at(n, 0);
  const DType to = dtype_or(n, "output_dtype", zero_point ? zero_point.dtype() : DType::u8);
  const DType precision = dtype_or(n, "precision", precision_of(scale));
  return quantize(cast(x, precision), cast(scale, precision), zero_point,
                  {to, granularity(n), false, n.flag("saturate", true)});
}

Value dequantize_linear(NodeReader& n) {
  const auto [x, scale, zero_point] = Scaled::at(n, 0);
  return dequantize(x, scale, zero_point, {dtype_or(n, "output_dtype", precision_of(scale)), granularity(n)});
}

Values dynamic_quantize_linear(NodeReader& n) {
  const Scaled y = quantize_dynamically(n.input(0));
  return {y.integers, y.scale, y.zero_point};
}

Conv conv_of(NodeReader& n, Value x, Value weights) {
  return {n.window(x, weights, n.flag("channels_last")), n.integer("group", 1)};
}

Value conv_integer(NodeReader& n) {
  const Scaled x = {n.input(0), {}, n.optional(2)};
  const Scaled w = {n.input(1), {}, n.optional(3)};
  return n.b.add(IntegerConv{conv_of(n, x.integers, w.integers)}, {x.integers, w.integers, x.zero(), w.zero()});
}

Value matmul_integer(NodeReader& n) {
  return integer_product({n.input(0), {}, n.optional(2)}, {n.input(1), {}, n.optional(3)});
}

Values with_bias(const Scaled& x, const Scaled& w, Value bias) {
  return bias ? Values{x.integers, w.integers, bias} : Values{x.integers, w.integers};
}

Value qlinear_conv(NodeReader& n) {
  const Scaled x = Scaled::at(n, 0);
  const Scaled w = Scaled::at(n, 3);
  const Target y(n, 6, x.integers);
  const Value bias = n.optional(8);
  const Conv conv = conv_of(n, x.integers, w.integers);
  if (const auto [input, weights, result] = std::tuple(known(x), known(w, 0), y.result()); input && weights && result) {
    return n.b.add(QuantizedConv{conv, *input, *weights, *result}, with_bias(x, w, bias));
  }
  const Value sums = n.b.add(IntegerConv{conv}, {x.integers, w.integers, x.zero(), w.zero()});
  const auto by_channel = [&](Value vector) { return along(vector, sums, conv.window.channel_axis()); };
  return y.from_sums(bias ? sums + by_channel(bias) : sums, lone_as_scalar(x.scale) * by_channel(w.scale));
}

Value quantized_product(const Scaled& x, const Scaled& w, Value bias, const Target& y) {
  const auto [input, weights, result] = std::tuple(known(x), known(w, w.integers.rank() - 1), y.result());
  if (input && weights && result && x.integers.rank() > 1 && w.integers.rank() > 1 &&
      (!bias || bias.shape() == Shape{w.integers.dim(-1)})) {
    return x.integers.builder().add(QuantizedMatMul{*input, *weights, *result}, with_bias(x, w, bias));
  }
  const Value sums = integer_product(x, w);
  return y.from_sums(bias ? sums + bias : sums, by_row(x.scale) * lone_as_scalar(w.scale));
}

Value qlinear_matmul(NodeReader& n) {
  return quantized_product(Scaled::at(n, 0), Scaled::at(n, 3), {}, Target(n, 6, n.input(0)));
}

Value qgemm(NodeReader& n) {
  Scaled x = Scaled::at(n, 0);
  Scaled w = Scaled::at(n, 3);
  if (n.flag("transA")) x.integers = transpose_matrices(x.integers);
  if (n.flag("transB")) w.integers = transpose_matrices(w.integers);
  x.scale = x.scale * n.number("alpha", 1);
  const Value bias = n.optional(6);
  if (n.has_input(7)) return quantized_product(x, w, bias, Target(n, 7, x.integers));
  const Value sums = integer_product(x, w);
  return cast(bias ? sums + bias : sums, DType::f32) * (lone_as_scalar(x.scale) * lone_as_scalar(w.scale));
}

Value qlinear_binary(NodeReader& n, Binary::Kind kind) {
  const Scaled x = Scaled::at(n, 0);
  const Scaled y = Scaled::at(n, 3);
  const Target z(n, 6, x.integers);
  if (const auto [first, second, result] = std::tuple(known(x), known(y), z.result()); first && second && result) {
    return n.b.add(QuantizedBinary{kind, *first, *second, *result}, {x.integers, y.integers});
  }
  return z.from_real(binary(kind, real(x), real(y)));
}

/// Applies a float function to the first input.
template <class Function>
Value through_floats(NodeReader& n, const Function& function) {
  return Target(n, 3, n.input(0)).from_real(function(real(Scaled::at(n, 0))));
}

Value qlinear_pool(NodeReader& n, const Pool& op) {
  if (const auto [input, result] = std::pair(known(Scaled::at(n, 0)), Target(n, 3, n.input(0)).result());
      input && result) {
    return n.b.add(QuantizedPool{op, *input, *result}, {n.input(0)});
  }
  return through_floats(n, [&](Value x) { return pool(x, op); });
}

Value qlinear_average_pool(NodeReader& n) {
  const Window window = n.window(n.input(0), {}, n.flag("channels_last"));
  const Pool::Kind kind = n.flag("count_include_pad") ? Pool::Kind::padded_mean : Pool::Kind::mean;
  return qlinear_pool(n, {kind, window, n.overhang(window, n.input(0))});
}

Value qlinear_global_average_pool(NodeReader& n) {
  Sizes axes = axes_from(n.input(0), 2);
  for (int64_t& axis : axes) axis -= n.integer("channels_last", 0);
  n.dismiss({"channels_last"});
  return through_floats(n, [&](Value x) { return mean(x, axes); });
}

Value qlinear_softmax(NodeReader& n) {
  return through_floats(n, [&](Value x) {
    const int axis = normalize_axis(n.integer("axis", -1), x.rank());
    return n.integer("opset") >= 13 ? softmax(x, axis) : reshape(softmax(flatten(x, axis, x.rank()), axis), x.shape());
  });
}

Value qlinear_leaky_relu(NodeReader& n) {
  return through_floats(n,
                        [&](Value x) { return activate(x, {Activation::Kind::leaky_relu, n.number("alpha", 0.01F)}); });
}

Value rescaled(const Scaled& x, const Target& y) {
  const std::optional<Quantization> from = known(x);
  const bool is_same = from && from == known(y.parameters) && x.integers.dtype() == y.parameters.zero().dtype();
  return is_same ? x.integers : y.from_real(real(x));
}

Value qlinear_concat(NodeReader& n) {
  const Target y(n, 0, n.input(2));
  Values parts;
  for (size_t first = 2; first < n.input_count(); first += 3) parts.push_back(rescaled(Scaled::at(n, first), y));
  return concat(parts, n.integer("axis"));
}

Value qlinear_where(NodeReader& n) {
  const Target z(n, 7, n.input(1));
  const Value yes = rescaled(Scaled::at(n, 1), z);
  return where(n.input(0), yes, rescaled(Scaled::at(n, 4), z));
}

constexpr Row kRows[] = {
    {"ConvInteger", 10, conv_integer},
    {"DequantizeLinear", 10, dequantize_linear},
    {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
    {"MatMulInteger", 10, matmul_integer},
    {"QLinearConv", 10, qlinear_conv},
    {"QLinearMatMul", 10, qlinear_matmul},
    {"QuantizeLinear", 10, quantize_linear},
    {"com.microsoft.DequantizeLinear", 1, dequantize_linear},
    {"com.microsoft.QGemm", 1, qgemm},
    {"com.microsoft.QLinearAdd", 1, [](NodeReader& n) { return qlinear_binary(n, Binary::Kind::add); }},
    {"com.microsoft.QLinearAveragePool", 1, qlinear_average_pool},
    {"com.microsoft.QLinearConcat", 1, qlinear_concat},
    {"com.microsoft.QLinearConv", 1, qlinear_conv},
    {"com.microsoft.QLinearGlobalAveragePool", 1, qlinear_global_average_pool},
    {"com.microsoft.QLinearLeakyRelu", 1, qlinear_leaky_relu},
    {"com.microsoft.QLinearMul", 1, [](NodeReader& n) { return qlinear_binary(n, Binary::Kind::mul); }},
    {"com.microsoft.QLinearSigmoid", 1, [](NodeReader& n) { return through_floats(n, sigmoid); }},
    {"com.microsoft.QLinearSoftmax", 1, qlinear_softmax},
    {"com.microsoft.QLinearWhere", 1, qlinear_where},
    {"com.microsoft.QuantizeLinear", 1, quantize_linear},
};

}  // namespace

Value Scaled::zero() const { return zero_point ? lone_as_scalar(zero_point) : scalar_like(integers, 0); }

Scaled quantize_dynamically(Value x) {
  const Values ends = x.builder().add_node(Extremes{}, {x});
  const Value low = minimum(ends[0], 0);
  const Value span = maximum(ends[1], 0) - low;
  const Value scale = where(is_equal(span, 0), 1, span / 255);
  const Value zero_point = quantize(-low, scale, {}, {DType::u8});
  return {quantize(x, scale, zero_point, {DType::u8}), scale, zero_point};
}

Value integer_product(const Scaled& x, const Scaled& y) {
  if (y.integers.rank() == 1) return squeeze(integer_product(x, {unsqueeze(y.integers, {1}), {}, y.zero_point}), {-1});
  if (x.integers.rank() == 1) return squeeze(integer_product({unsqueeze(x.integers, {0}), {}, x.zero_point}, y), {-2});
  return x.integers.builder().add(IntegerMatMul{}, {x.integers, y.integers, by_row(x.zero()), y.zero()});
}

Value real_product(const Scaled& x, const Scaled& y) {
  const Value unit = promoted(by_row(x.scale)) * promoted(lone_as_scalar(y.scale));
  return cast(cast(integer_product(x, y), DType::f32) * unit, y.scale.dtype());
}

Rows quantized_rows() { return kRows; }

}  // namespace ferrule::onnx
