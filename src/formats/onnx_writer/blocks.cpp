#include <cmath>

#include "formats/onnx_writer/node_writer.h"
#include "ops/movement.h"
#include "ops/resize.h"

// Finds DepthToSpace and SpaceToDepth in a reshape, a transpose and a reshape, by the order in which they read memory,
// and a Resize in repeated pixels.
namespace ferrule::onnx_writer {
namespace {

/// The sizes and strides of nested loops over a tensor.
using Walk = std::vector<std::pair<Dim, Dim>>;

/// The same walk with the fewest loops, so that equal walks compare equal.
Walk merged(const Walk& walk) {
  Walk result;
  for (const auto& [size, stride] : walk) {
    if (size == 1) continue;
    if (!result.empty() && result.back().second == size * stride) {
      result.back() = {result.back().first * size, stride};
    } else {
      result.emplace_back(size, stride);
    }
  }
  return result;
}

/// The one operator that turns `x` into `shape` by this walk, if there is one.
Value find_block_move(const NodeWriter& w, Value x, const Shape& shape, const Walk& walk, bool channels_last) {
  const Axes to_first = channels_last ? Axes{0, 3, 1, 2} : Axes{0, 1, 2, 3};
  const Shape in = permute(x.shape(), to_first);
  const Shape out = permute(shape, to_first);
  const auto steps_in = [&](const Shape& sizes) {
    return permute(dense_strides(permute(sizes, inverse(to_first))), to_first);
  };
  Shape step = steps_in(in);
  const auto emit = [&](std::string_view type, AttributeList attributes, const std::vector<Walk>& by_axis) {
    Walk whole;
    for (const Walk& part : permute(by_axis, inverse(to_first))) whole.insert(whole.end(), part.begin(), part.end());
    if (merged(whole) != walk) return Value();
    return transpose(w.emit_as(x.type().with(out), type, {transpose(x, to_first)}, std::move(attributes)),
                     inverse(to_first));
  };
  const Dim up = floor_div(out[2], in[2]);
  if (up.is_constant() && up.value() > 1 && out == Shape{in[0], floor_div(in[1], up * up), in[2] * up, in[3] * up}) {
    for (const bool depth_first : {true, false}) {
      const Dim column = depth_first ? out[1] * step[1] : step[1];
      const Value found = emit("DepthToSpace", {{"blocksize", up.value()}, {"mode", depth_first ? "DCR" : "CRD"}},
                               {{{in[0], step[0]}},
                                {{out[1], depth_first ? step[1] : up * up * step[1]}},
                                {{in[2], step[2]}, {up, up * column}},
                                {{in[3], step[3]}, {up, column}}});
      if (found) return found;
    }
  }
  // An open size is only required to divide, so the block is told from the channels.
  const Dim area = floor_div(out[1], in[1]);
  const int64_t down = area.is_constant() ? std::llround(std::sqrt(area.value())) : 0;
  if (down < 2 || out != Shape{in[0], in[1] * down * down, floor_div(in[2], down), floor_div(in[3], down)}) return {};
  step = steps_in({in[0], in[1], out[2] * down, out[3] * down});
  return emit("SpaceToDepth", {{"blocksize", down}},
              {{{in[0], step[0]}},
               {{down, step[2]}, {down, step[3]}, {in[1], step[1]}},
               {{out[2], down * step[2]}},
               {{out[3], down * step[3]}}});
}

/// If a broadcast, read as `shape`, only repeats each pixel along inner axes: the picture before that. Keras upsamples
/// so, one axis after the other.
Value before_repeats(Value repeated, Shape shape) {
  if (sole<Broadcast>(repeated) == nullptr) return {};
  const Value source = repeated.operand(0);
  if (source.rank() != repeated.rank()) return {};
  const Shape strides = dense_strides(shape);
  const Shape own_strides = dense_strides(repeated.shape());
  for (int axis = 0; axis < source.rank(); ++axis) {
    const Dim& times = repeated.dim(axis);
    if (source.dim(axis) == times) continue;
    int found = 2;
    while (found > 0 && strides[found] != own_strides[axis]) --found;
    if (found == 0 || !times.is_constant() || floor_div(shape[found], times) * times != shape[found]) return {};
    shape[found] = floor_div(shape[found], times);
  }
  return reshape(source, shape);
}

/// A chain of such repeats as one Resize.
Value find_upsampling(Value repeated, const Shape& shape) {
  const bool is_picture = shape.size() == 4 && (kBytes | DTypes{DType::f32}).has(repeated.dtype());
  Value x = is_picture ? before_repeats(repeated, shape) : Value();
  if (!x) return {};
  if (const Value earlier = x.as<Reshape>() ? before_repeats(x.operand(0), x.shape()) : Value()) x = earlier;
  return resize(x, {shape});
}

}  // namespace

Values write_block_moves(Builder& b, Node& node) {
  if (const Value found = node.op.as<Reshape>() ? find_upsampling(node.inputs[0], node.type().shape) : Value())
    return {found};
  const auto* transposed = node.op.as<Reshape>() ? sole<Transpose>(node.inputs[0]) : nullptr;
  if (transposed == nullptr || sole<Reshape>(node.inputs[0].operand(0)) == nullptr) return {};
  const Value split = node.inputs[0].operand(0);
  const Value x = split.operand(0);
  if (x.rank() != 4 || node.type().rank() != 4 || x.dtype() != DType::f32 || product(x.shape()) == 0) return {};
  const Shape strides = dense_strides(split.shape());
  Walk walk;
  for (const int axis : transposed->permutation) walk.emplace_back(split.dim(axis), strides[axis]);
  for (const bool channels_last : {false, true}) {
    if (const Value found = find_block_move({b, node, 11}, x, node.type().shape, merged(walk), channels_last))
      return {found};
  }
  return {};
}

}  // namespace ferrule::onnx_writer
