#pragma once

#include "ir/builder.h"

namespace ferrule {

/// Turns every convolution and pool to one layout, and moves transposes toward the graph's outputs, where they meet
/// and cancel. The graph's own inputs and outputs keep their layout.
Graph with_layout(const Graph& graph, bool channels_last);

/// A convolution or pool in the wanted layout, between two transposes. No value for any other node, or if it has it.
Value in_layout(Builder& b, const Node& node, bool channels_last);

}  // namespace ferrule
