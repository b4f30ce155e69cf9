#pragma once

#include "ir/builder.h"

namespace ferrule {

/// What lies beyond the ends of an axis that holds `a b c`.
enum class Border : uint8_t {
  edge,       ///< a a | a b c | c c
  reflect,    ///< c b | a b c | b a
  symmetric,  ///< b a | a b c | c b
  wrap,       ///< b c | a b c | a b
};

/// Pads a tensor with its own elements, by any amounts that are not negative.
struct Extend {
  static constexpr std::string_view name = "extend";
  Border border;
  Shape before;
  Shape after;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  bool uses_symbols() const { return !is_constant(before) || !is_constant(after); }
  std::string attributes() const { return fmt::format("{}, {}", before, after); }
};

/// A negative amount crops, before the other end is padded.
Value extend(Value x, const Shape& before, const Shape& after, Border border);

/// The positions in [0, size) whose elements also stand at these int64 positions.
Value fold_positions(Value positions, const Dim& size, Border border);

}  // namespace ferrule
