#pragma once

#include "ops/reduce.h"

namespace ferrule {

/// Each element becomes the reduction of itself and those before it along an axis.
struct Cumulate {
  static constexpr std::string_view name = "cumulate";
  Reduce::Kind kind;  ///< Any but the mean.
  int axis;
  /// Whether the elements and the totals of a sum are given by their logarithms.
  bool logarithm = false;

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
  Value simplify(Builder&, const Values& in, const Type& out) const { return out.shape[axis] == 1 ? in[0] : Value(); }
  static Dim work(const Node& node) { return product(node.type().shape); }
  std::string attributes() const { return std::to_string(axis); }
};

struct ScanOptions {
  bool exclusive = false;  ///< Leaves each element out of its own total.
  bool reverse = false;    ///< Runs from the end of the axis.
  bool logarithm = false;  ///< As in `Cumulate`.
};

/// A `Cumulate` that is exclusive or runs in reverse.
struct Scan {
  static constexpr std::string_view name = "scan";
  Cumulate op;
  ScanOptions options;

  Type infer(Builder& b, const Values& in) const { return op.infer(b, in); }
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return Cumulate::work(node); }
};

/// Running sums, products, minima or maxima.
Value cumulate(Reduce::Kind kind, Value x, int64_t axis, const ScanOptions& options = {});

}  // namespace ferrule
