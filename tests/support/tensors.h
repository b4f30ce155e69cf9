#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <random>

#include "core/elements.h"
#include "ir/builder.h"
#include "ir/interpreter.h"

namespace ferrule::testing {

/// A tensor of given values, float32 unless told.
inline Tensor tensor(Sizes shape, const std::vector<double>& values, DType dtype = DType::f32) {
  return make_tensor(dtype, std::move(shape), values);
}

/// Seeded random values in [low, high).
Tensor uniform(Sizes shape, double low = -1, double high = 1, DType dtype = DType::f32);

/// A graph with one input for each tensor, of its type.
Graph graph_for(const Tensors& inputs, const std::function<Values(const Values&)>& build);

/// Runs what `build` makes of the inputs on the reference back end.
Tensor run(const Tensors& inputs, const std::function<Value(const Values&)>& build);

/// Whether the types and shapes are equal, infinities and NaNs are in the same places, and the relative L2 error of the
/// rest is within the tolerance.
::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-6);

/// Matches a callable that throws an `Error` whose message has this text.
inline auto fails_with(const std::string& text) { return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text)); }

}  // namespace ferrule::testing
