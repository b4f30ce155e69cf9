#pragma once

#include <unordered_map>

#include "formats/onnx_writer/statements.h"
#include "ir/builtins.h"

namespace ferrule::onnx_writer {

struct SizeHash {
  size_t operator()(const Dim& size) const { return size.hash(); }
};

/// Writes formulas of sizes as Shape arithmetic. Wherever an earlier tensor has a size, it is read from there.
class SizeWriter {
 public:
  /// `outer` belongs to the graph around a body.
  SizeWriter(Statements& statements, const SizeWriter* outer) : statements_(statements), outer_(outer) {}

  /// Notes that a tensor has been computed.
  void observe(const std::string& name, const Type& type);
  /// Notes that the elements of an integer tensor are these symbols.
  void observe_elements(const std::string& name, const Type& type, const Shape& symbols);

  /// The name of a tensor with these elements.
  std::string write(const SizeValues& sizes);

 private:
  /// Where a size can be read: `offset` more than it is entry `index` of a tensor's shape, or of its elements.
  struct Place {
    std::string tensor;
    Type type;
    int index;
    int64_t offset = 0;
    bool in_elements = false;
  };

  const Place* find(const Dim& size) const;
  const Place* find_exactly(const Dim& size) const;
  std::optional<Dim> known_factor(const Dim& size) const;
  std::string constant(const Sizes& values, bool as_scalar = false);
  std::string add(std::string_view type, Names inputs, AttributeList attributes = {});
  std::string read(const Place& place, int count);
  std::string vector(const Shape& sizes);
  std::string single(const Dim& size);
  std::string compute(const Dim& size);
  std::string minimum(const std::string& a, const std::string& b, bool negated = false);

  Statements& statements_;
  const SizeWriter* outer_;
  std::unordered_map<Dim, Place, SizeHash> places_;  ///< Of each size, and of what it is without its constant term.
  Shape sums_;  ///< The sizes with a constant term that tensors have, the newest last.
  std::unordered_map<Dim, std::string, SizeHash> written_;
};

}  // namespace ferrule::onnx_writer
