#include "plan/plan_cache.h"

namespace ferrule::plan {
namespace {

// Plans are not told apart by more symbols than this, since each segment would keep and compare a list of them all.
constexpr size_t kMostSymbols = 1024;

size_t hash_of(const Bindings& sizes) {
  size_t hash = 0;
  for (const auto& [symbol, value] : sizes.symbols()) hash = hash * 1000003 + static_cast<size_t>(value);
  return hash;
}

}  // namespace

const Plan* PlanCache::find(const Bindings& sizes) {
  if (is_fixed_) return &entries_[0].plan;
  if (sizes.symbols().size() > kMostSymbols) return nullptr;
  const size_t hash = hash_of(sizes);
  // A loop meets its sizes in the same order in each run, so the search goes on from the last that was found.
  for (size_t tried = 0, i = latest_; tried < entries_.size(); ++tried, i = i + 1 < entries_.size() ? i + 1 : 0) {
    if (hashes_[i] != hash || entries_[i].symbols != sizes.symbols()) continue;
    latest_ = i;
    entries_[i].last_use = ++uses_;
    return &entries_[i].plan;
  }
  return nullptr;
}

const Plan& PlanCache::add(Bindings& sizes, bool may_be_fixed, const std::function<void(Plan&, Bindings&)>& make) {
  if (entries_.size() < capacity_) {
    latest_ = entries_.size();
    entries_.emplace_back();
    hashes_.emplace_back();
  } else {
    latest_ = std::ranges::min_element(entries_, {}, &Entry::last_use) - entries_.begin();
  }
  static const Bindings::Symbols kNeverFound = {{nullptr, 0}};
  const bool is_kept = sizes.symbols().size() <= kMostSymbols;
  hashes_[latest_] = is_kept ? hash_of(sizes) : 0;
  // The old plan goes first, so that the new one gets memory that is in cache.
  Plan& plan = (entries_[latest_] = {is_kept ? sizes.symbols() : kNeverFound, {}, ++uses_}).plan;
  if (may_be_fixed && entries_.size() == 1) {
    try {
      Bindings none;
      make(plan, none);
      is_fixed_ = true;
      return plan;
    } catch (const NeedsInputs&) {
      plan = {};
    }
  }
  make(plan, sizes);
  return plan;
}

}  // namespace ferrule::plan
