#pragma once

#include "backends/cpu/backend.h"
#include "backends/cpu/fused.h"
#include "ops/conv.h"
#include "ops/whole.h"
#include "rewrite/pattern.h"

namespace ferrule::cpu {

/// The type in which a kernel can order or add elements of a narrow one, or else that type itself.
inline DType widened(DType type) { return bits_of(type) > 16 ? type : is_float(type) ? DType::f32 : DType::i32; }

/// Whether axes in rising order are neighbours.
inline bool is_one_run(const Axes& axes) { return axes.back() - axes.front() + 1 == std::ssize(axes); }

/// Puts operators into the forms that the kernels take.
Rules shaping_rules();
Rules reduction_rules();

/// The `Linear` form of a convolution or a matmul with constant weights, with x and the weights as it takes them. The
/// input stands in for the node's own. There is none for a batch of weights.
struct Product {
  Linear op;
  Value x;
  Value weights;
};
std::optional<Product> as_product(Value result, Value input, bool is_float);

/// Whether several groups fit into a vector, and the depthwise kernel has code for the filter.
bool has_narrow_groups(const Conv& op, Value weights);

/// Whether int32 sums are of bytes less their zero point, times constant bytes.
bool is_product_of_bytes(Value sums);

/// Makes `Linear` nodes, and fuses what follows into them.
Rules linear_rules(Precision precision);

/// Makes `IntegerLinear` nodes from the lowerings of quantised operators.
Rules integer_rules();

/// Finds group norms, for before the layout is chosen.
Rules group_norm_rules();

/// A group norm over the last axis of three or more, with no transpose.
Value lower_with_channels_last(const GroupNorm& op, const Values& in);

/// Makes `Lookup` nodes.
Rules lookup_rules();

/// Whether a node is a quantised sum or product that has a kernel.
bool is_byte_binary(const Node& node);

/// Whether a node is a max pool that has a kernel for its bytes.
bool is_byte_pool(const Node& node);

/// Whether a node is a scatter, or a gather of elements or by coordinates, that is best run whole.
bool has_indexing_kernel(const Node& node);

/// A scatter that reduces elements of 16 bits, as one of a type that has a kernel, or no value.
Value scatter_in_wider_type(Builder& b, const Node& node);

/// Whether a node is a channels-first group norm that has a kernel.
bool is_norm_of_planes(const Node& node);

/// Whether a node is a composite that `reduce_kernel` serves.
bool has_reduce_kernel(const Node& node);

/// A sum or mean of a chain that only squares, as one `SquareSum`, or no value.
Value as_square_sum(const Node& node);

/// Whether a node can be a link of a `Chain`.
bool can_link(const Node& node);

/// An elementwise node as a `Chain` that has taken in the chains that only it reads, or no value if it cannot be one.
Value chained(Builder& b, const Node& node);

}  // namespace ferrule::cpu
