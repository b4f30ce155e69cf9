#pragma once

#include "runtime/network.h"
#include "tasks/settings.h"

namespace ferrule::tasks {

/// The settings that a model carries: in ONNX or TFLite metadata, or in files beside it. If a file asks for a step that
/// the settings cannot say, the preparation is left out and `unknown` names the step.
Settings carried_settings(const Network& network, std::string& unknown);

}  // namespace ferrule::tasks
