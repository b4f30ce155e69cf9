#pragma once

#include "backends/cpu/kernels.h"

// Matmul by weights that stay in 4 or 8 bits. Each block is expanded to floats in cache just before it is used.
namespace ferrule::cpu {

/// Whether weights [outputs, inputs] are dequantised in a way that the kernel takes, and large enough to gain from it.
bool can_stay_quantized(Value weights);

int64_t expanding_weight_bytes(const Node& linear);

std::unique_ptr<Kernel> expanding_kernel(const Node& linear, WeightStore& store);

}  // namespace ferrule::cpu
