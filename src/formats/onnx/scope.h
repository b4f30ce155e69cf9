#pragma once

#include "formats/onnx/graph.h"
#include "formats/onnx/table.h"
#include "formats/onnx/tensors.h"

namespace ferrule::onnx {

/// What all graphs of a model share while it is built.
struct Import {
  Builder& b;
  const ModelDef& model;
  TensorStore& tensors;
  /// How many more nodes may be translated. A body may be built several times, which nesting would multiply.
  int64_t budget;
};

/// The function that a node calls, unless the table has the operator; or null.
const FunctionDef* callee_of(const NodeDef& node, const ModelDef& model, const Opsets& opsets);

/// The table's row for a node, or null.
const Row* row_of(const NodeDef& node, const Opsets& opsets);

/// The values of one graph by their names, and the translation of its nodes.
class Scope {
 public:
  /// What the nodes of the main graph, or of one call of a function, see besides values.
  struct Frame {
    const Opsets& opsets;
    std::string prefix = {};  ///< Of the names of nodes and values.
    std::map<std::string_view, Attributes::Content> attributes = {};
  };

  Scope(Import& import, const GraphDef& graph, const Frame& frame) : import_(import), graph_(graph), frame_(frame) {}

  /// Gives a name its value, unless it has one.
  void define(std::string_view name, Value value) { values_.emplace(name, value); }

  /// Translates the nodes, and returns the values of the names.
  Values run(const Schedule& schedule, const Names& outputs);

 private:
  Value lookup(std::string_view name);
  Values lookup(const Names& names);
  Values translate(const NodeDef& node);
  Values call(const NodeDef& node, const FunctionDef& function);
  std::optional<Attributes::Content> content_of(const AttributeDef& attribute);
  Subgraph subgraph(const GraphDef& graph);
  Values run_body(const Values& arguments);

  Import& import_;
  const GraphDef& graph_;
  const Frame& frame_;
  std::unordered_map<std::string_view, Value> values_;
};

}  // namespace ferrule::onnx
