#pragma once

#include <array>

#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/pool.h"
#include "ops/quantize.h"

// Operators from quantised integers to quantised integers. Each carries its scales and its rounding rule, and lowers to
// integer primitives. Only weights may have a scale and a zero point for each output channel.
namespace ferrule {

/// What a quantised operator makes.
struct QuantizedResult {
  DType dtype;
  Quantization quantization;
  Rounding rounding;
  /// A fused activation narrows the range, which is otherwise the type's.
  int64_t low = INT32_MIN;
  int64_t high = INT32_MAX;

  /// The step from sums whose unit is `factors` times the result's.
  Requantize from_sums(std::vector<double> factors, int axis = 0) const;
};

/// Takes the input, weights as `Conv` does, and perhaps a bias, whose scale is the input's times the weights'. Sums
/// have the bias's type, int32 or int64; with no bias they are int32 for an 8-bit input.
struct QuantizedConv {
  static constexpr std::string_view name = "quantized_conv";
  Conv conv;
  Quantization input;
  Quantization weights;  ///< Its axis is 0.
  QuantizedResult result;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  /// The step from the sums to the result.
  Requantize last_step() const;
  static Dim work(const Node& node) { return Conv::work(node); }
  std::string attributes() const { return conv.attributes(); }
};

/// Takes [..., M, K], weights [..., K, N], and perhaps a bias [N] as `QuantizedConv` does.
struct QuantizedMatMul {
  static constexpr std::string_view name = "quantized_matmul";
  Quantization input;
  Quantization weights;  ///< Its axis is the last.
  QuantizedResult result;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  Requantize last_step() const;
  static Dim work(const Node& node);
};

/// Adds, subtracts or multiplies two tensors that broadcast.
struct QuantizedBinary {
  static constexpr std::string_view name = "quantized_binary";
  Binary::Kind kind;
  Quantization first;
  Quantization second;
  QuantizedResult result;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  /// In fixed point, each side of a sum is multiplied by the headroom and goes to a common unit, so much finer than
  /// either that their own roundings hardly count. The third step takes the sum to the result.
  static double headroom_for(DType input) { return bits_of(input) <= 8 ? 0x1p20 : 0x1p15; }
  std::array<Requantize, 3> sum_steps(DType input) const;
  Requantize product_step() const;
  static Dim work(const Node& node) { return product(node.type().shape); }
  std::string attributes() const { return Binary{kind}.attributes(); }
};

/// In fixed point, the integers are pooled as they are, and a mean's ties go away from zero. That needs `max` or
/// `mean`, and the same quantisation on both sides.
struct QuantizedPool {
  static constexpr std::string_view name = "quantized_pool";
  Pool pool;
  Quantization input;
  QuantizedResult result;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  Dim work(const Node& node) const { return pool.work(node); }
  std::string attributes() const { return pool.attributes(); }
};

/// If `op` is one of the above, adds its spelling as dequantise, float operator, quantise, which agrees with it within
/// one step. Otherwise returns no value.
Value spell_with_floats(const Op& op, const Values& in);

// These two give int32 sums of 8-bit operands, whose zero points may be computed in the run. They take the input, the
// weights, and a zero point of each.

/// The input's zero point is a scalar. The weights' is a scalar or has an entry for each output channel.
struct IntegerConv {
  static constexpr std::string_view name = "integer_conv";
  Conv conv;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return Conv::work(node); }
  std::string attributes() const { return conv.attributes(); }
};

/// Each zero point broadcasts to its operand.
struct IntegerMatMul {
  static constexpr std::string_view name = "integer_matmul";

  static Type infer(Builder& b, const Values& in);
  static Value lower(Builder& b, const Values& in);
  static Dim work(const Node& node) { return QuantizedMatMul::work(node); }
};

}  // namespace ferrule
