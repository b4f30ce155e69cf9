#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ir/op.h"

namespace ferrule {

struct Graph;

/// A node of the user's file.
struct Source {
  std::string name;
  std::string kind;  ///< Such as "MatMul".
};
using Sources = std::vector<std::shared_ptr<const Source>>;

/// A graph inside a node. Its last inputs are the values that it reads from outside, which the node passes on to it.
struct Body {
  std::shared_ptr<const Graph> graph;
  size_t first_capture = 0;  ///< Among the node's inputs.
  size_t captures = 0;
};

/// What is known of one result of a node.
struct Result {
  Type type;
  std::string name = {};  ///< Of the tensor in the user's file that this equals, if any.
  Axes permutation = {};  ///< If not empty, this is that tensor transposed so.
  int readers = 0;        ///< Node inputs and graph outputs. While a graph is rewritten it is an estimate.
};

struct Node {
  Op op;
  Values inputs;
  std::vector<Result> results;
  std::vector<Body> bodies;
  Sources sources;
  size_t id = 0;  ///< The node's place in its graph.
  /// Whether the results are the same in every run. Large constants are left as formulas until a back end reads them.
  bool is_constant = false;
  Builder* builder = nullptr;  ///< Set until the graph is finished, as is the depth of nesting.
  size_t depth = 0;

  const Type& type(size_t i = 0) const { return results[i].type; }
  Values outputs();

  /// Whether the node must run even if nothing reads its results: it checks or defines sizes.
  bool has_effects() const { return results.empty() || !op->defines().empty(); }

  /// Names the node for an error message, in the terms of the user's file.
  std::string describe() const;
};

/// Nodes in an order in which they can run. A finished graph never changes.
struct Graph {
  std::vector<std::unique_ptr<Node>> nodes;
  Values inputs;
  Values outputs;
  std::vector<std::string> output_names;  ///< Empty in a body.
};

/// A table with an entry for each value of a graph.
template <class T>
class ValueMap {
 public:
  explicit ValueMap(const Graph& graph) {
    size_t count = 0;
    for (const auto& node : graph.nodes) first_.push_back(std::exchange(count, count + node->results.size()));
    entries_.resize(count);
  }
  T& operator[](Value value) { return entries_[first_[value.node->id] + value.index]; }
  const T& operator[](Value value) const { return entries_[first_[value.node->id] + value.index]; }

  std::vector<T> operator[](const Values& values) const {
    std::vector<T> found;
    found.reserve(values.size());
    for (const Value value : values) found.push_back((*this)[value]);
    return found;
  }

 private:
  std::vector<size_t> first_;
  std::vector<T> entries_;
};

inline Result& result_of(Value value) { return value.node->results[value.index]; }
inline const std::string& name_of(Value value) { return result_of(value).name; }
inline const Type& Value::type() const { return result_of(*this).type; }
inline Value Value::operand(size_t i) const { return node->inputs[i]; }
inline Builder& Value::builder() const { return *node->builder; }

template <class T>
const T* Value::as() const {
  return node->op.as<T>();
}

Types types_of(const Values& values);

/// The one text form of a graph, for dumps and tests.
std::string to_string(const Graph& graph);

}  // namespace ferrule
