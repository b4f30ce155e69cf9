#pragma once

#include "ir/builder.h"

namespace ferrule {

/// Reduces some axes to size 1. Over no elements, `min` and `max` give the type's far end and `mean` gives NaN. Over
/// booleans, they are "all" and "any".
struct Reduce {
  enum class Kind : uint8_t { sum, mean, product, min, max };
  static constexpr std::string_view name = "reduce";
  Kind kind;
  Axes axes;  ///< In rising order.

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  static Dim work(const Node& node) { return product(node.inputs[0].shape()); }
  std::string attributes() const;
  bool operator==(const Reduce&) const = default;
};

/// Axes may count from the end and repeat; with none, nothing is reduced.
Value reduce(Reduce::Kind kind, Value x, const Sizes& axes, bool keep_dims = true);

inline Value sum(Value x, const Sizes& axes) { return reduce(Reduce::Kind::sum, x, axes); }
inline Value mean(Value x, const Sizes& axes) { return reduce(Reduce::Kind::mean, x, axes); }

/// The axes of `x` from `first` on.
Sizes axes_from(Value x, int64_t first);

}  // namespace ferrule
