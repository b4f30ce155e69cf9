#pragma once

#include "formats/model_file.h"

namespace ferrule::tflite {

/// TFLite, and circle, which is TFLite with a few more operators and types.
extern const Format kFormat;

}  // namespace ferrule::tflite
