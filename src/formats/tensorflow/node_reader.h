#pragma once

#include "formats/tensorflow/graph_def.h"

namespace ferrule::tensorflow {

class Translator;

/// What a row of the operator table sees of a node: its inputs and its attributes.
class NodeReader : public Attributes {
 public:
  NodeReader(Builder& builder, Translator& owner, const NodeDef& node, Values values)
      : Attributes(node.attributes()), b(builder), translator(owner), inputs(std::move(values)) {}

  Builder& b;
  Translator& translator;
  const Values inputs;

  /// An input, whose place may count from the end.
  Value input(int i) const;
  /// An input that must have this rank.
  Value input(int i, int rank) const;

  /// The elements of an integer input, which may be symbolic.
  Shape sizes(int i) const { return b.read_sizes(input(i)); }
  Dim size(int i) const;
  /// The same for sizes that must not be negative.
  Shape shape(int i) const;
  /// The columns of an input [axes, 2]: the amounts before and after each axis.
  std::pair<Shape, Shape> margins(int i) const;
  /// The elements of an integer input that must be known while building.
  Sizes known(int i) const;
  int64_t known_scalar(int i) const;

  /// An attribute that holds a type.
  DType type(std::string_view name, std::optional<DType> fallback = {});

  /// Whether "data_format" puts the channels last.
  bool channels_last();
};

/// The results of a node, which may be written as a single value.
struct Results : Values {
  using Values::Values;
  Results(Value value) : Values{value} {}                // NOLINT(google-explicit-constructor)
  Results(Values values) : Values(std::move(values)) {}  // NOLINT(google-explicit-constructor)
};

}  // namespace ferrule::tensorflow
