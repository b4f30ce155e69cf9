#pragma once

#include "ir/eval.h"

namespace ferrule {

/// The reference back end: it lowers a graph to primitives and runs their plain scalar code, one node after another.
/// Every rewrite and tuned kernel is judged by it.
std::unique_ptr<Executable> compile_reference(const Graph& graph);

/// Runs a graph once on the reference back end.
Tensors interpret(const Graph& graph, const Tensors& inputs);

/// Computes a value of a graph, finished or not, however large it is. If it depends on the graph's inputs, throws
/// `NeedsInputs` with their names.
Tensor evaluate(Value value);

}  // namespace ferrule
