#pragma once

#include "backends/cuda/host/entry.h"
#include "backends/cuda/operators.h"
#include "backends/cuda/writer.h"

// The kernels that are written for a step. The operands are its inputs and then its output, which is never empty.
namespace ferrule::cuda {

/// Operands may have any strides, and an input may be the output too.
void write_formula(Writer& writer, const Graph& formula, const Arrays& operands);
void write_copy(Writer& writer, Arrays operands);

/// The kernel for a depthwise layer, and a plain one for any other. Operands may have any strides.
void write_layer(Writer& writer, const Layer& op, const Arrays& operands, Bindings& sizes);
void write_pool(Writer& writer, const Pool& op, const Arrays& operands, Bindings& sizes);

/// The last axis of each operand but the bias must lie together.
void write_attention(Writer& writer, const Attention& op, const Arrays& operands);

/// These take dense operands.
void write_gather(Writer& writer, const Gather& op, const Arrays& operands);
void write_cumulate(Writer& writer, const Cumulate& op, const Arrays& operands);
void write_iota(Writer& writer, const Arrays& operands);
void write_sizes(Writer& writer, const Sizes& elements, const Array& output);
/// The output must hold a copy of the data already.
void write_scatter(Writer& writer, const Scatter& op, const Arrays& operands);

/// A matmul's operands as batches of matrices, with the weights as [K, N]. The bias is left as it is.
Arrays as_matrices(const Layer& op, Arrays operands);

}  // namespace ferrule::cuda
