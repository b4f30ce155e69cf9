#pragma once

#include "backends/c/backend.h"
#include "backends/c/code.h"
#include "backends/c/fusion.h"
#include "ir/builtins.h"

namespace ferrule::c {

/// Turns a graph into steps.
class Function {
 public:
  Function(Unit& unit, const Graph& graph, Symbols known = {});

  /// A body is told the shapes that its outputs must have.
  Routine write(const std::vector<Shape>& output_shapes = {});

  Unit& unit;
  const Fusion fusion;
  Symbols symbols;

  Shape shape_of(Value value) const { return symbols.resolve(value.shape()); }
  int64_t capacity_of(Value value) const { return symbols.capacity(value.type()); }

  /// Where a value lies: anyhow, or row-major in its own type from the start of a buffer. These may add a step.
  Place place(Value value, std::string_view role = "constant");
  Place dense(Value value);
  /// Says what a value is to be called, if it is a constant that needs an array.
  void name_constant(Value value, std::string_view role) {
    if (value.node->is_constant && capacity_of(value) > 1) place(value, role);
  }
  Place constant(std::string_view role, const Tensor& tensor);

  /// A new buffer for a value, and one for a step's own use. They return the pointer's name.
  std::string result(Code& code, Value value);
  std::string scratch(Code& code, std::string_view role, DType dtype, int64_t count);
  /// The number that a step of `source` stores a symbol's value in.
  std::string variable(Code& code, const Node& source, const Dim& symbol, Range range);
  /// The pointer to the counters of the random generators.
  std::string counters(Code& code);

  void add(Code code);
  /// Adds a step that ends the run unless a condition on sizes holds, if that is not known.
  void require(const Node& node, const Check& check);

 private:
  void add_node(Node& node);
  void bound_sizes(const Node& node);
  bool add_view(Node& node);
  Place allocate(DType dtype, int64_t count, std::string address = {});
  Place copied(Value value, const Place& from);
  Routine::Output add_output(size_t number, const Shape* wanted);

  const Graph& graph_;
  std::vector<Buffer> buffers_;
  std::vector<Code> codes_;
  ValueMap<std::optional<Place>> places_;
  bool is_random_ = false;
};

/// Adds the step for a primitive whose results are not made one element at a time, or fails.
void add_whole(Function& function, Node& node);

/// Adds the step for a branch or a loop.
void add_control(Function& function, Node& node);

}  // namespace ferrule::c
