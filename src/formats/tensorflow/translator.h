#pragma once

#include "core/bytes.h"
#include "formats/tensorflow/dataflow.h"

namespace ferrule::tensorflow {

/// The functions that a graph calls, directly or not.
using Functions = std::map<std::string, Dataflow, std::less<>>;

/// Adds graphs and functions to a builder, through the operator table.
class Translator {
 public:
  Translator(Builder& b, const Bytes& file, const Functions& functions) : b_(b), file_(file), functions_(functions) {}

  const Bytes& file() const { return file_; }
  const Dataflow& function(std::string_view name) const;

  /// The values of `results`, given those of the nodes `parameters`.
  Values run(const Dataflow& graph, const std::vector<int>& parameters, const Values& arguments,
             const Endpoints& results);

  /// Adds a function's nodes in place.
  Values call(std::string_view name, const Values& arguments);

  /// Adds one node.
  Values translate(const NodeDef& node, Values inputs);

 private:
  class Frame;

  Builder& b_;
  const Bytes& file_;
  const Functions& functions_;
  int depth_ = 0;
  int64_t translated_ = 0;
};

}  // namespace ferrule::tensorflow
