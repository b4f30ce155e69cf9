#pragma once

#include <span>

#include "ops/quantize.h"

// Chooses scales and zero points.
namespace ferrule {

/// How the values of one tensor are spread. It sees all the samples once for their extent, and then once to count them.
class Spread {
 public:
  void widen(std::span<const float> values);
  void count(std::span<const float> values);

  /// The uint8 range that covers every value.
  Quantization whole() const { return between(low_, high_); }
  /// The uint8 range with the least squared error, which gives up rare values for finer steps.
  Quantization best() const;

 private:
  static constexpr int kBins = 2048;

  static Quantization between(double low, double high);
  double squared_error(const Quantization& range) const;

  float low_ = 0;
  float high_ = 0;
  static constexpr int kSpareBins = 8;
  std::vector<int64_t> counts_ = std::vector<int64_t>(kBins + kSpareBins);
};

/// Weights as signed integers, with what gives them back.
struct QuantizedWeights {
  Tensor codes;
  Tensor scales;
  Granularity granularity;
  double error;  ///< Relative, in the L2 norm.
};

/// Symmetric scales with the least squared error, one for each index of `output_axis`. For a matrix, `block` splits
/// each further along the other axis. No scale is less than its entry of `floors`, if there are any.
QuantizedWeights quantize_weights(const Tensor& weights, int output_axis, DType to, int64_t block = 0,
                                  std::span<const double> floors = {});

}  // namespace ferrule
