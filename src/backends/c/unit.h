#pragma once

#include <functional>
#include <map>

#include "backends/c/syntax.h"

namespace ferrule::c {

/// A function, type or macro of a C file.
struct Definition {
  std::string text;
  Names uses;  ///< The other definitions that it names.
};

/// A C file that is being written. Equal constants are defined once, and so are equal functions.
class Unit {
 public:
  /// Defines an array whose name starts with `stem`, and returns the name.
  std::string constant(std::string_view stem, const Tensor& tensor);

  /// Defines a static function in the same way, after the kernels that it needs. The body has a statement a line.
  std::string function(std::string_view result, std::string_view stem, std::string_view note,
                       const std::string& parameters, const std::string& body);

  /// The place of a random generator's counter among all of them. `generator` tells one from another.
  size_t counter(const void* generator, uint64_t start);
  const std::vector<uint64_t>& counters() const { return counters_; }

  /// The headers and kernels that the functions need, the constants, and the functions, between a head and a tail.
  std::string text(std::string_view head = {}, std::string_view tail = {}) const;

  const Definition& definition(const std::string& name) const { return definitions_.at(name); }
  int64_t constant_bytes() const { return constant_bytes_; }
  bool uses_floats() const { return uses_floats_; }

 private:
  void define(const std::string& name, const std::string& text);

  std::map<std::string, std::string> names_;  ///< Of the constants and functions, by their content.
  std::map<std::string, int, std::less<>> stem_counts_;
  std::map<std::string, Definition> definitions_;
  std::map<const void*, size_t> generators_;
  std::vector<uint64_t> counters_;
  std::string kernels_;
  Names constants_;  ///< In pieces, since one string would be copied each time that it grew.
  std::string functions_;
  int64_t constant_bytes_ = 0;
  bool uses_floats_ = false;
};

}  // namespace ferrule::c
