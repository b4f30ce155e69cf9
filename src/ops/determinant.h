#pragma once

#include "ir/builder.h"

namespace ferrule {

/// The determinant of each matrix of [..., n, n].
struct Determinant {
  static constexpr std::string_view name = "determinant";

  static Type infer(Builder& b, const Values& in);
  static void eval(Eval& e);
};

inline Value determinant(Value x) { return x.builder().add(Determinant{}, {x}); }

}  // namespace ferrule
