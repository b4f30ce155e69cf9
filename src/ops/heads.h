#pragma once

#include "ops/attention.h"

// Attention with several heads, on tensors of the shape [batch, heads, positions, depth]. Keys and values may have
// fewer heads than the queries: each then serves a run of adjacent ones, and is not copied for that.
namespace ferrule {

/// Splits the last axis of [batch, positions, heads·depth], leaving the heads last but one.
Value with_heads(Value x, const Dim& heads);

/// From [batch, positions, heads·depth], and back.
Value split_heads(Value x, const Dim& heads);
Value merge_heads(Value x);

/// The bias may be no value, and broadcasts to [batch, heads, queries, keys].
Value attend(Value queries, Value keys, Value values, Value bias, const Attention& op);

/// `matmul` where `y` may have fewer heads.
Value matmul_heads(Value x, Value y);

/// Which keys lie at most `before` positions before each query and `after` positions after it; a negative bound is
/// none, but one must be set. `first` is the position of the first query, an int64 scalar or [batch, 1, 1, 1].
Value visible_keys(Value first, const Dim& queries, const Dim& keys, int64_t before, int64_t after);

/// Rotary position embedding. The last axis of the cosines and sines counts the pairs of leading elements of `x` that
/// turn, and their other axes broadcast. A pair is adjacent if `interleaved`, else one element of each half.
Value rotate_pairs(Value x, Value cosines, Value sines, bool interleaved);

}  // namespace ferrule
