#pragma once

#include "ir/builder.h"

// TFLite's int16 activations interpolate in tables, and so differ from the true functions by several steps.
namespace ferrule::tflite {

/// For int16 of this scale. The result is int16 of the scale 2^-15.
Value logistic_int16(Value x, double scale);
Value tanh_int16(Value x, double scale);
/// Along the last axis.
Value softmax_int16(Value x, double scale);

}  // namespace ferrule::tflite
