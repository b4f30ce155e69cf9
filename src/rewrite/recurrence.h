#pragma once

#include "ir/builder.h"

namespace ferrule {

/// A rewrite that replaces a loop over an LSTM, GRU or plain recurrent cell, as TensorFlow writes one, by a
/// `Recurrent`.
Values find_recurrent_layer(Builder& b, Node& node);

}  // namespace ferrule
