// A search over the sets of steps that are done. What is alive depends only on the set, so each keeps its best order.
#include "backends/c/order.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace ferrule::c {
namespace {

using Flags = std::vector<uint8_t>;  // These compare many times faster than packed bits.

struct Prefix {
  Flags is_done;
  std::vector<size_t> order = {};
  int64_t alive = 0;
  int64_t peak = 0;
};

struct Move {
  int64_t peak;
  int64_t alive;
  size_t prefix;
  size_t step;

  auto operator<=>(const Move&) const = default;
};

class Search {
 public:
  Search(const std::vector<Step>& steps, const std::vector<Buffer>& buffers)
      : steps_(steps), buffers_(buffers), inputs_(steps.size()), sources_(steps.size()), readers_(buffers.size()) {
    std::vector<size_t> writers(buffers.size(), steps.size());
    for (size_t step = 0; step < steps.size(); ++step) {
      for (const Read& read : steps[step].reads) {
        if (writers[read.buffer] == steps.size() || !inputs_[step].insert(read.buffer).second) continue;
        sources_[step].push_back(writers[read.buffer]);
        readers_[read.buffer].push_back(step);
      }
      for (const size_t buffer : steps[step].writes) writers[buffer] = step;
    }
  }

  /// The best `width` prefixes that are one step longer.
  std::vector<Prefix> extend(const std::vector<Prefix>& prefixes, size_t width) const {
    std::vector<Move> moves;
    for (size_t i = 0; i < prefixes.size(); ++i) {
      const auto is_done = [&](size_t step) -> bool { return prefixes[i].is_done[step]; };
      for (size_t step = 0; step < steps_.size(); ++step) {
        if (!is_done(step) && std::ranges::all_of(sources_[step], is_done)) moves.push_back(move(prefixes[i], i, step));
      }
    }
    std::ranges::sort(moves);
    std::vector<Prefix> longer;
    std::set<Flags> seen;
    for (const auto& [peak, alive, prefix, step] : moves) {
      Flags is_done = prefixes[prefix].is_done;
      is_done[step] = 1;
      if (!seen.insert(is_done).second) continue;
      longer.push_back({std::move(is_done), prefixes[prefix].order, alive, peak});
      longer.back().order.push_back(step);
      if (longer.size() == width) break;
    }
    return longer;
  }

 private:
  Move move(const Prefix& prefix, size_t index, size_t step) const {
    const auto bytes = [&](size_t id) {
      const Buffer& buffer = buffers_[id];
      return !buffer.address.empty() ? 0 : buffer.bytes / (buffer.is_scratch ? steps_[step].rows : 1);
    };
    const auto is_past = [&](size_t reader) { return reader == step || prefix.is_done[reader]; };
    int64_t during = prefix.alive;
    int64_t freed = 0;
    for (const size_t buffer : steps_[step].writes) {
      during += bytes(buffer);
      if (readers_[buffer].empty()) freed += bytes(buffer);
    }
    for (const size_t buffer : inputs_[step]) {
      if (std::ranges::all_of(readers_[buffer], is_past)) freed += bytes(buffer);
    }
    return {std::max(prefix.peak, during), during - freed, index, step};
  }

  const std::vector<Step>& steps_;
  const std::vector<Buffer>& buffers_;
  std::vector<std::set<size_t>> inputs_;      ///< By step: the buffers that it reads and another step writes.
  std::vector<std::vector<size_t>> sources_;  ///< By step: those other steps.
  std::vector<std::vector<size_t>> readers_;  ///< By buffer.
};

}  // namespace

std::vector<size_t> leanest_order(const std::vector<Step>& steps, const std::vector<Buffer>& buffers) {
  constexpr size_t kMostSteps = 2000;
  if (steps.empty() || steps.size() > kMostSteps) {
    std::vector<size_t> order(steps.size());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }
  // The work grows as the width times the square of the steps.
  const size_t width = std::min<size_t>(kMostSteps * kMostSteps / (steps.size() * steps.size()), 500);
  const Search search(steps, buffers);
  std::vector<Prefix> prefixes = {{Flags(steps.size())}};
  for (size_t i = 0; i < steps.size(); ++i) prefixes = search.extend(prefixes, width);
  return prefixes[0].order;
}

}  // namespace ferrule::c
