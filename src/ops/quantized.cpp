#include "ops/quantized.h"

#include <algorithm>
#include <cmath>

#include "ops/activation.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace ferrule {
namespace {

void check_activations(Builder& b, const Quantization& quantization, const Type& type) {
  quantization.validate(b, type);
  expect(bits_of(type.dtype) <= 16, "expected integers of at most 16 bits, got {}", type);
  expect(quantization.is_per_tensor() && quantization.scales[0] > 0, "{} must have one scale, above zero", type);
}

Type checked_result(Builder& b, const QuantizedResult& result, Shape shape) {
  Type type = {result.dtype, std::move(shape)};
  check_activations(b, result.quantization, type);
  return type;
}

/// Checks the operands of a convolution or a matrix product whose weights have their output channels on `axis`.
void check_product(Builder& b, const Values& in, const Quantization& input, const Quantization& weights, int axis) {
  check_activations(b, input, in[0].type());
  weights.validate(b, in[1].type());
  expect(weights.is_per_tensor() || weights.axis == axis, "the weights must be quantised by output channel");
  if (in.size() < 3) return;
  expect((in[2].dtype() == DType::i32 || in[2].dtype() == DType::i64) && in[2].rank() == 1,
         "the bias must be a vector of int32 or int64, got {}", in[2].type());
  b.require_equal(in[2].dim(0), in[1].dim(axis), "the bias does not match the output channels");
}

DType sum_type(const Values& in) {
  if (in.size() > 2) return in[2].dtype();
  return bits_of(in[0].dtype()) <= 8 ? DType::i32 : DType::i64;
}

/// The input and the weights as one type, to ask an ordinary operator for its shape. Nothing reads the casts.
Values alike(const Values& in) { return {cast(in[0], DType::i32), cast(in[1], DType::i32)}; }

/// The product of two scales over the result's. Each runtime's choice of precision shows in the multiplier's last bits.
std::vector<double> factors_of(const Quantization& input, const Quantization& weights, const QuantizedResult& result,
                               bool multiplies_in_float32) {
  const float x = input.scales[0];
  const float y = result.quantization.scales[0];
  std::vector<double> factors;
  for (const float w : weights.scales) {
    if (result.rounding == Rounding::float_product) {
      factors.push_back(x * w / y);
    } else {
      factors.push_back((multiplies_in_float32 ? static_cast<double>(x * w) : static_cast<double>(x) * w) / y);
    }
  }
  return factors;
}

/// Applies a fused activation to integers of the result's type.
Value limited(Value x, const QuantizedResult& result) {
  const auto low = static_cast<double>(result.low);
  const auto high = static_cast<double>(result.high);
  return low <= lowest_of(x.dtype()) && high >= highest_of(x.dtype()) ? x : clamp(x, low, high);
}

/// The activation comes before the rounding, where every runtime can apply it, and where it changes nothing else.
Value quantize_result(Value x, const QuantizedResult& result) {
  const auto real = [&](int64_t bound) {
    return static_cast<double>(bound - result.quantization.zero_points[0]) * result.quantization.scales[0];
  };
  const bool has_low = static_cast<double>(result.low) > lowest_of(result.dtype);
  const bool has_high = static_cast<double>(result.high) < highest_of(result.dtype);
  if (has_low || has_high)
    x = clamp(x, has_low ? real(result.low) : -HUGE_VAL, has_high ? real(result.high) : HUGE_VAL);
  return quantize(x, result.dtype, result.quantization);
}

Value real_bias(const Values& in, const Quantization& input, const Quantization& weights) {
  Quantization both = {weights.scales};
  for (float& scale : both.scales) scale *= input.scales[0];
  if (in[2].dtype() == DType::i32) return dequantize(in[2], both);
  const Tensor scales = Tensor::borrow(DType::f32, {std::ssize(both.scales)}, both.scales.data()).clone();
  return cast(in[2], DType::f32) * in[2].builder().constant(scales);  // No format dequantises int64.
}

Value with_floats(const QuantizedConv& op, const Values& in) {
  const Value bias = in.size() > 2 ? real_bias(in, op.input, op.weights) : Value();
  const Value x = dequantize(in[0], op.input);
  return quantize_result(conv(x, dequantize(in[1], op.weights), bias, op.conv.window, op.conv.groups), op.result);
}

Value with_floats(const QuantizedMatMul& op, const Values& in) {
  if (in.size() > 2 && in[0].rank() > 2 &&
      in[1].rank() == 2) {  // Runtimes know a product with a bias only of matrices.
    Shape shape = in[0].shape();
    shape.back() = in[1].dim(1);
    return reshape(with_floats(op, {flatten(in[0], 0, in[0].rank() - 1), in[1], in[2]}), shape);
  }
  const Value x = dequantize(in[0], op.input);
  const Value y = matmul(x, dequantize(in[1], op.weights));
  return quantize_result(in.size() > 2 ? y + real_bias(in, op.input, op.weights) : y, op.result);
}

Value with_floats(const QuantizedBinary& op, const Values& in) {
  const Value x = dequantize(in[0], op.first);
  return quantize_result(binary(op.kind, x, dequantize(in[1], op.second)), op.result);
}

Value with_floats(const QuantizedPool& op, const Values& in) {
  return quantize_result(pool(dequantize(in[0], op.input), op.pool), op.result);
}

void check_zero_points(const Values& in) {
  for (const int i : {0, 1}) {
    expect(is_integer(in[i].dtype()) && bits_of(in[i].dtype()) <= 8, "expected 8-bit integers, got {}", in[i].type());
    expect_same_dtype(in[i], in[i + 2]);
  }
}

Value difference(Value x, Value zero_point) {
  return scalar_of(zero_point) == 0 ? cast(x, DType::i32) : cast(x, DType::i32) - cast(zero_point, DType::i32);
}

}  // namespace

Requantize QuantizedResult::from_sums(std::vector<double> factors, int axis) const {
  return {rounding,
          std::move(factors),
          axis,
          dtype,
          quantization.zero_points[0],
          std::max<int64_t>(low, std::llround(lowest_of(dtype))),
          std::min<int64_t>(high, std::llround(highest_of(dtype)))};
}

Type QuantizedConv::infer(Builder& b, const Values& in) const {
  Shape shape = conv.infer(b, alike(in)).shape;
  check_product(b, in, input, weights, 0);
  return checked_result(b, result, std::move(shape));
}

Requantize QuantizedConv::last_step() const {
  const bool is_legacy = result.dtype == DType::u8 && weights.is_per_tensor();
  return result.from_sums(factors_of(input, weights, result, is_legacy), conv.window.channel_axis());
}

Value QuantizedConv::lower(Builder& b, const Values& in) const {
  Values operands = in;
  operands[0] = centered(in[0], input, sum_type(in));
  operands[1] = centered(in[1], weights, sum_type(in));
  return requantize(b.add(conv, operands), last_step());
}

Type QuantizedMatMul::infer(Builder& b, const Values& in) const {
  Shape shape = MatMul::infer(b, alike(in)).shape;
  check_product(b, in, input, weights, in[1].rank() - 1);
  return checked_result(b, result, std::move(shape));
}

Requantize QuantizedMatMul::last_step() const {
  return result.from_sums(factors_of(input, weights, result, weights.is_per_tensor()), -1);
}

Value QuantizedMatMul::lower(Builder&, const Values& in) const {
  const Value x = centered(in[0], input, sum_type(in));
  const Value sums = matmul(x, centered(in[1], weights, sum_type(in)));
  return requantize(in.size() > 2 ? sums + in[2] : sums, last_step());
}

Dim QuantizedMatMul::work(const Node& node) { return MatMul::work(node); }

Type QuantizedBinary::infer(Builder& b, const Values& in) const {
  expect(kind <= Binary::Kind::mul, "there is no quantised {}", attributes());
  expect_same_dtype(in[0], in[1]);
  check_activations(b, first, in[0].type());
  check_activations(b, second, in[1].type());
  return checked_result(b, result, broadcast_shapes(b, in[0].shape(), in[1].shape()));
}

Value QuantizedBinary::lower(Builder&, const Values& in) const {
  if (result.rounding == Rounding::float_product && kind != Binary::Kind::mul) return with_floats(*this, in);
  const Value x = centered(in[0], first, DType::i32);
  const Value y = centered(in[1], second, DType::i32);
  if (kind == Binary::Kind::mul) return requantize(x * y, product_step());

  const auto [left, right, last] = sum_steps(in[0].dtype());
  const double headroom = headroom_for(in[0].dtype());
  const Value first_term = requantize(x * headroom, left);
  return requantize(binary(kind, first_term, requantize(y * headroom, right)), last);
}

Requantize QuantizedBinary::product_step() const { return result.from_sums(factors_of(first, second, result, false)); }

std::array<Requantize, 3> QuantizedBinary::sum_steps(DType input) const {
  const double common = 2 * static_cast<double>(std::max(first.scales[0], second.scales[0]));
  return {Requantize{Rounding::fixed_point, {first.scales[0] / common}},
          Requantize{Rounding::fixed_point, {second.scales[0] / common}},
          result.from_sums({common / (headroom_for(input) * result.quantization.scales[0])})};
}

Type QuantizedPool::infer(Builder& b, const Values& in) const {
  check_activations(b, input, in[0].type());
  expect(result.rounding == Rounding::float_product ||
             (pool.kind <= Pool::Kind::mean && input == result.quantization && in[0].dtype() == result.dtype),
         "a pool in fixed point cannot change the quantisation");
  return checked_result(b, result, pool.infer(b, in).shape);
}

Value QuantizedPool::lower(Builder& b, const Values& in) const {
  if (result.rounding == Rounding::float_product) return with_floats(*this, in);
  if (pool.kind == Pool::Kind::max) return limited(b.add(pool, in), result);
  const Pool add_up = {Pool::Kind::sum, pool.window, pool.overhang};
  Shape plane = in[0].shape();
  plane[0] = plane[pool.window.channel_axis()] = 1;
  const Value counts = maximum(b.add(add_up, {full(b, DType::i32, plane, 1)}), 1);
  const Value sums = b.add(add_up, {cast(in[0], DType::i32)});
  return limited(cast((sums + unary(Unary::Kind::sign, sums) * (counts / 2)) / counts, result.dtype), result);
}

Value spell_with_floats(const Op& op, const Values& in) {
  if (const auto* conv = op.as<QuantizedConv>()) return with_floats(*conv, in);
  if (const auto* matmul = op.as<QuantizedMatMul>()) return with_floats(*matmul, in);
  if (const auto* binary = op.as<QuantizedBinary>()) return with_floats(*binary, in);
  if (const auto* pool = op.as<QuantizedPool>()) return with_floats(*pool, in);
  return {};
}

Type IntegerConv::infer(Builder& b, const Values& in) const {
  check_zero_points(in);
  Type type = conv.infer(b, alike(in));
  expect(in[2].rank() == 0 && in[3].rank() <= 1, "the zero points {} and {} do not suit a convolution", in[2].type(),
         in[3].type());
  if (in[3].rank() == 1) b.require_equal(in[3].dim(0), in[1].dim(0), "the zero points do not match the channels");
  return type;
}

Value IntegerConv::lower(Builder& b, const Values& in) const {
  return b.add(conv, {difference(in[0], in[2]), difference(in[1], in[3].rank() == 0 ? in[3] : along(in[3], in[1], 0))});
}

Type IntegerMatMul::infer(Builder& b, const Values& in) {
  check_zero_points(in);
  for (const int i : {0, 1}) Broadcast{in[i].shape()}.infer(b, {in[i + 2]});
  return MatMul::infer(b, alike(in));
}

Value IntegerMatMul::lower(Builder&, const Values& in) {
  const Value x = difference(in[0], in[2]);
  return matmul(x, difference(in[1], in[3]));
}

}  // namespace ferrule
