#pragma once

#include "backends/c/backend.h"
#include "backends/c/code.h"

namespace ferrule::c {

/// Orders some steps, places their buffers and defines their functions. Returns the statements that call them, and
/// notes the arena, its peak and whether they can fail in `routine`.
std::string write_sequence(Unit& unit, std::vector<Code> codes, std::vector<Buffer> buffers, Routine& routine);

/// Integers in the narrowest type that holds them all.
Tensor narrowest(const Tensor& tensor);

}  // namespace ferrule::c
