#pragma once

#include "ir/builder.h"

// The loops of TensorFlow and TFLite, which have a body and a condition over the same state.
namespace ferrule {

/// A scalar is true if it is not zero, and any other tensor if it is not empty.
Value to_bool(Value x);

using LoopStep = std::function<Values(const Values& state)>;

/// Applies `body` to the state while `condition` holds. Fixed values, which the body only passes on, are read from
/// outside the loop, so that weights stay constants.
Values while_loop(const Values& initial, const std::vector<bool>& is_fixed, const LoopStep& condition,
                  const LoopStep& body);

}  // namespace ferrule
