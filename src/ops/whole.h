#pragma once

#include "ops/sample.h"
#include "ops/scatter.h"

// Composites that no back end runs whole. They are nodes only so that a converted model can have each as one operator.
// Each is added by the function that its comment names, and is lowered beside it.
namespace ferrule {

/// The type of a composite whose lowering makes all its checks.
template <class Composite>
struct TypedByLowering {
  Type infer(Builder& b, const Values& in) const { return static_cast<const Composite*>(this)->lower(b, in).type(); }
};

/// `gather_elements`
struct GatherElements : TypedByLowering<GatherElements> {
  static constexpr std::string_view name = "gather_elements";
  int axis;

  Value lower(Builder&, const Values& in) const;
};

/// `gather_nd`
struct GatherRows : TypedByLowering<GatherRows> {
  static constexpr std::string_view name = "gather_nd";
  int64_t batch_axes;

  Value lower(Builder&, const Values& in) const;
};

/// `scatter_elements`
struct ScatterElements : TypedByLowering<ScatterElements> {
  static constexpr std::string_view name = "scatter_elements";
  int axis;
  Reduction reduction;

  Value lower(Builder&, const Values& in) const;
};

/// `scatter_nd`
struct ScatterRows : TypedByLowering<ScatterRows> {
  static constexpr std::string_view name = "scatter_nd";
  Reduction reduction;

  Value lower(Builder&, const Values& in) const;
};

/// `group_norm` with a scale and an offset.
struct GroupNorm : TypedByLowering<GroupNorm> {
  static constexpr std::string_view name = "group_norm";
  int axis;
  Dim groups;
  double epsilon;

  Value lower(Builder&, const Values& in) const;
};

/// `local_response_norm`
struct ResponseNorm : TypedByLowering<ResponseNorm> {
  static constexpr std::string_view name = "response_norm";
  int axis;
  int64_t size;
  double bias, alpha, beta;

  Value lower(Builder&, const Values& in) const;
};

/// `grid_sample`
struct GridSample : TypedByLowering<GridSample> {
  static constexpr std::string_view name = "grid_sample";
  Filter filter;
  std::optional<Border> border;
  bool align_corners;

  Value lower(Builder& b, const Values& in) const;
};

/// Drops those of some open axes that turn out to have size 1. A graph has fixed ranks, so here all of them must.
struct SqueezeOnes : TypedByLowering<SqueezeOnes> {
  static constexpr std::string_view name = "squeeze_ones";
  Sizes axes;

  Value lower(Builder&, const Values& in) const;
};

}  // namespace ferrule
