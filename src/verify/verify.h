#pragma once

#include <optional>

#include "ir/eval.h"

// Holds one run of a network to another, and finds the layer where they part.
namespace ferrule {

/// One of the two runs.
struct Trial {
  const Graph& graph;  ///< A portable graph, whose values have the names of the user's file.
  Tensors inputs;
  std::function<std::unique_ptr<Executable>(const Graph&)> compile;
};

/// How far a tensor is from what it should be.
struct Difference {
  std::string tensor;
  std::string node;      ///< That makes it, in the terms of the user's file.
  double error = 0;      ///< Relative L2. Infinite if the types, the NaNs or the infinities differ.
  std::string mismatch;  ///< Why it is infinite.
  bool agrees = true;
  bool has_nan = false;
};

struct Verdict {
  double tolerance = 0;
  std::vector<Difference> outputs;
  size_t layers = 0;  ///< The tensors that both runs have, and that were compared.
  std::optional<Difference> first_parted;
  std::optional<Difference> first_nan;
  /// If the outputs part only while layers are fused: the nodes of the step that is at fault, and the tensor inside it
  /// which hides the fault when it is asked for.
  std::vector<std::string> fused_nodes;
  std::string fused_tensor;

  /// Whether the outputs agree and hold no NaN.
  bool passes() const;
};

/// Compares the outputs, and every inner tensor that has one name in both graphs. Without a tolerance, integers must be
/// equal and floats agree within what the narrowest float type of the graphs allows, which is 1e-4 for float32.
Verdict verify(const Trial& subject, const Trial& judge, std::optional<double> tolerance = std::nullopt);

}  // namespace ferrule
