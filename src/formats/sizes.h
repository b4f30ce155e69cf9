#pragma once

#include <string_view>

#include "ir/dim.h"

// Lists of sizes as files state them.
namespace ferrule {

/// A shape in which each negative size is open, and is named by the prefix and its axis.
Shape open_shape(std::string_view prefix, const Sizes& sizes);

/// The amounts before each axis and those after it, from a list in which they alternate.
std::pair<Shape, Shape> margins_of(const Shape& pairs);

}  // namespace ferrule
