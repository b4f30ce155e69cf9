#pragma once

#include "ir/builder.h"

// The primitives that order elements. All indices are int64.
namespace ferrule {

/// The first `count` elements along an axis in sorted order, and their indices. Equal elements keep their order, and
/// NaN counts as the largest.
struct Sort {
  static constexpr std::string_view name = "sort";
  int axis;
  Dim count;
  bool descending;

  Types infer(Builder& b, const Values& in) const;
  void eval(Eval& e) const;
  std::string attributes() const { return fmt::format("{}{}", axis, descending ? ", descending" : ""); }
};

/// The index of the first largest or least element along an axis, which stays with size 1. A NaN always wins.
struct ArgReduce {
  static constexpr std::string_view name = "arg_reduce";
  int axis;
  bool largest;

  Type infer(Builder& b, const Values& in) const;
  void eval(Eval& e) const;
  static Dim work(const Node& node) { return product(node.inputs[0].shape()); }
  std::string attributes() const { return fmt::format("{}, {}", largest ? "max" : "min", axis); }
};

/// Groups the equal rows of a matrix. Gives the first row of each group, the group of each row, and the groups' sizes.
/// Groups are in rising order if `sorted`, and else in the order in which they appear.
struct Unique {
  static constexpr std::string_view name = "unique";
  Dim groups;
  bool sorted;

  Types infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
  Shape defines() const { return {groups}; }
};

struct Sorted {
  Value values;
  Value indices;
};

Sorted top_k(Value x, int64_t axis, const Dim& count, bool largest = true);
inline Sorted sort(Value x, int64_t axis, bool descending = false) { return top_k(x, axis, x.dim(axis), descending); }

/// With `last`, the last of equal elements wins.
Value arg_reduce(Value x, int64_t axis, bool largest, bool keep_dims, bool last = false);

/// The distinct slices of `x` along an axis, followed by the three results of `Unique`.
Values unique(Value x, int64_t axis, bool sorted);

}  // namespace ferrule
