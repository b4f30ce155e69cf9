#pragma once

#include "ir/builder.h"

namespace ferrule {

/// NumPy's `take`: the indices' axes stand in the place of `axis`. An index may count from the end; one that is out of
/// range is an error.
struct Gather {
  static constexpr std::string_view name = "gather";
  int axis;

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  std::string attributes() const { return std::to_string(axis); }
  bool operator==(const Gather&) const = default;
};

Value gather(Value x, Value indices, int64_t axis);

/// Like `gather`, where the first `batch_axes` axes are shared: each item of the batch has its own indices.
Value gather_batched(Value x, Value indices, int64_t axis, int64_t batch_axes);

/// One element for each index, which replaces the coordinate along `axis` in its own position.
Value gather_elements(Value x, Value indices, int64_t axis);

/// The last axis of `indices` holds coordinates, into the axes of `x` that follow the shared batch axes.
Value gather_nd(Value x, Value indices, int64_t batch_axes = 0);

/// Reverses the first `lengths[i]` steps of item i of the batch.
Value reverse_sequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis);

/// The rows that `gather_elements` reads, once as many leading axes of `x` are flattened as the result has. Each index
/// is checked against its own axis.
Value element_offsets(Value x, Value indices, int64_t axis);

/// The rows that `gather_nd` reads, once the indexed axes of `x` are flattened. Each coordinate is checked.
Value row_offsets(Value x, Value indices, int64_t batch_axes);

/// Turns an index that may count from the end into one that counts from the start, or fails.
inline int64_t checked_index(int64_t index, int64_t size) {
  expect(index >= -size && index < size, "the index {} is out of range for a size of {}", index, size);
  return index < 0 ? index + size : index;
}

}  // namespace ferrule
