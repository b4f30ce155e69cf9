#pragma once

#include "ir/builder.h"

namespace ferrule {

/// The int64 positions of the true elements of a boolean vector.
struct NonZero {
  static constexpr std::string_view name = "nonzero";
  Dim count;

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
  Shape defines() const { return {count}; }
};

/// The row-major offsets of the elements that are not zero.
Value nonzero_offsets(Value x);

/// The coordinates of the elements that are not zero, as [count, rank].
Value nonzero(Value x);

/// The slices along an axis at which a vector is true. The vector may be shorter than the axis.
Value compress(Value x, Value condition, int64_t axis);

}  // namespace ferrule
