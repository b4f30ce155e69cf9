#pragma once

#include "backends/cpu/backend.h"
#include "rewrite/pattern.h"

namespace ferrule::cpu {

/// Puts operators into the forms that the kernels take.
Rules shaping_rules();

/// Makes `Linear` nodes, and fuses what follows into them.
Rules linear_rules(Precision precision);

/// An elementwise node as a `Chain` that has taken in the chains that only it reads, or no value if it cannot be one.
Value chained(Builder& b, const Node& node);

}  // namespace ferrule::cpu
