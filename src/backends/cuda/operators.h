#pragma once

#include <optional>

#include "ops/activation.h"
#include "ops/window.h"

// The operators that only this back end has, and what it can run.
namespace ferrule::cuda {

/// A sum of products and what follows it. The inputs are x and the weights, and then the bias and the residual if it
/// has them.
struct Layer {
  enum class Kind : uint8_t {
    matmul,     ///< [M, K] times [K, N], or a batch of each.
    conv,       ///< Channels last, with weights [outputs, kernel..., inputs / groups].
    depthwise,  ///< Channels last, with weights [1, kernel..., channels].
  };
  static constexpr std::string_view name = "layer";
  static constexpr bool stays_formula = true;
  Kind kind;
  Shape shape;
  Window window = {};
  int64_t groups = 1;
  bool is_transposed = false;  ///< Whether a matmul's weights are [N, K].
  bool has_bias = false;
  bool has_residual = false;
  std::optional<Op> activation = std::nullopt;
  std::optional<Op> input_activation = std::nullopt;  ///< Only a depthwise layer has one.

  Type infer(Builder&, const Values& in) const { return {in[0].dtype(), shape}; }
  Value lower(Builder& b, const Values& in) const;
  Dim work(const Node& node) const;
};

/// Elementwise operators and reductions that run as one kernel. All the reductions are over the same axes of the shape
/// that the inputs broadcast to.
struct Fused {
  static constexpr std::string_view name = "fused";
  static constexpr bool stays_formula = true;
  std::shared_ptr<const Graph> formula;

  Type infer(Builder&, const Values&) const { return formula->outputs[0].type(); }
  Value lower(Builder& b, const Values& in) const;
  Dim work(const Node&) const;
};

/// An elementwise operator on one number, in primitives.
Graph formula_of(const Op& op, DType dtype);

bool is_relu(const Op& op);

/// Whether kernels compute in the types of all of a node's inputs and results.
bool has_kernel_types(const Node& node);

/// Whether a node of an optimised graph has a kernel.
bool runs_on_card(const Node& node);

}  // namespace ferrule::cuda
