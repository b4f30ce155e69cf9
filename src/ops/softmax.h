#pragma once

#include "ir/builder.h"

namespace ferrule {

struct Softmax {
  static constexpr std::string_view name = "softmax";
  int axis;
  bool logarithm = false;

  static Type infer(Builder&, const Values& in);
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return 4 * product(node.type().shape); }
  std::string attributes() const { return fmt::format("{}{}", axis, logarithm ? ", logarithm" : ""); }
};

Value softmax(Value x, int64_t axis);
Value log_softmax(Value x, int64_t axis);

/// log Σ exp(x) over some axes, which are kept.
Value log_sum_exp(Value x, const Sizes& axes);

}  // namespace ferrule
