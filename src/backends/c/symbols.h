#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "ir/graph.h"

namespace ferrule::c {

struct Range {
  double low;
  double high;
};

/// What is known of the sizes that depend on data. A tensor of such a size lies row-major at the start of a buffer that
/// holds the most that it can be, and the size itself is a number in the arena.
class Symbols {
 public:
  struct Variable {
    size_t buffer;
    const Node* source;
  };

  /// Makes a symbol a constant, or a number that a step writes. Either is done before the symbol is used.
  void fix(const Dim& symbol, int64_t value) { fixed_[symbol] = value; }
  void define(const Dim& symbol, Variable variable) { variables_.emplace(symbol, variable); }
  /// Fails if no step of this graph writes the symbol.
  const Variable& variable(const Dim& symbol) const;
  /// What a body knows of the graph around it.
  Symbols only_fixed() const;

  /// A size with the fixed symbols replaced, and the others too if a value for them is given.
  Dim resolve(const Dim& size, std::optional<int64_t> others = std::nullopt) const;
  Shape resolve(const Shape& shape) const;
  /// The nodes whose results a size depends on.
  std::vector<const Node*> sources(const Dim& size) const;

  Range range(const Dim& size) const;
  /// Notes what holds of a size from here on.
  void limit(const Dim& size, Range known);
  /// The most elements that a tensor of this type can have. Fails if that is more than an `int` can index.
  int64_t capacity(const Type& type) const;

 private:
  struct Hash {
    size_t operator()(const Dim& size) const { return size.hash(); }
  };
  template <class T>
  using ByDim = std::unordered_map<Dim, T, Hash>;

  Dim substitute(const Dim& size, const std::function<Dim(const Dim&)>& value_of, ByDim<Dim>& done) const;
  Range resolved_range(const Dim& size) const;

  ByDim<int64_t> fixed_;
  ByDim<Variable> variables_;
  ByDim<Range> limits_;
  mutable ByDim<Range> ranges_;
};

}  // namespace ferrule::c
