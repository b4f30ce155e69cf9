#pragma once

#include "rewrite/pattern.h"

// The rewrites that keep a quantised network in its narrow integers.
namespace ferrule::c {

/// Makes TFLite's softmax of bytes integer arithmetic.
Rules softmax_rules();

/// Quantises before elements are moved rather than after, and makes a function of one tensor of bytes a table.
Values quantize_early(Builder& b, Node& node);

/// Makes a costly or long function of dequantised bytes a table of floats, where it is not quantised again at once.
Values tabulate_curves(Builder& b, Node& node);

/// Keeps wide tensors out of memory: integers are rearranged before they are widened, and inputs before they are
/// quantised. It also adds up integers as such, where the graph does so in floats.
Values stay_narrow(Builder& b, Node& node);

/// Whether a node is a sum of bytes with ONNX's rounding that a kernel does whole.
bool is_byte_sum(const Node& node);

}  // namespace ferrule::c
