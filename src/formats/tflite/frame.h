#pragma once

#include <array>
#include <map>
#include <set>

#include "formats/tflite/survey.h"

namespace ferrule::tflite {

/// What operators share other than through their operands: resource variables, tables and recurrent state.
struct Variables {
  std::map<std::string, Value> values;
  /// Those that may change during a call, and so must be passed through any branch or loop that writes to one.
  std::set<std::string> changing;
};

/// The name among the `Variables` of a tensor that holds recurrent state.
std::string state_name(int64_t subgraph, const TensorInfo& info);

/// One translation of a subgraph: the values that its tensors have so far.
class Frame {
 public:
  Frame(Builder& b, const File& file, int64_t index, Variables& variables);

  Builder& b;
  const File& file;
  const int64_t index;
  const Subgraph& graph;
  Variables& variables;
  std::set<int64_t> given;  ///< Tensors that the user feeds, even if an operator makes them.

  /// A complex tensor is two values, `part` 0 and 1.
  Value get(int64_t tensor, int part = 0);
  void set(int64_t tensor, Value value, int part = 0);

  void translate(const Cone& cone);
  /// Translates the subgraph for all its outputs, or for the `wanted` ones.
  Values call(const Values& arguments) { return call(arguments, graph.outputs); }
  Values call(const Values& arguments, const Sizes& wanted);

  /// Whether the cone that is being translated reads or gives a tensor.
  bool needs(int64_t tensor) const { return cone_->tensors.contains(tensor); }

 private:
  void translate(const Operator& op);

  const Cone* cone_ = nullptr;
  std::vector<std::array<Value, 2>> values_;
};

}  // namespace ferrule::tflite
