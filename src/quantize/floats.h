#pragma once

#include <cstdint>

namespace ferrule {

/// The vectors that every 64-bit processor has. A compiler may not reorder sums of floats to use them by itself.
constexpr int kLanes = 4;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Integers = int32_t __attribute__((vector_size(kLanes * sizeof(int32_t))));

inline Floats lesser(Floats a, Floats b) { return a < b ? a : b; }
inline Floats greater(Floats a, Floats b) { return a > b ? a : b; }

/// No scale is less. The product of two such is still a normal float.
constexpr double kLeastScale = 1e-18;

}  // namespace ferrule
