#pragma once

#include "formats/paddle/program.h"

namespace ferrule::paddle {

/// One operation as a row of the table sees it, whichever form it came from: its attributes, and its inputs and
/// outputs by the names of their slots. Like an attribute, an input that the row never asks for is an error.
class NodeReader : public Attributes {
 public:
  struct Argument {
    std::string_view slot;
    Values values;
    bool read = false;
  };
  using Slots = std::initializer_list<std::string_view>;

  NodeReader(Builder& b, const Program& program, const Operation& op, std::vector<Argument> arguments);

  Builder& b;
  const Program& program;
  const Operation& op;

  Value input(std::string_view slot = "X");
  /// No value if the slot is empty.
  Value optional(std::string_view slot);
  Values list(std::string_view slot);

  /// The legacy name of an attribute, unless the node has it under the name that PIR gives it.
  std::string_view either(std::string_view legacy, std::string_view pir) const { return has(pir) ? pir : legacy; }

  // A tensor overrides an attribute. It comes from a slot of the attribute's name, or from the first of `slots` that
  // is not empty. With no fallback, one of them all must be there.
  Shape sizes(std::string_view name, Slots slots = {}, const std::optional<Sizes>& fallback = {});
  Dim size(std::string_view name, Slots slots = {}, std::optional<int64_t> fallback = {});
  /// The same for what must be known while building.
  Sizes axes(std::string_view name, Slots slots = {}, const std::optional<Sizes>& fallback = {});
  int64_t axis(std::string_view name, int64_t fallback, Slots slots = {});
  Value scalar(std::string_view name, DType dtype, double fallback, Slots slots = {});

  /// The constant whose elements an attribute lists.
  Value literal(std::string_view name, DType dtype, const Sizes& shape);
  DType dtype(std::string_view name, DType fallback);
  bool channels_last();

  /// Whether anything reads an output.
  bool wants(std::string_view slot) const;
  /// How many tensors an output has.
  int64_t count(std::string_view slot) const;
  /// What the file says of an output's first tensor, or null.
  const Declaration* declared(std::string_view slot) const;
  /// Gives an output its values, if the node has it. The first output is simply returned by the row.
  void set(std::string_view slot, Value value) { set(slot, Values{value}); }
  void set(std::string_view slot, const Values& values);

  /// Checks that all was read and all that is wanted was set. Returns the variables' new values.
  std::map<std::string, Value> finish();

 private:
  Values overriding(std::string_view name, Slots slots);
  const Names& variables(std::string_view slot) const;

  std::vector<Argument> arguments_;
  std::map<std::string, Value> results_;
};

/// One line of the operator table.
struct Row {
  /// Operator names in each form, parted by spaces.
  std::string_view legacy;
  std::string_view pir;
  /// "Inputs > Outputs": the slots that PIR's operands and results stand for, in its order. An operand that is an
  /// attribute in the legacy form has the attribute's name.
  std::string_view slots;
  /// Returns the first output, or no value if it sets that.
  Value (*translate)(NodeReader&);
};

/// For `Row::pir`: the legacy names.
constexpr std::string_view kSame = "=";

// The table, by family.
std::span<const Row> array_rows();
std::span<const Row> creation_rows();
std::span<const Row> detection_rows();
std::span<const Row> elementwise_rows();
std::span<const Row> index_rows();
std::span<const Row> layer_rows();
std::span<const Row> math_rows();
std::span<const Row> movement_rows();
std::span<const Row> quantized_rows();
std::span<const Row> window_rows();

/// The constant that a node spells out in its attributes "shape" and "values", or "fp32_values" and the like.
Value listed_values(NodeReader& n, DType dtype);

/// Merges the axes before `axis` into rows, and the others into columns.
Value as_matrix(Value x, int64_t axis);

/// For counts such as [2, 0, 1], the item that each counted thing belongs to: [0, 0, 2], of length `total`.
Value owners(Value counts, const Dim& total);

}  // namespace ferrule::paddle
