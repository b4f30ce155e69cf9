#pragma once

#include "ir/graph.h"

namespace ferrule::serve {

/// Proves that a graph treats the rows of its inputs apart, so that requests joined along the first axis get the
/// answers that each would get alone. What it cannot prove, it denies.
class RowAnalysis {
 public:
  explicit RowAnalysis(const Graph& graph);

  /// Why inputs of these shapes cannot be joined into batches of up to `most_rows`; or nothing if they can, and then
  /// each output holds an equal share for each row, in order along its first axis. The first sizes are ignored.
  std::optional<std::string> obstacle(const std::vector<Sizes>& shapes, int most_rows) const;

 private:
  Graph graph_;
};

}  // namespace ferrule::serve
