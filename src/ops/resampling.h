#pragma once

#include "ops/gather.h"
#include "ops/whole.h"

// The composites that resizing and sampling are made of, which a back end may want whole.
namespace ferrule {

/// Makes each slice along an axis as a weighted sum of the input's. It also takes their int64 positions, as `Gather`
/// does, and their weights, both [slices, taps].
struct Resample {
  static constexpr std::string_view name = "resample";
  int axis;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return 2 * product(node.type().shape) * node.inputs[1].dim(1); }
  std::string attributes() const { return std::to_string(axis); }
};

/// `sample_at` on floats. The images' numbers and the coordinates all have the points' shape.
struct Sample : TypedByLowering<Sample> {
  static constexpr std::string_view name = "sample";
  Filter filter;
  std::optional<Border> border;

  Value lower(Builder& b, const Values& in) const;
};

}  // namespace ferrule
