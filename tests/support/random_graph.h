#pragma once

#include "support/tensors.h"

namespace ferrule::testing {

/// A valid graph of well-conditioned float32 operators, drawn from a seed. Its one input is [batch, channels, height,
/// width], and for odd seeds its batch and height are open.
class RandomGraph {
 public:
  /// Large graphs have values that do not fit in a cache, and few nodes.
  RandomGraph(uint32_t seed, bool is_large);

  const Graph& graph() const { return graph_; }
  /// Open sizes differ from one call to the next.
  Tensor draw_input();

 private:
  int64_t draw(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  int draw_axis(Value x) { return static_cast<int>(draw(0, x.rank() - 1)); }
  Value draw_partner(Value x);
  Value draw_window(Value x);
  Value draw_movement(Value x);
  Value draw_node(Value x);

  std::mt19937 random_;
  int64_t side_;
  Values values_;
  Graph graph_;
};

}  // namespace ferrule::testing
