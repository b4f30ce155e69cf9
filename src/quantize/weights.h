#pragma once

#include <span>

#include "ops/quantize.h"

namespace ferrule {

/// Weights as signed integers, with what gives them back.
struct QuantizedWeights {
  Tensor codes;
  Tensor scales;
  Granularity granularity;
  double error;  ///< Relative, in the L2 norm.
};

/// Rounds a float32 constant, with the symmetric scale of least squared error for each index of `output_axis`. For a
/// matrix, `block` splits each further along the other axis. No scale is less than its entry of `floors`, if there are
/// any.
QuantizedWeights quantize_weights(Value weights, int output_axis, DType to, int64_t block = 0,
                                  std::span<const double> floors = {});

}  // namespace ferrule
