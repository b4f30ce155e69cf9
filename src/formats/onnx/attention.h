#pragma once

#include "formats/onnx/node_reader.h"

// What the attention operators of all domains share. Tensors are laid out as in ops/heads.h.
namespace ferrule::onnx {

/// The `scale` attribute, where 0 or none stands for 1/√depth.
double scale_of(NodeReader& n, Value queries);

/// The sum of two biases, each of which may be no value.
Value plus(Value x, Value y);

/// A bias of the queries' type that is 0 where keys are visible.
Value bias_where(Value visible, Value queries, double hidden);

/// Attention in single steps, for when a step is changed or asked for.
struct AttentionSteps {
  Value scores;
  Value capped;  ///< softcap·tanh(scores / softcap), if the cap is positive.
  Value biased;
  Value weights;  ///< A query that sees no key has none.
  Value output;

  /// The bias may be no value, as may the sinks: one more score for each head, whose weight is dropped.
  static AttentionSteps of(Value queries, Value keys, Value values, Value bias, double scale, double softcap,
                           Value sinks = {});
};

/// The com.microsoft Attention after its projection: takes queries, keys and values side by side in the last axis, and
/// gives the output and the present state. The mask, the past state and the bias may be no value.
Values packed_attention(NodeReader& n, Value projected, Value mask, Value past, Value bias);

}  // namespace ferrule::onnx
