#pragma once

#include "support/tensors.h"

namespace ferrule::testing {

/// A small graph with inputs for it. Every back end must give the reference's answer for each.
struct Case {
  std::string name;
  Tensors inputs;
  std::function<Values(const Values&)> build;
  double tolerance = 1e-5;
};

/// Sizes straddle the edges of vectors, tiles, panels and cache blocks.
const std::vector<Case>& all_cases();

/// Seeded weights in a graph, small enough that sums stay near 1.
Value weights_for(Value x, const Sizes& shape);

/// A square convolution with a bias over [batch, channels, height, width], padded by half its kernel.
Value convolve(Value x, int64_t outputs, int64_t kernel, int64_t stride = 1, int64_t groups = 1);

/// A transposed convolution that doubles the height and width, with a bias and this many outputs in each group.
Value upsample(Value x, int64_t outputs, int64_t groups = 1, int64_t kernel = 2);

}  // namespace ferrule::testing
