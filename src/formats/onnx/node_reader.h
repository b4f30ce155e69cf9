#pragma once

#include <functional>

#include "formats/attributes.h"
#include "ir/builder.h"
#include "ops/window.h"

namespace ferrule::onnx {

/// An attribute that holds a graph, with the outer values that it reads.
struct Subgraph {
  size_t inputs;
  size_t outputs;
  /// Adds the graph's nodes on one argument for each input. It may be called many times, inside a body or not.
  std::function<Values(const Values&)> build;
};

/// One node, as a row of the table sees it. Inputs are marked like attributes: a node with one left unread is refused.
class NodeReader : public Attributes {
 public:
  NodeReader(Builder& b, int64_t opset, Values inputs, std::span<const std::string_view> outputs)
      : b(b), opset(opset), inputs_(std::move(inputs)), inputs_read_(inputs_.size()), outputs_(outputs) {}

  Builder& b;
  int64_t opset;  ///< The version of the node's own domain.

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t i) const { return i < inputs_.size() && inputs_[i]; }
  /// A required input.
  Value input(size_t i);
  /// No value if the input is omitted.
  Value optional(size_t i);
  /// All inputs from `first` on.
  Values inputs(size_t first = 0);
  /// Marks an input that cannot change the result.
  void dismiss_input(size_t i) { optional(i); }

  /// An integer input as sizes, which stay symbolic if they are not constant. Prefer these to the next two.
  Shape sizes(size_t i) { return b.read_sizes(input(i)); }
  Dim size(size_t i);
  /// An input that must be known while building, such as axes; throws `NeedsInputs` if it is not.
  Sizes known_integers(size_t i);
  int64_t known_integer(size_t i);
  /// A list that was an attribute before it became input `i`: whichever is there, else none.
  std::optional<Sizes> attribute_or_input(std::string_view name, size_t i);

  size_t output_count() const { return outputs_.size(); }
  /// Whether an output has a name. A row need not return those that have none.
  bool wants(size_t i) const { return i < outputs_.size() && !outputs_[i].empty(); }

  /// An attribute that holds an element type.
  DType dtype(std::string_view name, std::optional<DType> fallback = {});
  /// A list attribute as a vector of float32, int64 or strings.
  Tensor list(std::string_view name);
  const Subgraph& subgraph(std::string_view name) { return get<Subgraph>(name); }

  /// The window over `x` that `kernel_shape`, `strides`, `dilations`, `pads` and `auto_pad` describe. A convolution
  /// passes its weights, whose shape stands in for a missing `kernel_shape`.
  Window window(Value x, Value weights = {}, bool channels_last = false);
  /// The overhang that a pool's `ceil_mode` asks for.
  Shape overhang(const Window& window, Value x);

  /// Fails if an attribute or an input was neither read nor dismissed.
  void finish() const;

 private:
  Values inputs_;
  std::vector<bool> inputs_read_;
  std::span<const std::string_view> outputs_;
};

}  // namespace ferrule::onnx
