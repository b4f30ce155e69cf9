#pragma once

#include "ir/builder.h"

namespace ferrule {

/// [..., M, K] times [..., K, N]. Leading axes broadcast.
struct MatMul {
  static constexpr std::string_view name = "matmul";

  static Type infer(Builder& b, const Values& in);
  static void eval(Eval& e);
  static Dim work(const Node& node) { return 2 * product(node.type().shape) * node.inputs[0].dim(-1); }
};

/// NumPy's `matmul`, which also takes vectors.
Value matmul(Value x, Value y);

}  // namespace ferrule
