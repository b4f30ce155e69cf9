#pragma once

#include "backends/cpu/weights.h"

namespace ferrule::cpu {

/// Whether constant int32 weights span at most 256 values for each output.
bool are_byte_weights(Value weights);

/// The weights of an `IntegerLinear` node as its kernel reads them. Lists are by output, with a vector to spare.
struct IntegerWeights {
  /// For each group, panels of words of four int8, whose depth runs over taps and, within each, input channels. After
  /// them comes one vector of ones, which gives each row's sum of inputs. Depthwise weights are floats instead.
  std::shared_ptr<const float> data;
  int64_t groups;
  int64_t outputs;  ///< For each group, like the inputs.
  int64_t inputs;
  int64_t taps;
  std::vector<int32_t> bias;
  std::vector<int32_t> totals;  ///< The sum of the weights, which the input's zero point multiplies.
  /// What was taken from the weights to fit them into int8. Empty if nothing was.
  std::vector<int32_t> shifts;

  int64_t words() const { return ceil_div(inputs, 4); }
  int64_t group_size() const { return taps * words() * round_up(outputs, simd::geometry().lanes); }
  const float* panel(int64_t group, int64_t column) const {
    return data.get() + group * group_size() + column * taps * words();
  }
  const float* ones() const { return panel(groups, 0); }
};

/// The bytes that `pack_integer_weights` takes from the store.
int64_t integer_weight_bytes(const Node& node);

IntegerWeights pack_integer_weights(const Node& node, WeightStore& store);

}  // namespace ferrule::cpu
