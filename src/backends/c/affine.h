#pragma once

#include "backends/c/fusion.h"

namespace ferrule::c {

/// A soft `Quantize` of an integer that was scaled and moved by constants, and perhaps clamped, as one product and sum
/// in fixed point. That settles every result but those near a tie.
struct Affine {
  Value integers;
  Tensor multipliers;  ///< With 32 bits of fraction, as are the next two. They broadcast to the integers.
  Tensor offsets;      ///< They have a half added.
  int64_t error;       ///< The most that the steps' rounding moves a result in range.
  int64_t low;         ///< Before the zero point is added.
  int64_t high;

  static std::optional<Affine> of(Value quantized, const Fusion& fusion);
};

/// The most that some roundings to float32 move a number of this size, in units of 2^-32, with room to spare.
int64_t rounding_error(size_t roundings, double size);

}  // namespace ferrule::c
