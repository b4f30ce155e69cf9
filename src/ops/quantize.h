#pragma once

#include "ir/builder.h"

// The ways into and out of quantised numbers, where an element q stands for scale · (q - zero point).
namespace ferrule {

/// Which elements share a scale and a zero point. A scalar serves the whole tensor. Otherwise they are vectors along
/// `axis`; or, with a `block`, they have the tensor's shape but one entry for so many elements along `axis`.
struct Granularity {
  int axis = 0;
  int64_t block = 0;

  bool operator==(const Granularity&) const = default;
};

/// x / scale + zero point, in an integer or narrow floating-point type. Takes floats, a scale and perhaps a zero point.
struct Quantize {
  static constexpr std::string_view name = "quantize";
  DType to;
  Granularity granularity = {};
  bool ties_away = false;  ///< From zero. Otherwise ties go to even, before the zero point is added.
  bool saturate = true;    ///< Whether narrow floats stop at their largest finite value. Integers always do.

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return product(node.type().shape); }
  bool operator==(const Quantize&) const = default;
};

/// (x - zero point) · scale. Takes quantised numbers, a scale and perhaps a zero point.
struct Dequantize {
  static constexpr std::string_view name = "dequantize";
  static constexpr bool stays_formula = true;  // Small weights and biases must still be seen to be integers.
  DType to = DType::f32;
  Granularity granularity = {};

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return product(node.type().shape); }
  bool operator==(const Dequantize&) const = default;
};

/// In these two the zero point may be no value, the axis may count from the end, and a lone scale may have any rank.
Value quantize(Value x, Value scale, Value zero_point, Quantize op);
Value dequantize(Value x, Value scale, Value zero_point, Dequantize op = {});

/// Scales and zero points that are known while building. Each list has one entry, or one for each index of `axis`.
struct Quantization {
  std::vector<float> scales = {1};
  Sizes zero_points = {0};
  int axis = 0;

  bool is_per_tensor() const { return scales.size() == 1 && zero_points.size() == 1; }
  /// Fails unless the scales are finite and not negative, and the lists suit a tensor of this type.
  void validate(Builder& b, const Type& type) const;
  bool operator==(const Quantization&) const = default;
};

Value quantize(Value x, DType to, const Quantization& quantization, bool ties_away = false);
Value dequantize(Value x, const Quantization& quantization);

/// TensorFlow's rounding of floats to 2^bits levels, or one fewer in a narrow range, from about `low` to `high`. The
/// range is first nudged, so that zero is a level.
Value fake_quantize(Value x, Value low, Value high, int64_t bits, bool narrow_range);

/// `x` less its zero points, in a wider integer type.
Value centered(Value x, const Quantization& quantization, DType to);

/// How an integer is multiplied by a real factor.
enum class Rounding : uint8_t {
  /// ONNX's: the product is a float32, and its ties go to even.
  float_product,
  /// TFLite Micro's, by `FixedPoint`. An int32 is rounded twice: ties go up after the multiplication, and away from
  /// zero
  /// after the shift. An int64 is multiplied by the factor's upper 16 bits and rounded once, with ties up.
  fixed_point,
};

/// A factor as multiplier · 2^(exponent - 31), where the multiplier is 0 or in [2^30, 2^31).
struct FixedPoint {
  int32_t multiplier;
  int exponent;

  static FixedPoint of(double factor);
};

/// Multiplies int32 or int64 sums by real factors, rounds, adds a zero point, and clamps to [low, high].
struct Requantize {
  static constexpr std::string_view name = "requantize";
  Rounding rounding;
  std::vector<double> factors;  ///< One, or one for each index of `axis`.
  int axis = 0;
  DType to = DType::i32;
  int64_t zero_point = 0;
  int64_t low = INT32_MIN;
  int64_t high = INT32_MAX;

  Type infer(Builder& b, const Values& in) const;
  void eval(Eval& e) const;
  static Dim work(const Node& node) { return product(node.type().shape); }
  bool operator==(const Requantize&) const = default;
};

inline Value requantize(Value sums, Requantize op) { return sums.builder().add(std::move(op), {sums}); }

}  // namespace ferrule
