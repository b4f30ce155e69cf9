#pragma once

#include <map>

#include "quantize/weights.h"

namespace ferrule {

/// A convolution or a matmul with constant float32 weights.
struct Layer {
  Value result;
  /// What the rest of the network reads: the result, or that of a clamp that alone follows a convolution.
  Value ending;
  QuantizedWeights weights = {};
  /// What to add to each output channel so that rounding does not move its mean. Empty for nothing.
  std::vector<double> correction = {};
  double error = 0;
  bool is_quantized = true;

  int weight_axis() const;
  int channel_axis() const;
};

/// Which tensors of a graph become integers, and with what ranges. A quantised convolution rounds its input and its
/// result, and so do the sums and maxima between such results, so that runtimes can stay in integers from layer to
/// layer. A matmul rounds only its own view of its input: what follows it in a transformer needs floats anyway.
class Scheme {
 public:
  explicit Scheme(const Graph& graph);

  std::vector<Layer> layers;
  /// By the node that makes each tensor, and which of its results. With none, only weights are quantised.
  std::map<std::pair<size_t, int>, Quantization> ranges;

  /// Every tensor that needs a range.
  Values measured() const;
  Quantization& range_of(Value value) { return ranges[key(value)]; }

  /// The graph with these tensors for outputs, after its own. Their elements may come in any order.
  Graph exposing(const Values& values) const;

  /// Tries the layers of some schemes of one graph on the float network's tensors. For each layer, the outputs are the
  /// sum of the squares of the right result, and then for each scheme the mean of the error of each channel and the sum
  /// of its squares.
  static Graph probing(std::span<const Scheme> schemes);

  Graph quantized() const;

 private:
  using Replace = std::function<Value(Value old, Value copy, const Values& inputs)>;

  static std::pair<size_t, int> key(Value value);
  Graph rebuild(const Replace& replace, const std::function<Values(const ValueMap<Value>&)>& outputs) const;
  ValueMap<uint8_t> rounded_for_all() const;
  Value rounded(Value value, Value old) const;
  Value apply(const Layer& layer, const Values& inputs) const;

  const Graph& graph_;
  std::map<const Node*, size_t> layer_of_;
  ValueMap<Value> clamp_of_;
};

}  // namespace ferrule
