#pragma once

#include "runtime/network.h"

namespace ferrule {

/// Saves a network as ONNX, whole or not at all, and returns the opset. With an opset of 0, that is the default one, or
/// the lowest later one that can express the network. `transform` may change its portable graph first.
int convert_to_onnx(const Network& network, const std::string& path, int opset = 0,
                    const std::function<Graph(const Graph&)>& transform = {});

}  // namespace ferrule
