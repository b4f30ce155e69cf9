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

/// Turns an index that may count from the end into one that counts from the start, or fails.
inline int64_t checked_index(int64_t index, int64_t size) {
  expect(index >= -size && index < size, "the index {} is out of range for a size of {}", index, size);
  return index < 0 ? index + size : index;
}

}  // namespace ferrule
