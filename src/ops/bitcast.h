#pragma once

#include "ir/builder.h"

namespace ferrule {

/// Reads the bits of a tensor as another numeric type. An element that is n times as wide is a last axis of size n on
/// the other side, low part first.
struct Bitcast {
  static constexpr std::string_view name = "bitcast";
  DType to;

  Type infer(Builder& b, const Values& in) const;
  static void eval(Eval& e);
  bool operator==(const Bitcast&) const = default;
};

Value bitcast(Value x, DType to);

}  // namespace ferrule
