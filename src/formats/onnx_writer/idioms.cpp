#include <algorithm>

#include "formats/onnx_writer/network.h"
#include "ops/activation.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "rewrite/pattern.h"

namespace ferrule::onnx_writer {
namespace {

Value gemm(const NodeWriter& w, Value product, Value bias) {
  if (sole<MatMul>(product) == nullptr || product.rank() != 2 || product.type() != w.node.type()) return {};
  Values inputs = {product.operand(0), product.operand(1), bias};
  AttributeList attributes;
  for (const int i : {0, 1}) {
    if (inputs[i].as<Transpose>() == nullptr) continue;
    inputs[i] = inputs[i].operand(0);
    attributes.emplace_back(i == 0 ? "transA" : "transB", 1);
  }
  return w.emit("Gemm", inputs, std::move(attributes));
}

/// x · scale + offset, with one constant of each for each channel.
Value batch_normalization(const NodeWriter& w, Value scaled, Value offset) {
  if (!is_binary(scaled, Binary::Kind::mul) || scaled.dtype() != DType::f32 || scaled.rank() < 2) return {};
  const Value x = scaled.operand(0);
  if (x.type() != w.node.type() || !x.dim(1).is_constant()) return {};
  Shape per_channel(x.rank(), 1);
  per_channel[1] = x.dim(1);
  Values inputs = {x};
  for (const Value vector : {scaled.operand(1), offset}) {
    if (!vector.node->is_constant || with_rank(vector, x.rank()).shape() != per_channel) return {};
    inputs.push_back(reshape(vector, {x.dim(1)}));
  }
  constexpr double kEpsilon = 1.0 / 65536;  // Some runtimes refuse 0. With this variance, the sum is exactly 1.
  for (const double statistic : {0.0, 1 - kEpsilon}) inputs.push_back(full(w.b, x.dtype(), {x.dim(1)}, statistic));
  return w.emit("BatchNormalization", inputs, {{"epsilon", kEpsilon}});
}

Value end_in_sum(const NodeWriter& w, const Binary& op) {
  if (op.kind != Binary::Kind::add || !kFloats.has(w[0].dtype())) return {};
  if (const Value found = gemm(w, w[0], w[1])) return found;
  if (const Value found = gemm(w, w[1], w[0])) return found;
  return batch_normalization(w, w[0], w[1]);
}

/// where(x < 0, x · slope, x), or the same with the test and the sides turned round.
Value prelu(const NodeWriter& w, const Select&) {
  if (!is_binary(w[0], Binary::Kind::less) && !is_binary(w[0], Binary::Kind::less_equal)) return {};
  const int side = scalar_of(w[0].operand(1)) == 0 ? 0 : 1;
  const Value x = w[0].operand(side);
  const Value scaled = w[1 + side];
  if (scalar_of(w[0].operand(1 - side)) != 0 || w[2 - side] != x || !is_binary(scaled, Binary::Kind::mul)) return {};
  const int slope = scaled.operand(0) == x ? 1 : 0;
  if (scaled.operand(1 - slope) != x || x.type() != w.node.type() || x.dtype() != DType::f32) return {};
  return w.emit("PRelu", {x, scaled.operand(slope)});
}

/// The activations that we keep as formulas, and ONNX has operators for.
Value named_formula(const NodeWriter& w, Value y) {
  using namespace patterns;
  using enum Binary::Kind;
  const Pattern x;
  const Pattern limit = any_scalar();
  const Pattern low = any_scalar();
  const Pattern bias = any_scalar();
  const auto activated = [&](Activation::Kind kind) {
    return made_by<Activation>({x}, [kind](const Activation& op) { return op.kind == kind; });
  };
  const Pattern elu = activated(Activation::Kind::elu);
  const Pattern exceeds = apply(less, limit, x);
  const Pattern softsign = x / (apply(Unary::Kind::abs, x) + 1);
  const Pattern selu = elu * limit;
  const Pattern mish = x * apply(Unary::Kind::tanh, activated(Activation::Kind::softplus));
  const Pattern thresholded = made_by<Select>({exceeds, x, 0});
  const Pattern shrunk =
      made_by<Select>({apply(less, x, low), (x + bias) | x, made_by<Select>({exceeds, (x - bias) | x, 0})});
  Value found;
  Match::find(Pattern::any_of({softsign, selu, mish, thresholded, shrunk}), y, [&](const Match& m) {
    const auto emit = [&](std::string_view type, AttributeList attributes = {}) {
      found = w.emit(type, {m[x]}, std::move(attributes));
    };
    if (m[x].type() != y.type()) return false;
    if (m[softsign]) emit("Softsign");
    if (m[selu] && m.number(limit) > 0)
      emit("Selu", {{"alpha", m[elu].as<Activation>()->alpha}, {"gamma", m.number(limit)}});
    if (m[mish] && w.opset >= 18) emit("Mish");
    if (m[thresholded]) emit("ThresholdedRelu", {{"alpha", m.number(limit)}});
    if (m[shrunk] && m.number(low) == -m.number(limit) && (y.operand(1) == m[x]) == (y.operand(2).operand(1) == m[x]))
      emit("Shrink", {{"lambd", m.number(limit)}, {"bias", m.number(bias)}});
    return static_cast<bool>(found);
  });
  return found;
}

template <class Op>
Value end_in_formula(const NodeWriter& w, const Op&) {
  return w.node.type().dtype == DType::f32 ? named_formula(w, w.b.nodes()[w.node.id]->outputs()[0]) : Value();
}

/// A product with a vector, which `matmul` makes a matrix and back.
Value product_with_vector(const NodeWriter& w, const Shape& shape) {
  if (sole<MatMul>(w[0]) == nullptr || !kWideNumbers.has(w[0].dtype())) return {};
  Values inputs = w[0].node->inputs;
  Axes dropped;
  for (const int i : {0, 1}) {
    if (!inputs[i].as<Reshape>() || inputs[i].operand(0).rank() != 1 || inputs[i].rank() != 2 || inputs[i].dim(i) != 1)
      continue;
    inputs[i] = inputs[i].operand(0);
    dropped.push_back(w[0].rank() - 2 + i);
  }
  return !dropped.empty() && without(w[0].shape(), dropped) == shape ? w.emit("MatMul", inputs) : Value();
}

/// A transpose that moves only axes of size 1, as a reshape, which merges with its neighbours.
Value needless_transpose(const NodeWriter& w, const Transpose& op) {
  Axes order = op.permutation;
  std::erase_if(order, [&](int axis) { return w[0].dim(axis) == 1; });
  const Shape& shape = w.node.type().shape;
  const bool is_simple = std::ranges::count_if(shape, &Dim::is_constant) + 1 >= std::ssize(shape);
  return std::ranges::is_sorted(order) && is_simple ? reshape(w[0], shape) : Value();
}

Value reduce_and_drop(const NodeWriter& w, const Shape& shape) {
  const auto* op = sole<Reduce>(w[0]);
  if (op == nullptr || !kWideNumbers.has(w[0].dtype()) || without(w[0].shape(), op->axes) != shape) return {};
  return emit_reduction(w, *op, w[0].operand(0), false);
}

/// x[i] along one axis, which is dropped.
Value pick(const NodeWriter& w, const Shape& shape) {
  const auto* op = sole<Slice>(w[0]);
  if (op == nullptr || op->steps != Shape(op->steps.size(), 1) || is_all_zeros(w[0])) return {};
  const Value x = w[0].operand(0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (op->sizes[axis] != 1 || without(x.shape(), {axis}) != shape || without(op->sizes, {axis}) != shape) continue;
    const Dim& start = op->starts[axis];
    return gather(
        x, w.b.size(start.is_constant() || !(start - x.dim(axis)).is_constant() ? start : start - x.dim(axis)), axis);
  }
  return {};
}

/// What `tile` builds.
Value tiled(const NodeWriter& w, const Shape& shape) {
  if (sole<Broadcast>(w[0]) == nullptr || sole<Reshape>(w[0].operand(0)) == nullptr) return {};
  const Value x = w[0].operand(0).operand(0);
  if (x.rank() != std::ssize(shape) || !kWideNumbers.has(x.dtype())) return {};
  Shape repeats;
  for (int axis = 0, place = 0; axis < x.rank(); ++axis, ++place) {
    const bool repeated = shape[axis] != x.dim(axis);
    if (place >= w[0].rank()) return {};
    repeats.push_back(repeated ? w[0].dim(place++) : 1);
  }
  const Value same = tile(x, repeats);  // The builder merges equal nodes.
  return same.node == &w.node ? w.emit("Tile", {x, w.b.sizes(repeats)}) : Value();
}

Value end_in_reshape(const NodeWriter& w, const Reshape& op) {
  for (const auto find : {reduce_and_drop, pick, tiled, product_with_vector}) {
    if (const Value found = find(w, op.shape)) return found;
  }
  return {};
}

constexpr Row kRows[] = {idiom<Binary, end_in_sum>(),
                         idiom<Select, prelu>(),
                         idiom<Transpose, needless_transpose>(),
                         idiom<Reshape, end_in_reshape>(),
                         idiom<Binary, end_in_formula<Binary>>(),
                         idiom<Select, end_in_formula<Select>>()};

}  // namespace

std::span<const Row> idiom_rows() { return kRows; }

}  // namespace ferrule::onnx_writer
