#pragma once

#include "ir/builder.h"

// Data movement by a list of axes as a file gives it, in which each may count from the end.
namespace ferrule {

/// Axis i of the result is axis `axes[i]` of the input.
Value transpose_axes(Value x, const Sizes& axes);

Value reverse_axes(Value x, const Sizes& axes);

/// Rotates each axis by its shift.
Value roll_axes(Value x, const Sizes& axes, const Shape& shifts);

}  // namespace ferrule
