#pragma once

#include "ir/builder.h"

namespace ferrule {

/// The constant vector of what an elementwise formula gives for each of the 256 bytes, in the order of their bits.
/// Nothing may vary in it but `bytes`, and its constants are numbers, or the tables that it gathers from.
Value for_every_byte(Value formula, Value bytes);

}  // namespace ferrule
