#pragma once

#include "runtime/network.h"

namespace ferrule {

/// Saves a network as ONNX, whole or not at all, and returns the opset. With an opset of 0, that is the default one, or
/// the lowest later one that can express the network.
int convert_to_onnx(const Network& network, const std::string& path, int opset = 0);

}  // namespace ferrule
