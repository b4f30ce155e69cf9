#pragma once

#include <set>

#include "formats/tflite/file.h"

namespace ferrule::tflite {

/// The subgraphs that an operator runs.
Sizes callees(const Operator& op);

/// The name of the variable that a VAR_HANDLE stands for.
std::string variable_name(const Operator& op);

/// Whether an operator, or any that it runs, changes something other than its outputs. The file must be surveyed.
bool has_effects(const File& file, const Subgraph& graph, const Operator& op);

/// The part of a subgraph that some of its tensors need.
struct Cone {
  Cone() = default;
  /// Nothing before the `given` tensors is needed. Operators with effects are, unless `is_cut`.
  Cone(const File& file, const Subgraph& graph, const Sizes& wanted, const std::set<int64_t>& given = {},
       bool is_cut = false);

  std::vector<const Operator*> operators;
  std::set<int64_t> tensors;  ///< Those that are wanted or read.
};

/// What some operators, and all that they run, consist of.
class Survey {
 public:
  explicit Survey(const File& file) : file_(file) {}

  /// Fails if the subgraphs call each other in a circle, or unfold into too many operators.
  void add(const Operator& op);

  std::map<std::string, int> operators;
  std::set<std::string> unsupported;
  std::set<int64_t> initializers;  ///< The subgraphs of CALL_ONCE.
  /// The subgraphs that are run, each with the size that it unfolds to.
  std::map<int64_t, int64_t> subgraphs;

 private:
  int64_t visit(const Operator& op, int depth);

  const File& file_;
  int64_t size_ = 0;
};

}  // namespace ferrule::tflite
