#pragma once

#include "formats/onnx_writer/node_writer.h"
#include "ops/conv.h"
#include "ops/reduce.h"

// Parts of the rows of convolutions, pools and reductions that other rows use too.
namespace ferrule::onnx_writer {

/// The attributes `kernel_shape`, `strides` and `dilations`, and the padding as `pads` or `auto_pad`. None if the
/// padding is a formula that these cannot say.
std::optional<AttributeList> window_attributes(const Window& window, Value x);

/// A convolution of some ONNX type. `padding` is the element that stands for zero.
Value emit_conv(const NodeWriter& w, std::string_view type, const Conv& op, Values inputs, Value padding = {});

/// The ReduceX node that reduces `x` as `op` says.
Value emit_reduction(const NodeWriter& w, const Reduce& op, Value x, bool keep_dims);

}  // namespace ferrule::onnx_writer
