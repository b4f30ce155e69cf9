#pragma once

#include "backends/cuda/host/entry.h"
#include "backends/cuda/operators.h"
#include "rewrite/pattern.h"

// From the engine's portable graph to the nodes that the kernels take.
namespace ferrule::cuda {

/// The engine's graph, made of the plug-in's operators.
Graph adopt(const Engine& engine, const Graph& graph);

/// Whether `fast` has anything to change: there are float32 products, and nothing is quantised.
bool gains_from_halves(const Graph& graph);

Graph optimize(const Graph& graph, bool uses_halves);

/// Makes `Layer` nodes, and fuses their neighbours into them.
Rules layer_rules();

/// Puts float32 layers and attention in float16, with what only moves or pools their results.
Graph with_halves(const Graph& graph);

/// Makes every elementwise operator and reduction part of a `Fused` node.
Graph fuse(const Graph& graph);

}  // namespace ferrule::cuda
