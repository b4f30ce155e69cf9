#pragma once

#include "ops/copy.h"

// The named ways to move data. Each lowers to one `Copy`.
namespace ferrule {

/// Axis i of the result is axis `permutation[i]` of the input.
struct Transpose {
  static constexpr std::string_view name = "transpose";
  Axes permutation;

  Type infer(Builder&, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  std::string attributes() const { return to_string(permutation); }
  bool operator==(const Transpose&) const = default;
};

/// Along each axis, takes `sizes` elements from `starts` on, `steps` apart. Whoever adds it sees that they exist.
struct Slice {
  static constexpr std::string_view name = "slice";
  Shape starts;
  Shape sizes;
  Shape steps;

  Type infer(Builder&, const Values& in) const { return in[0].type().with(sizes); }
  Value lower(Builder& b, const Values& in) const;
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  bool uses_symbols() const { return !is_constant(starts) || !is_constant(steps); }
  std::string attributes() const { return fmt::format("from {} by {}", starts, steps); }
  bool operator==(const Slice&) const = default;
};

struct Concat {
  static constexpr std::string_view name = "concat";
  int axis;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  static Value simplify(Builder& b, const Values& in, const Type& out);
  std::string attributes() const { return std::to_string(axis); }
};

/// Repeats axes of size 1, and adds leading axes, to reach a shape.
struct Broadcast {
  static constexpr std::string_view name = "broadcast";
  Shape shape;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  static Value simplify(Builder& b, const Values& in, const Type& out);
  bool operator==(const Broadcast&) const = default;
};

/// Surrounds the first input with the second, a scalar. No amount is negative.
struct Pad {
  static constexpr std::string_view name = "pad";
  Shape before;
  Shape after;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  bool uses_symbols() const { return !is_constant(before) || !is_constant(after); }
  std::string attributes() const { return fmt::format("{}, {}", before, after); }
};

// In these functions an axis may count from the end.

Value reshape(Value x, Shape shape);
/// Like `reshape`, where one size may be -1 for "the rest", also if that is only known at run time.
Value reshape_with_rest(Value x, Shape shape);
/// Merges the axes from `begin` up to, not including, `end` into one.
Value flatten(Value x, int begin, int end);
Value squeeze(Value x, const Sizes& axes);
/// The axes are those of the result.
Value unsqueeze(Value x, const Sizes& axes);
/// Adds leading axes of size 1.
Value with_rank(Value x, int rank);

Value transpose(Value x, Axes permutation);
Value move_axis(Value x, int64_t from, int64_t to);
/// Swaps the last two axes.
Value transpose_matrices(Value x);

/// `count` elements from `start` on, which must exist.
Value narrow(Value x, int64_t axis, const Dim& start, const Dim& count);
/// Python's `x[start:stop:step]`: negative ends count from the end of the axis, and both are clamped to it.
Value slice(Value x, int64_t axis, const Dim& start, const Dim& stop, const Dim& step = 1);
Value reverse(Value x, int64_t axis);
/// Parts of these sizes, which must add up to the axis.
Values split(Value x, int64_t axis, const Shape& sizes);
/// Equal parts.
Values split_evenly(Value x, int64_t axis, int64_t parts);

Value concat(const Values& parts, int64_t axis);
/// Joins the parts along a new axis.
Value stack(const Values& parts, int64_t axis);

Value broadcast_to(Value x, Shape shape);
Value full(Builder& b, DType dtype, Shape shape, double value);
Value tile(Value x, const Shape& repeats);

/// A negative amount crops. With no value, the padding is zero.
Value pad(Value x, const Shape& before, const Shape& after, Value value = {});

}  // namespace ferrule
