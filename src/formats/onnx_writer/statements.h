#pragma once

#include <map>
#include <set>

#include "formats/onnx_writer/encode.h"

// ONNX graphs as lists of nodes that refer to each other by name.
namespace ferrule::onnx_writer {

using Names = std::vector<std::string>;

/// Hands out names that differ from each other.
class UniqueNames {
 public:
  /// The name itself if it is still free, or else with a number at its end.
  std::string claim(std::string_view wanted);

 private:
  std::map<std::string, int> uses_;
};

/// Initializers with their names, by a key that equal ones share.
using Constants = std::map<std::string, std::pair<std::string, Tensor>>;

/// What the graphs of one model share. Large constants lie in the outermost graph, where bodies can read them too.
struct Module {
  int opset;
  UniqueNames tensor_names = {};
  UniqueNames node_names = {};
  Constants weights = {};
};

struct Statement {
  std::string_view type;
  Names inputs;
  Names outputs;
  AttributeList attributes = {};
  std::string name = {};
  Names captures = {};  ///< What its bodies read from outside.
};

/// The nodes of one graph.
struct Statements {
  Module& module;
  std::vector<Statement> list = {};
  Constants own_constants = {};  ///< Shape inference reads only those of its own graph.
  std::map<std::string, Names> results_by_node = {};

  /// The name of an initializer that holds the tensor. It lies in this graph if it is small, or with `keep_local`.
  std::string constant(const Tensor& tensor, std::string_view wanted_name = {}, bool keep_local = false);

  /// Adds a node, unless an equal one is there already and `may_merge`. Returns the names of the results.
  Names add(Statement statement, bool may_merge);
  /// The same for one result, whose name is made up.
  std::string add(std::string_view type, Names inputs, AttributeList attributes = {});

  /// Encodes the nodes and own constants that lead to the `needed` names, as fields of a `GraphProto`. Adds what they
  /// read to the set.
  Encoder encode(std::set<std::string>& needed) const;
};

}  // namespace ferrule::onnx_writer
