#pragma once

#include "ir/builder.h"

// The two primitives that all data movement lowers to.
namespace ferrule {

/// Where the elements of a box lie in a row-major array: at offset + index · strides. Strides have either sign, or
/// are 0 to repeat an element.
template <class Size>
struct Access {
  Size offset;
  std::vector<Size> strides;

  bool operator==(const Access&) const = default;
};

/// A box of elements to copy.
struct Region {
  Shape sizes;
  Access<Dim> from;
  Access<Dim> to;
};

/// Builds a tensor from one region of each input. The regions do not overlap, and together they fill the result.
struct Copy {
  static constexpr std::string_view name = "copy";
  Shape shape;
  std::vector<Region> regions;

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  bool uses_symbols() const;
  std::string attributes() const;
};

/// The same elements under another shape.
struct Reshape {
  static constexpr std::string_view name = "reshape";
  Shape shape;

  Type infer(Builder& b, const Values& in) const;
  static void eval(Eval& e);
  Value simplify(Builder& b, const Values& in, const Type& out) const;
  bool operator==(const Reshape&) const = default;
};

/// The type of a tensor of this shape that holds elements of all the inputs, whose element types must agree.
Type joined(const Values& in, Shape shape);

/// Shape arithmetic for a primitive that only moves the elements of its first `data_inputs` inputs: the primitive is
/// run on their positions, and the formulas follow. Returns no value if the elements are not known.
Value move_known_elements(Builder& b, const Op& op, const Values& in, size_t data_inputs, const Type& out);

}  // namespace ferrule
