#pragma once

#include "ir/builder.h"

namespace ferrule {

/// The float32 tensor that a vector of bytes holds in one of ggml's layouts of 32 elements a block: "q4_0", "q4_1",
/// "q5_0", "q5_1", "q8_0", "q8_1", "iq4_nl" or "mxfp4".
Value decode_ggml(Value bytes, std::string_view layout, const Shape& shape);

}  // namespace ferrule
