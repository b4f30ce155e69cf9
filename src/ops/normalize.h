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

/// Gives the elements along some axes a mean of 0 and a variance of 1.
Value standardize(Value x, const Sizes& axes, double epsilon);

/// Normalises each group of channels of each item of the batch. The scale and the offset have an element for each
/// channel; each may be no value.
Value group_norm(Value x, int64_t channel_axis, const Dim& groups, Value scale, Value offset, double epsilon);

inline Value instance_norm(Value x, int64_t channel_axis, Value scale, Value offset, double epsilon) {
  return group_norm(x, channel_axis, x.dim(channel_axis), scale, offset, epsilon);
}

/// (Σ|x|^p)^(1/p) over some axes, which are kept. An infinite p gives the largest magnitude, -inf the least, and 0
/// counts the elements that are not zero.
Value lp_norm(Value x, const Sizes& axes, double p);

/// Local response normalisation: x·(bias + alpha·Σx²)^-beta, summed over `size` neighbours along an axis, of which
/// (size - 1) / 2 come before the element. Formats that divide alpha by the size do so themselves.
Value local_response_norm(Value x, int64_t axis, int64_t size, double bias, double alpha, double beta);

}  // namespace ferrule
