#pragma once

#include <functional>

#include "ir/builder.h"

namespace ferrule {

/// Looks at a node that was just added, and returns values to replace its results, or none. The node's inputs are
/// already rewritten, and `result_of(input).readers` tells whether anything else reads them.
using Rewrite = std::function<Values(Builder&, Node&)>;

/// Builds the graph again, bodies included, offering each node to `rewrite` until it has nothing more to change. Names
/// pass to the replacements, and so do the sources of the nodes that they make needless.
Graph rewrite(const Graph& graph, const Rewrite& rewrite);

/// Replaces composites by their lowerings, down to primitives and the nodes that `keep` wants whole.
Graph lower(const Graph& graph, const std::function<bool(const Node&)>& keep = {});

/// Whether a condition holds for every node, those in bodies included.
bool all_nodes(const Graph& graph, const std::function<bool(const Node&)>& condition);

/// Puts each of a node's bodies through a pass.
std::vector<Body> transform_bodies(const Node& node, const std::function<Graph(const Graph&)>& pass);

}  // namespace ferrule
