#pragma once

#include <map>
#include <memory>

#include "backends/cpu/fused.h"
#include "core/thread_pool.h"

namespace ferrule::cpu {

/// The weights of a `Linear` node as its kernel reads them: for each group, the bias and then the panels that its
/// method's code in `simd` asks for. Depthwise weights are one group with a single, wide panel.
struct PackedWeights {
  Linear::Method method;
  simd::Arithmetic arithmetic;
  std::shared_ptr<const float> data;
  int64_t groups;
  int64_t outputs;  ///< For each group, like the inputs.
  int64_t inputs;
  int64_t taps;

  int64_t panel() const;
  int64_t padded(int64_t columns) const;
  int64_t padded_outputs() const { return padded(outputs); }
  bool is_rounded() const { return arithmetic == simd::Arithmetic::int16; }
  /// The rows of a panel.
  int64_t depth() const;
  int64_t group_size() const { return padded_outputs() * (1 + depth()); }
  int64_t bytes() const { return groups * group_size() * static_cast<int64_t>(sizeof(float)); }
  const float* bias(int64_t group = 0) const { return data.get() + group * group_size(); }
  const float* panels(int64_t group = 0) const { return bias(group) + padded_outputs(); }
};

/// Packs weights one after another in the order of their use, so that prefetching runs on from one layer to the next.
class WeightStore {
 public:
  explicit WeightStore(ThreadPool& pool) : pool_(pool) {}

  /// Makes ready to pack a graph's weights. With `share`, those that were packed so before are used again.
  void begin(const Graph& graph, bool share);

  PackedWeights pack(const Node& linear);

 private:
  std::shared_ptr<float> take(int64_t bytes);

  ThreadPool& pool_;
  bool share_ = false;
  std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<const float>> by_content_;
  std::shared_ptr<std::byte> block_;
  int64_t used_ = 0;
  int64_t expected_ = 0;  ///< What the graph's weights take in all.
};

}  // namespace ferrule::cpu
