#pragma once

#include "ir/graph.h"

namespace ferrule {

/// Turns every convolution and pool to one layout, and moves transposes toward the graph's outputs, where they meet
/// and cancel. The graph's own inputs and outputs keep their layout.
Graph with_layout(const Graph& graph, bool channels_last);

}  // namespace ferrule
