#pragma once

#include "ops/reduce.h"

namespace ferrule {

/// The least and the largest of all elements, as scalars, which a back end may find in one pass.
struct Extremes {
  static constexpr std::string_view name = "extremes";

  static Types infer(Builder& b, const Values& in) { return types_of(lower(b, in)); }
  static Values lower(Builder& /*b*/, const Values& in) {
    const Sizes axes = axes_from(in[0], 0);
    return {reduce(Reduce::Kind::min, in[0], axes, false), reduce(Reduce::Kind::max, in[0], axes, false)};
  }
  static Dim work(const Node& node) { return 2 * product(node.inputs[0].shape()); }
};

}  // namespace ferrule
