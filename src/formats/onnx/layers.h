#pragma once

#include <array>

#include "formats/onnx/node_reader.h"
#include "ops/normalize.h"

// Standard rows that the fused operators of other domains build on.
namespace ferrule::onnx {

Value convolution(NodeReader& n);
Value gemm(NodeReader& n);

/// The mean and the reciprocal of the deviation that a layer normalisation uses.
std::array<Value, 2> statistics(Value x, int64_t first_axis, const LayerNorm& op);

}  // namespace ferrule::onnx
