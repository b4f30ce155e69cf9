#pragma once

#include <optional>

#include "ir/graph.h"

// Which values are stored, and which are computed by the steps that read them.
namespace ferrule::c {

/// Whether each element of a node's result can be computed by itself.
bool fits_nest(const Node& node);

/// The narrow integers that a value is just a wider form of, less a constant zero point.
struct Centered {
  Value integers;
  int64_t zero_point;
};
std::optional<Centered> as_centered(Value value);

/// The bytes that a value is the entries of a constant table for, or no value.
Value table_index(Value value);

/// Whether a value is a narrow one that is looked up, or widened and perhaps moved and scaled. Each reader does that
/// again.
bool is_widened(Value value);

class Fusion {
 public:
  explicit Fusion(const Graph& graph);

  /// Whether a value needs no step of its own.
  bool is_inlined(Value value) const { return roots_[value.node->id] != value.node || is_widened(value); }
  /// The convolution or matrix product among what is computed with a value, if any.
  Value product_in(Value root) const { return products_[root.node->id]; }

 private:
  std::vector<Node*> roots_;  ///< For each node, the one whose step computes it.
  Values products_;           ///< By root.
};

}  // namespace ferrule::c
