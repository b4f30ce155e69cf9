#pragma once

#include <optional>

#include "backends/c/memory.h"
#include "backends/c/unit.h"
#include "ir/graph.h"
#include "plan/layout.h"

namespace ferrule::c {

/// A graph as a static C function. It takes its arena as `uint8_t *`, then a pointer for each input and each output.
struct Routine {
  std::string name;
  int64_t arena_bytes;
  std::vector<std::string> peak;  ///< The layers that run when the arena is fullest.
};

/// Brings a portable graph to the primitives and the layout that `write_function` wants.
Graph prepare(const Graph& graph);

/// Adds a prepared graph to a file. Fails, naming the node, on what cannot be static.
Routine write_function(Unit& unit, const Graph& graph);

/// Where a value lies. A constant may be kept in a narrower type than its own.
struct Place {
  size_t buffer;
  DType dtype;
  plan::Layout layout;
};

/// The C function for one step, while it is written. It takes a pointer for each buffer, and the row if it has several.
struct Code {
  struct Parameter {
    size_t buffer;
    DType dtype;
    bool is_written;
  };

  std::string label;
  Step step = {};
  std::vector<Parameter> parameters = {};
  std::string text = {};

  /// These return the pointer's name. With "_ring" after it, that names the length of its ring in elements.
  std::string read(const Place& place, int64_t line = 0, Sweep sweep = {});
  std::string write(const Place& place);

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... arguments) {
    text.append(fmt::vformat(format, fmt::make_format_args(arguments...))).append("\n");
  }
  /// Opens a loop over a new variable, and returns its name.
  std::string loop(const std::string& begin, const std::string& end);
  std::string loop(int64_t count) { return count == 1 ? "0" : loop("0", std::to_string(count)); }
  /// Closes loops until so many are open.
  void close(int depth = 0);
  /// Defines a variable, and returns its name.
  std::string define(DType dtype, const std::string& value, bool is_constant = true);

  int open_loops = 0;
  int variables = 0;
};

/// The sum of some indices times their strides.
std::string offset_of(const std::vector<std::string>& index, const Sizes& strides, int64_t start = 0);

/// A value's shape. Fails if it depends on data, or is more than an `int` can index.
Sizes sizes_of(Value value);

/// The narrow integers that a value is just a wider form of, less a constant zero point.
struct Centered {
  Value integers;
  int64_t zero_point;
};
std::optional<Centered> as_centered(Value value);

/// Turns a graph into steps.
class Function {
 public:
  Function(Unit& unit, const Graph& graph);
  Routine write();

  Unit& unit;

  /// Whether a value has no place, but is computed by the steps that read it.
  bool is_inlined(Value value) const;
  /// The convolution or matrix product among what is computed with a value, if any.
  Value product_in(Value root) const { return products_[root.node->id]; }

  /// Where a value lies: anyhow, or row-major in its own type from the start of a buffer. These may add a step.
  Place place(Value value);
  Place dense(Value value);
  Place constant(const Tensor& tensor);

  /// A new buffer for a value, and one for a step's own use. They return the pointer's name.
  std::string result(Code& code, Value value);
  std::string scratch(Code& code, DType dtype, int64_t count);

  void add(Code code);

 private:
  void choose_inlined();
  void add_node(Node& node);
  bool add_view(Node& node);
  Place allocate(DType dtype, int64_t count, std::string address = {});
  Place copied(Value value, const Place& from);
  /// Orders the steps and places their buffers.
  Schedule arrange();
  std::string call_of(const Code& code, const std::string& row);
  std::string run(const Group& group);

  const Graph& graph_;
  std::vector<Buffer> buffers_;
  std::vector<Code> codes_;
  ValueMap<std::optional<Place>> places_;
  std::vector<Node*> roots_;  ///< For each node, the one whose step computes it.
  Values products_;           ///< By root.
};

/// Whether each element of a node's result can be computed by itself, and whether that takes just the same element of
/// one of its inputs.
bool fits_nest(const Node& node);
bool reads_in_place(const Node& node, size_t input);

/// Adds the loops that compute a value, with all that is inlined into it.
void add_nest(Function& function, Value root);

/// Adds the step for any other primitive, or fails.
void add_whole(Function& function, Node& node);

/// Adds loops that copy elements between two layouts of the same sizes.
void copy_box(Code& code, const std::string& to, const plan::Layout& target, const std::string& from,
              const plan::Layout& source);

}  // namespace ferrule::c
