#pragma once

#include "formats/model_file.h"

namespace ferrule::caffe {

/// A .prototxt and a .caffemodel. Either may be opened, and the other is found beside it.
extern const Format kFormat;

}  // namespace ferrule::caffe
