#pragma once

#include "formats/model_file.h"
#include "formats/tensorflow/dataflow.h"

// A GraphDef marks neither its inputs nor its outputs. These functions find them.
namespace ferrule::tensorflow {

/// The tensor that the user names, as "node" or "node:output".
Endpoint named_tensor(const Function& graph, const std::string& name);

/// The outputs of the nodes that nothing reads, less those that serve saving, training and logging.
Endpoints unread_tensors(const Function& graph);

/// Makes a tensor an input, which cuts off what lies before it. Returns the node that stands for it.
int cut_at(Function& graph, Endpoint tensor);

/// Describes the input that a node stands for. `original` is the tensor that it replaces, or the node itself.
InputSpec describe_input(const Function& graph, int node, Endpoint original, bool is_legacy);

/// Whether a Placeholder's empty shape may mean an unknown one, as it did up to version 21 of the format.
bool has_legacy_shapes(const Function& graph, int64_t producer);

}  // namespace ferrule::tensorflow
