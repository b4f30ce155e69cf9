#pragma once

#include "ir/builder.h"

// What is done to loops before they are written.
namespace ferrule::c {

/// Fails unless the values that each loop carries keep their sizes.
void check_carried_sizes(const Graph& graph);

/// A recurrent layer multiplies the inputs of all time steps at once. This has each trip multiply its own instead.
Values project_in_trips(Builder& b, Node& node);

}  // namespace ferrule::c
