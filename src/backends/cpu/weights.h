#pragma once

#include <memory>

#include "backends/cpu/fused.h"
#include "backends/cpu/weight_store.h"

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

/// The form of a `Linear` node's weights, with no data yet.
PackedWeights describe_weights(const Node& linear);

PackedWeights pack_weights(const Node& linear, WeightStore& store);

}  // namespace ferrule::cpu
