#pragma once

#include "formats/onnx/node_reader.h"

// What the families of quantised operators share.
namespace ferrule::onnx {

/// Quantised numbers with their scale and their zero point, which may be no value.
struct Scaled {
  Value integers;
  Value scale;
  Value zero_point;

  /// Three inputs in a row.
  static Scaled at(NodeReader& n, size_t first) { return {n.input(first), n.input(first + 1), n.optional(first + 2)}; }
  /// The zero point, as a scalar if there is at most one.
  Value zero() const;
};

/// The uint8 numbers that span the range of `x` and zero.
Scaled quantize_dynamically(Value x);

/// The int32 product of two matrices or vectors. A vector of zero points runs along the rows of `x`, or the columns of
/// `y`.
Value integer_product(const Scaled& x, const Scaled& y);

/// The same product as floats.
Value real_product(const Scaled& x, const Scaled& y);

}  // namespace ferrule::onnx
