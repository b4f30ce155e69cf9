#pragma once

#include "ops/quantize.h"

namespace ferrule {

/// What the integers of a portable graph's input or output stand for, if the layer next to it says.
std::optional<Quantization> input_quantization(const Graph& graph, Value input);
std::optional<Quantization> output_quantization(Value output);

}  // namespace ferrule
