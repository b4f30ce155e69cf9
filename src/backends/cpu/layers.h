#pragma once

#include "backends/cpu/kernels.h"
#include "ops/pool.h"
#include "rewrite/pattern.h"

// Recurrences, resampling, patches and sorts. Each function that makes a kernel gives null for a node that it has none
// for.
namespace ferrule::cpu {

/// A channels-first pool or convolution of float32, over up to three axes, that is to stay in that layout.
struct Planar {
  static constexpr std::string_view name = "planar";
  Op op;

  Types infer(Builder& b, const Values& in) const { return op->infer(b, in); }
  Values lower(Builder& b, const Values& in) const { return b.add_node(op, in); }
  Dim work(const Node& node) const { return op->work(node); }
  std::string attributes() const { return op->attributes(); }
};

/// The axes of a window that slides over `picture` and stops at `places`, from the axis `first` of both on.
std::vector<simd::Axis> axes_of(const Window& window, const View& picture, const View& places, int first,
                                Bindings& sizes);

/// Whether a node is a `Recurrence` that has a kernel, and the bytes of its packed weights.
bool is_tuned_recurrence(const Node& node);
int64_t recurrence_weight_bytes(const Node& node);
std::unique_ptr<Kernel> recurrence_kernel(const Node& node, WeightStore& store);

std::unique_ptr<Kernel> resampling_kernel(const Node& node);
std::unique_ptr<Kernel> patch_kernel(const Node& node);
std::unique_ptr<Kernel> planar_kernel(const Node& node);
std::unique_ptr<Kernel> sort_kernel(const Node& node);

/// Whether a node is a convolution that `patch_kernel` serves, with weights that need not be constant.
bool is_plain_depthwise(const Node& node);

/// Whether a node is a composite that has one of these kernels.
bool has_layer_kernel(const Node& node);

/// What a node is better done as, in place of itself or of its lowering, or no values.
Values lower_layer(Builder& b, const Node& node);

/// The same for a node that makes a sequence.
Value without_copying_items(Builder& b, const Node& node);

/// Whether a window is small, and touches the picture in all its places.
bool is_modest(const Window& window, const Shape& overhang);

/// A window over some of the axes of another, with the channels last.
Window over_axes(const Window& window, const Axes& axes);

/// What a pool does along one of its axes, and whether a pass for each axis is quicker than one for all.
Pool along_one_axis(Pool op, int axis);
bool is_quicker_axis_by_axis(const Window& window);

/// Makes `Planar` nodes in this graph or in one that is rewritten from it, before the layout is chosen or after.
Rules planar_rules(const Graph& graph);

/// For before the layout is chosen.
Rules volume_rules();

Rules layer_rules();

}  // namespace ferrule::cpu
