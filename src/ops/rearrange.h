#pragma once

#include "ops/movement.h"

// Data movement that is a few steps of `movement.h`.
namespace ferrule {

/// How the elements of one spatial block are stored among the channels.
struct Blocks {
  Sizes sizes;  ///< Of the block, for each spatial axis.
  bool channels_last = false;
  /// The channel axis splits into [groups, block..., rest]. One group is TensorFlow's order and ONNX's "DCR"; 0 stands
  /// for a group for each channel, which is a pixel shuffle and "CRD".
  int64_t groups = 1;
};

Value depth_to_space(Value x, const Blocks& blocks);
Value space_to_depth(Value x, const Blocks& blocks);

/// For [batch, spatial..., rest...]: pads the spatial axes, and moves the places within a block in front of the batch.
Value space_to_batch(Value x, const Shape& block, const Shape& before, const Shape& after);
/// The inverse, which crops.
Value batch_to_space(Value x, const Shape& block, const Shape& before, const Shape& after);

/// Reads an axis as [groups, rest] and transposes that.
Value shuffle_channels(Value x, int64_t axis, int64_t groups);

/// Drops every axis of size 1. That decides a rank, so it throws `NeedsInputs` if an open size could be 1.
Value squeeze_all(Value x);

/// Spreads the elements of an axis `step` apart, with `fill` between them. With no value, that is zero.
Value dilate(Value x, int axis, int64_t step, Value fill = {});

/// Repeats each element along an axis: [a, b] becomes [a, a, b, b].
Value repeat_each(Value x, int64_t axis, const Dim& times);

/// Rotates an axis: element i moves to i + shift.
Value roll(Value x, int64_t axis, const Dim& shift);

/// Bit i of a mask speaks of entry i of a strided slice's lists.
struct SliceMasks {
  int64_t begin = 0;     ///< The entry has no start.
  int64_t end = 0;       ///< The entry has no stop.
  int64_t ellipsis = 0;  ///< The entry is `...`.
  int64_t new_axis = 0;  ///< The entry is `None`.
  int64_t shrink = 0;    ///< The entry is a plain index, its start.
};

/// NumPy's basic indexing, as TensorFlow spells it.
Value strided_slice(Value x, const Shape& starts, const Shape& stops, const Shape& steps, const SliceMasks& masks);

/// Along each axis, `sizes` elements from `starts` on, which must exist. A size of -1 reaches to the end.
Value slice_box(Value x, const Shape& starts, const Shape& sizes);

/// Like `reshape_with_rest`, where a size of 0 stands for the input's size on that axis.
Value reshape_copying_zeros(Value x, Shape shape);

/// Like `split`, where one size may be -1 for "the rest".
Values split_with_rest(Value x, int64_t axis, Shape sizes);

/// The inverse of `stack`, for an axis of `count` elements.
Values unstack(Value x, int64_t axis, int64_t count);

}  // namespace ferrule
