#pragma once

#include "backends/c/memory.h"
#include "backends/c/symbols.h"
#include "backends/c/syntax.h"
#include "plan/layout.h"

namespace ferrule::c {

/// Where a value lies. A constant may be kept in a narrower type than its own.
struct Place {
  size_t buffer;
  DType dtype;
  plan::Layout layout;
  std::string_view role = {};  ///< What a step calls it, if not "in" or "out".
};

/// The C function for one step, while it is written. It takes a pointer for each buffer, and the row if it has several.
class Code {
 public:
  struct Parameter {
    size_t buffer;
    DType dtype;
    bool is_written;
    std::string_view role;
    std::string name;
  };

  /// The step computes a node, or part of it.
  Code(const Node& node, const Symbols& symbols);

  std::string label;
  std::string stem;  ///< Of the function's name.
  Step step;
  std::vector<Parameter> parameters;
  bool can_fail = false;  ///< Whether it returns a `bool`.

  /// These return the pointer's name.
  std::string read(const Place& place, int64_t line = 0, Sweep sweep = {});
  std::string write(const Place& place);
  /// The offset of a row from one of those pointers, whose buffer may turn out to be a ring.
  std::string row_offset(const std::string& pointer, const std::string& row, int64_t length);

  /// An expression for a size.
  std::string size(const Dim& size);
  /// The sum of some indices times their strides.
  std::string offset(const Names& index, const Shape& strides, const Dim& start = 0);

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... arguments) {
    text_.append(fmt::vformat(format, fmt::make_format_args(arguments...))).append("\n");
  }
  /// Opens a loop over a new variable, and returns its name.
  std::string loop(const std::string& begin, const std::string& end);
  std::string loop(const Dim& count);
  int depth() const { return open_loops_; }
  /// Closes loops until so many are open.
  void close(int depth = 0);
  /// Defines a variable, and returns its name.
  std::string define(DType dtype, const std::string& value, bool is_constant = true);
  /// Ends the run unless a condition holds.
  void require(const std::string& condition);

  /// The statements, now that the buffers are placed.
  std::string body(const std::vector<Buffer>& buffers) const;

 private:
  struct RowOffset {
    size_t parameter;
    std::string product;
  };

  std::string pointer(const Place& place, bool is_written);

  const Symbols* symbols_;
  std::vector<std::pair<Dim, std::string>> sizes_;
  std::vector<RowOffset> row_offsets_;
  std::string preamble_;
  std::string text_;
  int open_loops_ = 0;
  int variables_ = 0;
};

}  // namespace ferrule::c
