#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "formats/attributes.h"
#include "formats/protobuf.h"
#include "ir/builder.h"

// The messages of a TensorFlow graph, with names resolved to numbers.
namespace ferrule::tensorflow {

/// One output of a node.
struct Endpoint {
  int node = 0;
  int output = 0;

  auto operator<=>(const Endpoint&) const = default;
};

using Endpoints = std::vector<Endpoint>;

/// A TensorShapeProto: none if the rank is open, and -1 for an open size.
using PartialShape = std::optional<Sizes>;

struct NodeDef {
  std::string name;
  std::string_view op;
  Endpoints inputs = {};
  std::vector<int> controls = {};  ///< Nodes that run first, and pass no data.
  Message message = {};

  /// An attribute's AttrValue, or an empty message.
  Message attribute(std::string_view key) const;
  /// Types are integers, functions are names, a shape is a `PartialShape` and a tensor is its `Message`.
  Attributes attributes() const;
  /// The names of the functions in the node's attributes.
  std::vector<std::string_view> functions() const;
};

/// The main graph, or a function of its library.
struct Function {
  std::vector<NodeDef> nodes;
  std::vector<int> parameters;  ///< Nodes whose values the caller gives.
  Endpoints results;
  std::unordered_map<std::string, int> node_named;

  /// Adds a node, and fails if its name is taken.
  int add(NodeDef node);
  /// The tensor "node" or "node:output", if there is such a node.
  std::optional<Endpoint> find(std::string_view tensor) const;
  std::string name_of(Endpoint tensor) const;
  /// Where a tensor comes from, looking through the nodes that only pass it on.
  Endpoint origin(Endpoint tensor) const;
};

/// The FunctionDef messages of a GraphDef, by name.
using Library = std::map<std::string_view, Message>;

Library read_library(const Message& graph_def);

/// The nodes of a GraphDef, with no parameters or results yet.
Function read_graph(const Message& graph_def);

/// Reads a FunctionDef. `output_names` lists the outputs of an operator that has several, with spaces between them.
Function read_function(const Message& function_def, const Library& library,
                       std::string_view (*output_names)(std::string_view op));

PartialShape read_shape(const Message& shape);

constexpr int64_t kBooleanType = 10;
constexpr int64_t kResourceType = 20;

/// The element type for a DataType. Quantised types are the integers that they are stored in.
DType dtype_of(int64_t data_type);

bool is_complex(int64_t data_type);

/// Whether a word is in a list that has spaces between its words.
bool is_one_of(std::string_view word, std::string_view words);

// The fields of an AttrValue, which are also those of the list in it.
enum AttrField : uint8_t { kList = 1, kText, kInteger, kFloat, kBool, kType, kShape, kTensor };

}  // namespace ferrule::tensorflow
