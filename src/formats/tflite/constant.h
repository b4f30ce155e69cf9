#pragma once

#include "formats/tflite/file.h"

namespace ferrule::tflite {

/// The value of a tensor whose data is in the file, however it is packed. Of a complex tensor, `part` 0 or 1.
Value stored_constant(Builder& b, const File& file, const TensorInfo& info, int part = 0);

}  // namespace ferrule::tflite
