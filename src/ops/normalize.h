#pragma once

#include "ir/builder.h"

namespace ferrule {

/// Gives each vector along the last axis a mean of 0 and a variance of 1, then applies a scale and an offset, two
/// vectors of that length. If not `centered`, the mean stays and the root mean square becomes 1.
struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  double epsilon;
  bool centered = true;

  static Type infer(Builder& b, const Values& in);
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return 6 * product(node.type().shape); }
  std::string attributes() const { return fmt::format("{:g}{}", epsilon, centered ? "" : ", not centered"); }
};

/// Normalises over the axes from `first_axis` on. The scale and the offset broadcast to `x`; each may be no value.
Value layer_norm(Value x, int64_t first_axis, Value scale, Value offset, const LayerNorm& op);

/// A vector, reshaped to broadcast along one axis of `x`.
Value along(Value vector, Value x, int64_t axis);

/// Normalises by given statistics, all vectors along `axis`: one multiplication and one addition.
Value batch_norm(Value x, int64_t axis, Value scale, Value offset, Value mean, Value variance, double epsilon);

}  // namespace ferrule
