#pragma once

#include "ops/reduce.h"

namespace ferrule {

/// How an update joins what is already in its place. With none it replaces that, and the last of several wins.
using Reduction = std::optional<Reduce::Kind>;

/// The inverse of `Gather`: takes the data, indices into its `axis`, and updates of the shape that `Gather` would give.
/// An index may count from the end; one that is out of range is an error.
struct Scatter {
  static constexpr std::string_view name = "scatter";
  int axis;
  Reduction reduction;

  Type infer(Builder& b, const Values& in) const;
  void eval(Eval& e) const;
  std::string attributes() const { return std::to_string(axis); }
};

/// Also takes the mean, which counts the old element once and rounds integers down.
Value scatter(Value x, Value indices, Value updates, int64_t axis, Reduction reduction = {});

/// The inverses of `gather_elements` and `gather_nd`.
Value scatter_elements(Value x, Value indices, Value updates, int64_t axis, Reduction reduction = {});
Value scatter_nd(Value x, Value indices, Value updates, Reduction reduction = {});

/// A tensor of zeros with the updates added in, or for booleans or-ed in.
Value scatter_into_zeros(const Shape& shape, Value indices, Value updates);

/// The number of rows that some indices reach: one more than the largest.
Dim rows_reached(Value indices);

/// Reduces the items of `x` that have the same id into `count` rows. `ids` has the leading axes of `x`, and an item
/// with a negative id is left out. A row with no item is `empty`.
Value reduce_segments(Reduce::Kind kind, Value x, Value ids, const Dim& count, double empty = 0);

}  // namespace ferrule
