#pragma once

#include "formats/tensorflow/graph_def.h"

// A complex tensor is kept as a real one with a last axis of 2.
namespace ferrule::tensorflow {

constexpr int64_t kComplex64Type = 8;

/// Part 0 or 1 of a complex tensor.
Value complex_part(Value x, int part);

/// Whether a node reads complex numbers although its row is for real ones.
bool needs_parts(const NodeDef& node);

/// Whether a node's outputs are complex.
bool gives_complex(const NodeDef& node);

/// The results of such a node, given its translation for real inputs.
Values translate_by_parts(std::string_view op, const Values& inputs, const std::function<Values(Values)>& real);

}  // namespace ferrule::tensorflow
