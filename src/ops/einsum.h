#pragma once

#include "ir/builder.h"

namespace ferrule {

/// NumPy's `einsum`. The operands are contracted from left to right, each pair by one matrix product.
Value einsum(std::string_view equation, const Values& operands);

}  // namespace ferrule
