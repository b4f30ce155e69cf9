#include "formats/onnx_writer/network.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/softmax.h"
#include "ops/whole.h"

namespace ferrule::onnx_writer {
namespace {

bool is_dilated(const Window& window) { return std::ranges::max(window.dilations) > 1; }
bool is_zero(const Shape& amounts) { return amounts == Shape(amounts.size(), 0); }
bool is_padded(const Window& window) { return !is_zero(window.before) || !is_zero(window.after); }

/// `x` with the window's padding made of `value`. The window is left with none.
Value pad_apart(Value x, Window& window, Value value = {}) {
  Shape before = std::exchange(window.before, Shape(window.rank(), 0));
  Shape after = std::exchange(window.after, Shape(window.rank(), 0));
  for (Shape* amounts : {&before, &after}) amounts->insert(amounts->begin(), 2, 0);
  return pad(x, before, after, value);
}

Value write_conv(const NodeWriter& w, const Conv& op) {
  if (const Value wide = w.widened(kFloats)) return wide;
  return emit_conv(w, "Conv", op, w.node.inputs);
}

/// The window with the overhang as further padding.
Window with_overhang(const Pool& op) {
  Window window = op.window;
  for (size_t i = 0; i < op.overhang.size(); ++i) window.after[i] = max(window.after[i] + op.overhang[i], 0);
  return window;
}

/// A pool as one node, if attributes can describe its window.
Value pool_node(const NodeWriter& w, Pool op) {
  const bool overhangs = !is_zero(op.overhang);
  const bool counts_padding = op.kind == Pool::Kind::padded_mean && is_padded(op.window);
  // Runtimes disagree on whether overhang counts as padding, and on a last window that lies beyond the input.
  const auto is_positive = [](const Dim& amount) { return amount.highest() > 0; };
  if (counts_padding && std::ranges::any_of(op.overhang, is_positive)) return {};
  const bool rounds_up = overhangs && !counts_padding && op.overhang == ceil_overhang(op.window, w[0], true) &&
                         (!is_constant(op.overhang) || op.overhang == ceil_overhang(op.window, w[0], false));
  if (!rounds_up) op.window = with_overhang(op);
  for (int i = 0; i < op.window.rank(); ++i) {  // ONNX Runtime refuses a padding as long as the kernel.
    if (max(op.window.before[i], op.window.after[i]).lowest() >= static_cast<double>(op.window.kernel[i])) return {};
  }
  std::optional<AttributeList> attributes = window_attributes(op.window, w[0]);
  if (!attributes) return {};
  if (rounds_up) attributes->emplace_back("ceil_mode", 1);
  if (counts_padding) attributes->emplace_back("count_include_pad", 1);
  return w.emit(op.kind == Pool::Kind::max ? "MaxPool" : "AveragePool", {w[0]}, std::move(*attributes));
}

Value write_pool(const NodeWriter& w, const Pool& op) {
  using enum Pool::Kind;
  if (const Value wide = w.widened(op.kind == max && w.opset >= 12 ? kFloats | kBytes : kFloats)) return wide;
  expect(op.kind == max || !is_dilated(op.window) || w.opset >= 19, "an average pool cannot be dilated");
  const Value x = w[0];
  Window window = with_overhang(op);
  if (op.kind == sum) return pool(x, {padded_mean, window}) * static_cast<double>(product(window.kernel));
  if (is_float(x.dtype()) && !is_padded(window) &&
      std::ranges::equal(std::span(x.shape()).subspan(2), to_shape(window.kernel))) {
    return w.emit(op.kind == max ? "GlobalMaxPool" : "GlobalAveragePool", {x});
  }
  if (const Value whole = pool_node(w, op)) return whole;

  if (op.kind == max) {
    const Value padded = pad_apart(x, window, scalar_like(x, is_float(x.dtype()) ? -HUGE_VAL : lowest_of(x.dtype())));
    return pool(padded, {max, window});
  }
  if (op.kind == padded_mean && is_padded(op.window)) {
    window = op.window;
    const Value padded = pad_apart(x, window);
    const Value means =
        pool(padded, {mean, window, op.overhang.empty() ? Shape() : ceil_overhang(window, padded, true)});
    // A last window that starts in the padding is one too many.
    const Shape& shape = w.node.type().shape;
    return w.b.add(Slice{Shape(shape.size(), 0), shape, Shape(shape.size(), 1)}, {means});
  }
  // The mean with zeros for padding, divided by the share of the window that is not padding.
  Shape plane = x.shape();
  plane[0] = plane[1] = 1;
  const Value share = pool(full(w.b, x.dtype(), plane, 1), {padded_mean, window});
  return pool(x, {padded_mean, window}) / maximum(share, 0.5 / static_cast<double>(product(window.kernel)));
}

Value write_matmul(const NodeWriter& w, const MatMul&) {
  if (const Value wide = w.widened(kWideNumbers)) return wide;
  return w.emit("MatMul", w.node.inputs);
}

Value write_reduce(const NodeWriter& w, const Reduce& op) {
  if (w[0].dtype() == DType::boolean && op.kind == Reduce::Kind::max)
    return w.b.add(Reduce{Reduce::Kind::sum, op.axes}, {w[0]});
  if (const Value wide = w.widened(kWideNumbers)) return wide;
  // ONNX Runtime would make a quantised pool of it, which fails where the result's scale is much the finer.
  const bool is_dequantized = w[0].as<OnnxNode>() != nullptr && w[0].as<OnnxNode>()->type == "DequantizeLinear";
  if (op.kind == Reduce::Kind::mean && !is_dequantized && w[0].dtype() == DType::f32 &&
      op.axes == axis_range(2, w[0].rank()) && w[0].rank() > 3) {
    return w.emit("GlobalAveragePool", {w[0]});
  }
  return emit_reduction(w, op, w[0], true);
}

Value write_softmax(const NodeWriter& w, const Softmax& op) {
  if (const Value wide = w.widened(kFloats)) return wide;
  const Value x = w[0];
  if (w.opset < 13 && product(std::span(x.shape()).subspan(op.axis + 1)) != 1) {  // It would span the later axes too.
    return move_axis(w.b.add(Softmax{x.rank() - 1, op.logarithm}, {move_axis(x, op.axis, -1)}), -1, op.axis);
  }
  return w.emit(op.logarithm ? "LogSoftmax" : "Softmax", {x}, {{"axis", op.axis}});
}

Value write_layer_norm(const NodeWriter& w, const LayerNorm& op) {
  if (!w.has(op.centered ? "LayerNormalization" : "RMSNormalization") || w[0].dtype() == DType::f64) return {};
  if (const Value wide = w.widened(kFloats)) return wide;
  if (op.centered) return w.emit("LayerNormalization", w.node.inputs, {{"epsilon", op.epsilon}});
  const Value scaled = w.emit("RMSNormalization", {w[0], w[1]}, {{"epsilon", op.epsilon}});
  return is_all_zeros(w[2]) ? scaled : scaled + w[2];
}

/// A normalisation of channels, which ONNX wants on axis 1.
Value normalize_channels(const NodeWriter& w, std::string_view type, int axis, AttributeList attributes) {
  Values inputs = {move_axis(w[0], axis, 1)};
  for (const Value vector : std::span(w.node.inputs).subspan(1))
    inputs.push_back(broadcast_to(flatten(vector, 0, vector.rank()), {w[0].dim(axis)}));
  return move_axis(w.emit_as(inputs[0].type(), type, inputs, std::move(attributes)), 1, axis);
}

Value write_group_norm(const NodeWriter& w, const GroupNorm& op) {
  if (w[0].rank() < 3 || w[0].dtype() != DType::f32) return {};
  if (op.groups == w[0].dim(op.axis))
    return normalize_channels(w, "InstanceNormalization", op.axis, {{"epsilon", op.epsilon}});
  if (w.opset < 21 || !op.groups.is_constant()) return {};
  return normalize_channels(w, "GroupNormalization", op.axis,
                            {{"epsilon", op.epsilon}, {"num_groups", op.groups.value()}});
}

/// ONNX Runtime takes only pictures, odd sizes and positive parameters.
Value write_response_norm(const NodeWriter& w, const ResponseNorm& op) {
  if (w[0].rank() != 4 || w[0].dtype() != DType::f32 || op.size % 2 == 0 || op.alpha <= 0 || op.beta <= 0) return {};
  return normalize_channels(
      w, "LRN", op.axis,
      {{"size", op.size}, {"bias", op.bias}, {"alpha", op.alpha * static_cast<double>(op.size)}, {"beta", op.beta}});
}

constexpr Row kRows[] = {
    row<Conv, write_conv>(),
    row<Pool, write_pool>(),
    row<MatMul, write_matmul>(),
    row<Reduce, write_reduce>(),
    row<Softmax, write_softmax>(),
    row<LayerNorm, write_layer_norm>(),
    row<GroupNorm, write_group_norm>(),
    row<ResponseNorm, write_response_norm>(),
};

}  // namespace

std::span<const Row> network_rows() { return kRows; }

Value emit_conv(const NodeWriter& w, std::string_view type, const Conv& op, Values inputs, Value padding) {
  Window window = op.window;
  if (!window_attributes(window, inputs[0])) inputs[0] = pad_apart(inputs[0], window, padding);
  AttributeList attributes = *window_attributes(window, inputs[0]);
  if (op.groups != 1) attributes.emplace_back("group", op.groups);
  return w.emit(type, inputs, std::move(attributes));
}

Value emit_reduction(const NodeWriter& w, const Reduce& op, Value x, bool keep_dims) {
  constexpr std::array kNames = {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMin", "ReduceMax"};
  return w.emit_with_axes(op.kind == Reduce::Kind::sum ? 13 : 18, kNames[static_cast<size_t>(op.kind)], x, op.axes,
                          {{"keepdims", keep_dims}});
}

std::optional<AttributeList> window_attributes(const Window& window, Value x) {
  AttributeList attributes = {{"kernel_shape", window.kernel}, {"strides", window.strides}};
  if (is_dilated(window)) attributes.emplace_back("dilations", window.dilations);
  Shape pads = window.before;
  pads.insert(pads.end(), window.after.begin(), window.after.end());
  if (is_constant(pads)) {
    attributes.emplace_back("pads", to_sizes(pads));
    return attributes;
  }
  for (const bool odd_in_front : {false, true}) {
    Window same = window;
    same.pad_same(x, odd_in_front);
    if (same == window && product(window.kernel) == 1) return attributes;  // That never needs any padding.
    // ONNX Runtime does not pad a dilated window by itself, and would crop where the stride exceeds the kernel.
    if (same != window || is_dilated(window) || !std::ranges::equal(window.strides, window.kernel, std::less_equal()))
      continue;
    attributes.emplace_back("auto_pad", odd_in_front ? "SAME_LOWER" : "SAME_UPPER");
    return attributes;
  }
  return std::nullopt;
}

}  // namespace ferrule::onnx_writer
