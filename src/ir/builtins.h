#pragma once

#include "ir/graph.h"

// The operators that the builder itself adds.
namespace ferrule {

struct Input {
  static constexpr std::string_view name = "input";
  Type type;

  Type infer(Builder&, const Values&) const { return type; }
  static void eval(Eval&) { fail("an input was not given"); }
};

struct Constant {
  static constexpr std::string_view name = "constant";
  Tensor tensor;

  Type infer(Builder&, const Values&) const { return type_of(tensor); }
  void eval(Eval& e) const;
  std::string attributes() const;
};

/// A small integer or boolean tensor whose elements are formulas of sizes: what shape arithmetic folds to.
struct SizeValues {
  static constexpr std::string_view name = "sizes";
  DType dtype;
  Sizes shape;
  Shape elements;

  Type infer(Builder&, const Values&) const { return {dtype, to_shape(shape)}; }
  void eval(Eval& e) const;
  std::string attributes() const { return to_string(elements); }
};

/// Defines one symbol for each element of an integer tensor.
struct ReadSizes {
  static constexpr std::string_view name = "read_sizes";
  Shape symbols;

  static Types infer(Builder&, const Values&) { return {}; }
  void eval(Eval& e) const;
  Shape defines() const { return symbols; }
};

/// Fails the run unless a condition on sizes holds that could not be proved while building.
struct Check {
  static constexpr std::string_view name = "check";
  Dim left;
  Dim right;
  enum class Relation : uint8_t { equal, at_least, equal_or_one } relation;
  std::string complaint;

  static Types infer(Builder&, const Values&) { return {}; }
  void eval(Eval& e) const;
  std::string attributes() const { return fmt::format("{}, {}", left, right); }
  bool operator==(const Check& other) const {
    return left == other.left && right == other.right && relation == other.relation;
  }
};

/// The most elements that shape arithmetic is done on.
constexpr int64_t kMostSizeValues = 128;

/// The tensor of a `Constant` node, or null.
const Tensor* constant_of(Value value);

/// The number in a numeric constant that has just one.
std::optional<double> scalar_of(Value value);

/// The elements of a small integer or boolean tensor, if they are constants or formulas of sizes.
std::optional<Shape> known_elements(Value value);

}  // namespace ferrule
