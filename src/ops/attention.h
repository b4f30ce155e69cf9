#pragma once

#include "ir/builder.h"

namespace ferrule {

/// softmax(scale · Q·Kᵀ + bias) · V, for Q [..., queries, depth], K [..., keys, depth] and V [..., keys, width], whose
/// leading axes broadcast. The bias is optional, and broadcasts to [..., queries, keys].
struct Attention {
  static constexpr std::string_view name = "attention";
  double scale;
  /// Whether a query whose weights would be NaN, as when all its keys are masked with -inf, gives zeros.
  bool zero_nan_rows = false;

  static Type infer(Builder& b, const Values& in);
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node);
  std::string attributes() const { return fmt::format("{:g}", scale); }
};

Value attention(Value queries, Value keys, Value values, Value bias, const Attention& op);

}  // namespace ferrule
