#pragma once

#include <cstdint>

namespace ferrule {

/// Code that lays out a window's padding and gaps may spend this many elements on each real one, and this many more.
constexpr int64_t kMostWaste = 64;
constexpr int64_t kHarmlessWaste = 1 << 14;

inline bool is_wasteful(double laid_out, double real) { return laid_out > real * kMostWaste + kHarmlessWaste; }

}  // namespace ferrule
