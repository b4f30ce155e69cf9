#pragma once

#include "core/bytes.h"
#include "formats/tensorflow/graph_def.h"

namespace ferrule::tensorflow {

/// A TensorProto that lies in `file`. A list of values that is shorter than the shape repeats its last one; that stays
/// a formula, so the memory that a constant takes is bounded by its size in the file.
Value read_constant(Builder& b, const Bytes& file, const Message& tensor);

}  // namespace ferrule::tensorflow
