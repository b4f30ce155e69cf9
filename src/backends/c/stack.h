#pragma once

#include "backends/c/unit.h"

namespace ferrule::c {

/// The bytes of each function's frame, as a compiler reports them. One that it has inlined everywhere is absent.
using Frames = std::map<std::string, int64_t>;

/// The most stack that a call of one of a unit's functions takes on a 32-bit processor: the frames along the deepest
/// chain of calls, and an allowance for the C library. With no frames given, each function is taken to be a frame of
/// its own that saves the registers and holds all its variables, as it is when nothing is optimised.
int64_t stack_bound(const Unit& unit, const std::string& function, const Frames* frames = nullptr);

}  // namespace ferrule::c
