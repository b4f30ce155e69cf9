#pragma once

#include <map>
#include <string>

#include "core/dtype.h"
#include "ferrule/tensor.h"

namespace ferrule::c {

/// C's name for an element type. Fails if it has none.
std::string type_name(DType dtype);

/// A number, or the first of a tensor, as a C expression.
std::string literal(const Tensor& tensor);
std::string literal(DType dtype, double value);

/// Any text as a comment on one line, without the characters that could end it.
std::string comment(std::string_view text);

/// A C file that is being written. Equal constants are defined once, and so are equal functions.
class Unit {
 public:
  /// Defines an array, and returns its name.
  std::string constant(const Tensor& tensor);

  /// Defines a static function whose name starts with `stem`, and returns the name. The body has a statement a line.
  std::string function(std::string_view stem, std::string_view note, const std::string& parameters,
                       const std::string& body);

  /// The headers and kernels that the functions need, the constants, and the functions.
  std::string text() const;

  int64_t constant_bytes() const { return constant_bytes_; }
  bool uses_floats() const { return uses_floats_; }

 private:
  std::map<std::string, std::string> names_;  ///< By definition.
  std::string constants_;
  std::string functions_;
  std::string statements_;  ///< The functions without the user's names, which could be mistaken for code.
  int64_t constant_bytes_ = 0;
  bool uses_floats_ = false;
};

}  // namespace ferrule::c
