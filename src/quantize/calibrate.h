#pragma once

#include "quantize/samples.h"
#include "quantize/scheme.h"

namespace ferrule {

/// Fills in a graph's scheme from the calibration data, and returns the relative L2 error of the worst output on it.
double calibrate(const Graph& graph, Scheme& scheme, const Samples& samples, const QuantizeOptions& options);

}  // namespace ferrule
