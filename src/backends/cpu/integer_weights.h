#pragma once

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/weights.h"

namespace ferrule::cpu {

/// Whether constant int32 weights span at most 256 values for each output, and those are not far from zero.
bool are_byte_weights(Value weights);

/// The weights of an `IntegerLinear` node as its kernel reads them. Lists are by output, with a vector to spare.
struct IntegerWeights {
  /// The node's own, unless its weights are too large for Winograd's method to be exact.
  Linear::Method method;
  /// For each group, panels whose depth is the runs, each padded to whole words. After them
  /// comes one vector of ones, which gives each row's sum of inputs. simd/bytes.h describes the other methods' weights.
  std::shared_ptr<const float> data;
  int64_t groups;
  int64_t outputs;  ///< For each group, like the inputs.
  int64_t inputs;
  int64_t taps;
  int64_t taps_in_run = 1;  ///< Those along the filter's last axis, if their inputs are adjacent.
  int64_t terms = 1;        ///< Of a depthwise filter.
  std::vector<int32_t> bias = {};
  std::vector<int32_t> totals = {};  ///< The sum of the weights, which the input's zero point multiplies.
  /// What was taken from the weights to fit them into int8. Empty if nothing was.
  std::vector<int32_t> shifts = {};

  int64_t run_words() const { return ceil_div(taps_in_run * inputs * simd::product_width(), 4); }
  int64_t depth() const { return taps / taps_in_run * run_words(); }
  int64_t padded_outputs() const { return round_up(outputs, simd::geometry().lanes); }
  const float* panels(int64_t group) const { return data.get() + group * depth() * padded_outputs(); }
  int64_t bytes() const;
};

/// The most bytes that `pack_integer_weights` takes from the store.
int64_t integer_weight_bytes(const Node& node);

IntegerWeights pack_integer_weights(const Node& node, WeightStore& store);

}  // namespace ferrule::cpu
