#pragma once

#include <span>

#include "ops/quantize.h"

namespace ferrule {

/// How the values of one tensor are spread, from which its scale and zero point are chosen. It sees each value once:
/// the bins reach a power of two to either side of zero, and are merged when a value lies beyond.
class Spread {
 public:
  void add(std::span<const float> values);
  /// Fails if a value was NaN or infinite. Nothing else may be called then.
  void expect_finite() const;

  /// The uint8 range that covers every value.
  Quantization whole() const;
  /// The uint8 range with the least squared error, which gives up rare values for finer steps.
  Quantization best() const;

 private:
  static constexpr int kSide = 2048;  ///< The bins on each side of zero.
  static constexpr int kSpareBins = 16;

  void widen(std::span<const float> values);
  void reach(int exponent);
  void count(std::span<const float> values);

  float low_ = 0;
  float high_ = 0;
  int exponent_ = -64;
  std::vector<int64_t> counts_ = std::vector<int64_t>(2 * kSide + kSpareBins);
};

}  // namespace ferrule
