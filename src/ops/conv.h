#pragma once

#include "ops/window.h"

namespace ferrule {

/// Takes the input, weights [outputs, inputs / groups, kernel...] in either layout, and perhaps a bias [outputs].
struct Conv {
  static constexpr std::string_view name = "conv";
  Window window;
  int64_t groups = 1;

  Type infer(Builder& b, const Values& in) const;
  void eval(Eval& e) const;
  static Dim work(const Node& node);
  std::string attributes() const { return fmt::format("{} groups {}", to_string(window), groups); }
};

/// The bias may be no value.
Value conv(Value x, Value weights, Value bias, Window window, int64_t groups = 1);

}  // namespace ferrule
