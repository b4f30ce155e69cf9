#pragma once

#include "plan/plan.h"

namespace ferrule::plan {

/// The plans of one segment, by the values that the symbols had.
class PlanCache {
 public:
  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  /// The plan for these sizes, or null. It is valid until the next call of either function.
  const Plan* find(const Bindings& sizes);

  /// Has `make` fill in a new plan, in place of the least recently used if there are too many. With `may_be_fixed` it
  /// is first tried with no symbols bound, and if that works the plan serves all sizes.
  const Plan& add(Bindings& sizes, bool may_be_fixed, const std::function<void(Plan&, Bindings&)>& make);

 private:
  struct Entry {
    Bindings::Symbols symbols;
    Plan plan;
    uint64_t last_use;
  };

  size_t capacity_;
  std::vector<Entry> entries_;
  std::vector<size_t> hashes_;  ///< Of each entry's symbols.
  size_t latest_ = 0;
  uint64_t uses_ = 0;
  bool is_fixed_ = false;
};

}  // namespace ferrule::plan
