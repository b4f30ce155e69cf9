#pragma once

#include "ops/elementwise.h"

// Counting, and the tensors that are made by comparing counts.
namespace ferrule {

/// The vector start + i·step, for two scalars.
struct Iota {
  static constexpr std::string_view name = "iota";
  Dim count;

  Type infer(Builder&, const Values& in) const;
  static void eval(Eval& e);
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  bool operator==(const Iota&) const = default;
};

/// 0, 1, ..., count - 1.
Value iota(Builder& b, const Dim& count, DType dtype = DType::i64);

/// Python's `range`, for scalars of any numeric type.
Value range(Value start, Value limit, Value step);

/// The int64 positions along one axis of `x`, shaped to broadcast against it.
Value positions(Value x, int64_t axis);

/// A size as a scalar of the same element type as `x`.
inline Value size_like(Value x, const Dim& size) { return cast(x.builder().size(size), x.dtype()); }

/// Inserts an axis of `depth` elements, which are `on` at the index and `off` elsewhere. An index outside [0, depth)
/// selects none.
Value one_hot(Value indices, const Dim& depth, int64_t axis, Value on, Value off);

/// Ones on the diagonal that lies `diagonal` columns right of the main one.
Value eye(Builder& b, DType dtype, const Dim& rows, const Dim& columns, const Dim& diagonal = 0);

/// Keeps each matrix's upper or lower triangle, up to and including a diagonal, and makes the rest zero.
Value triangle(Value x, bool upper, const Dim& diagonal = 0);

/// Replaces the main diagonal of each matrix.
Value set_diagonal(Value x, Value diagonal);

/// For each element, the int32 number of boundaries that it is not below.
Value bucketize(Value x, const std::vector<double>& boundaries);

}  // namespace ferrule
