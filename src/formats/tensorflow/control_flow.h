#pragma once

#include <functional>

#include "ir/builder.h"

// What both kinds of TensorFlow's control flow come down to.
namespace ferrule::tensorflow {

/// The results of one of several sides, which `build` adds. A boolean selector takes side 1 if it is true; an integer
/// takes the side of its number, or else the last.
Values choose(Value selector, int sides, const std::function<Values(int side)>& build);

using Step = std::function<Values(const Values& state)>;

/// Applies `body` to the state while `condition` holds. Fixed values, which the body only passes on, are read from
/// outside the loop, so that weights stay constants.
Values repeat(const Values& initial, const std::vector<bool>& is_fixed, const Step& condition, const Step& body);

}  // namespace ferrule::tensorflow
