#pragma once

#include "ops/pool.h"

// Operators that treat the patches under a sliding window one by one.
namespace ferrule {

/// The patches of `x`, [batch, channels, spatial...], as [batch, channels, kernel elements, places...]; or those of
/// [batch, spatial..., channels] as [batch, places..., kernel elements, channels]. Padding and overhang hold `fill`.
Value unfold(Value x, const Window& window, double fill = 0, const Shape& overhang = {});

/// The reverse, channels first: adds up columns [batch, channels·kernel elements, places] into pictures of these sizes.
Value fold(Value columns, const Shape& sizes, const Window& window);

/// For each result of a max pool over channels-first `x`, the first place where `x` has it, as an int64 offset within
/// its channel. With `column_major`, the first spatial axis is the one that runs fastest in that offset.
Value max_pool_offsets(Value x, Value pooled, const Pool& op, bool column_major = false);

/// A tensor of zeros of this shape, with the elements of `x` at their row-major offsets.
Value max_unpool(Value x, Value offsets, const Shape& shape);

/// (Σ|x|^p)^(1/p) over each window.
Value lp_pool(Value x, double p, Window window, Shape overhang = {});

/// Pools the axes from `first_axis` on down to these sizes. Cell i spans floor(i·in / out) to ceil((i + 1)·in / out).
Value adaptive_pool(Value x, bool takes_maximum, int first_axis, const Shape& sizes);

/// A channels-first convolution whose kernel elements read the input at moved, interpolated points. `offsets` is
/// [batch, offset groups·kernel elements·axes, places...] and `mask` [batch, offset groups·kernel elements, places...].
/// The bias and the mask may be no value.
Value deformable_conv(Value x, Value weights, Value bias, Value offsets, Value mask, const Window& window,
                      int64_t groups, int64_t offset_groups);

}  // namespace ferrule
