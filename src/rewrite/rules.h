#pragma once

#include "rewrite/pattern.h"

// The families of rules that hold for every back end and format.
namespace ferrule {

/// Finds activations in the formulas that exporters spell them with.
Rules activation_rules();

/// Finds layer norms, and folds a following scale and offset into them.
Rules normalization_rules();

/// Folds padding, scales and offsets into convolutions.
Rules convolution_rules();

/// Finds attention. It is not part of `simplify`, since only a back end with a kernel for it gains.
Rules attention_rules();

/// Makes a product of dequantised operands a product of integers, and drops the steps into and out of floats around
/// what needs none. Like the formats' own runtimes, it may move a result by one step. It is for back ends too.
Rules quantization_rules();

/// Makes a mean or a linear resize of dequantised numbers one of whole numbers, scaled once. A sum of bytes is exact in
/// any order, so all back ends round a tie alike.
Rules quantized_mean_rules();

/// The first three families, and the portable graph with those applied.
Rules portable_rules();
Graph simplify(const Graph& graph);

/// A constant as a vector as long as one axis of `x`, if it broadcasts to `x` and varies only along that axis.
Value as_vector_along(Value constant, Value x, int axis);

/// Whether weights are floats from the file, perhaps moved or scaled. To scale any others would hide their
/// quantisation.
bool are_plain_weights(Value weights);

}  // namespace ferrule
