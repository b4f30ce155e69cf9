#pragma once

#include "formats/model_file.h"

namespace ferrule::onnx {

/// `ModelProto` messages, with any external data.
extern const Format kFormat;

}  // namespace ferrule::onnx
