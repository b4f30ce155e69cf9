#pragma once

#include <functional>

#include "ir/builder.h"

// What both kinds of TensorFlow's branches come down to.
namespace ferrule::tensorflow {

/// The results of one of several sides, which `build` adds. A boolean selector takes side 1 if it is true; an integer
/// takes the side of its number, or else the last.
Values choose(Value selector, int sides, const std::function<Values(int side)>& build);

}  // namespace ferrule::tensorflow
