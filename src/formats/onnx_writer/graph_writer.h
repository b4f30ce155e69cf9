#pragma once

#include "formats/onnx_writer/size_writer.h"

namespace ferrule::onnx_writer {

/// The steps that do not depend on the opset: simplifies, spells out quantised operators, and puts channels first.
Graph prepare(const Graph& graph);

/// Rewrites a prepared graph into ONNX nodes, constants and sizes, or fails where the opset cannot express it.
Graph translate(const Graph& graph, int opset);

/// Names the values of a translated graph and encodes its nodes.
class GraphWriter {
 public:
  GraphWriter(Module& module, const Graph& graph, const GraphWriter* outer = nullptr);

  /// A `GraphProto` that lacks the large initializers. The names of the inputs and outputs must be claimed already;
  /// there are more inputs than `declared` where a body captures some. `needed` gains every name that the graph reads.
  Encoder write(const Names& inputs, size_t declared, const Names& outputs, std::set<std::string>& needed,
                const SizeNamer& name_size, bool is_loop = false);

 private:
  const std::string& read(Value value, bool keep_local = false);
  std::string claim_name(Value value, std::string_view type);
  void write_node(Node& node);
  Attribute write_body(std::string_view attribute, const Node& node, const Body& body, Names& captures);

  const Graph& graph_;
  bool is_body_;
  Statements statements_;
  SizeWriter sizes_;
  ValueMap<std::string> names_;
  ValueMap<std::string> reserved_;  ///< Names of outputs, for the nodes that make them.
};

}  // namespace ferrule::onnx_writer
