// Other forms of windows, products and searches, for the sizes at which the plain ones would waste time.
#include <algorithm>

#include "backends/cpu/fusion.h"
#include "backends/cpu/layers.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/overlap.h"
#include "ops/resampling.h"
#include "ops/roi.h"
#include "ops/sort.h"
#include "ops/waste.h"

namespace ferrule::cpu {
namespace {

/// Compares estimates in cycles for each pixel of the input. The convolution that makes all phases multiplies by zeros
/// where the stride does not divide the kernel, and at the edges.
bool overlapping_wins(const ConvTranspose& op, const Node& node) {
  const Value x = node.inputs[0];
  const Value weights = node.inputs[1];
  if (!op.window.channels_last || !is_constant(weights.shape())) return false;
  const auto lanes = static_cast<double>(simd::geometry().lanes);
  const auto product_cycles = [&](double columns) {
    return multiply_cycles(weights.dim(0).lowest() * std::max(std::ceil(columns / lanes), 1.7) * lanes);
  };
  double phases = weights.dim(1).lowest();
  double taps = 1;
  double spread = 1;
  bool may_use_winograd = op.window.rank() == 2 && (x.dim(1) * x.dim(2)).highest() >= 100;
  for (int i = 0; i < op.window.rank(); ++i) {
    const int64_t stride = op.window.strides[i];
    const int64_t kernel = stride == 1 ? op.window.kernel[i] : ceil_div(op.window.extent(i), stride);
    const Dim places = ceil_div(node.type().shape[i + 1], stride);
    const bool is_known = places.is_constant() && x.dim(i + 1).is_constant();
    phases *= static_cast<double>(stride);
    spread *= static_cast<double>(kernel * stride);
    taps *= static_cast<double>(kernel) * (is_known ? places.lowest() / std::max(x.dim(i + 1).lowest(), 1.0) : 1);
    may_use_winograd &= kernel == 3 && op.window.dilations[i] == 1;
  }
  if (is_wasteful(spread, static_cast<double>(product(op.window.kernel)))) return false;  // The lowering refuses it.
  if (op.groups != 1) return product(op.window.kernel) < product(op.window.strides);      // Most phases would be zeros.
  const double columns = product(std::span(weights.shape()).subspan(1)).lowest();
  const double runs = static_cast<double>(product(op.window.kernel)) / static_cast<double>(op.window.kernel.back());
  return product_cycles(columns) + 3 * columns / lanes + 12 * runs <
         taps * product_cycles(phases) / (may_use_winograd ? 2 : 1);
}

/// Each pixel of the input makes a patch of the result, all of them in one product. Where those patches would add up in
/// runs of a few elements, or there are groups, each channel is a picture of its own, whose lines are the runs.
Value as_overlapping_patches(const ConvTranspose& op, const Node& node) {
  const Values& in = node.inputs;
  Builder& b = in[0].builder();
  const Shape& shape = node.type().shape;
  const Shape sizes(shape.begin() + 1, shape.end() - 1);
  const int rank = in[0].rank();
  Value sums;
  if (op.groups > 1 ||
      (op.window.strides.back() <= 2 && shape.back().highest() * static_cast<double>(op.window.strides.back()) <= 8)) {
    const Dim inputs = floor_div(in[1].dim(0), op.groups);
    const Value x = flatten(move_axis(in[0], -1, 1), 2, rank);
    const Value weights = reshape(in[1], {op.groups, inputs, product(std::span(in[1].shape()).subspan(1))});
    const Value planes = matmul(transpose_matrices(weights), reshape(x, {shape[0], op.groups, inputs, x.dim(2)}));
    Shape places = {shape[0] * shape.back(), product(op.window.kernel)};
    places.insert(places.end(), in[0].shape().begin() + 1, in[0].shape().end() - 1);
    sums = b.add(OverlapAdd{op.window, sizes, 1}, {move_axis(reshape(planes, places), 1, -1)});
    Shape turned = shape;
    std::rotate(turned.begin() + 1, turned.end() - 1, turned.end());
    sums = move_axis(reshape(sums, turned), 1, -1);
  } else {
    const Value patches = matmul(in[0], flatten(move_axis(in[1], 1, -1), 1, rank));
    sums = b.add(OverlapAdd{op.window, sizes, shape.back()}, {patches});
  }
  return in.size() > 2 ? sums + in[2] : sums;
}

/// The kernels that search are quicker than a sort for one element, and a sort is quickest along adjacent wide ones.
Values sort_for_kernels(const Sort& op, Value x) {
  Builder& b = x.builder();
  if (op.count == 1 && x.dim(op.axis) == 1) return {x, full(b, DType::i64, x.shape(), 0)};
  // The first in falling order is the maximum, a NaN included.
  if (op.count == 1 && (op.descending || !is_float(x.dtype()))) {
    const Reduce::Kind kind = op.descending ? Reduce::Kind::max : Reduce::Kind::min;
    return {reduce(kind, x, {op.axis}), arg_reduce(x, op.axis, op.descending, true)};
  }
  if (op.count == 1) {
    const Value wide = promoted(x);
    const Value least = reduce(Reduce::Kind::min, where(is_equal(wide, wide), wide, HUGE_VAL), {op.axis});
    const Value index = arg_reduce(cast(is_equal(wide, least), DType::i32), op.axis, true, true);
    return {gather_elements(x, index, op.axis), index};
  }
  if (widened(x.dtype()) == x.dtype() && op.axis == x.rank() - 1) return {};
  const Value lanes = cast(move_axis(x, op.axis, -1), widened(x.dtype()));
  const Sorted sorted = top_k(lanes, -1, op.count, op.descending);
  return {move_axis(cast(sorted.values, x.dtype()), -1, op.axis), move_axis(sorted.indices, -1, op.axis)};
}

Value pool_axis_by_axis(Value pooled) {
  const Pool& op = *pooled.as<Pool>();
  if (op.window.rank() != 2 || !is_quicker_axis_by_axis(op.window) || pooled.dtype() != DType::f32) return {};
  return pool(pool(pooled.operand(0), along_one_axis(op, 0)), along_one_axis(op, 1));
}

/// A depthwise convolution over three axes is a sum of those over two, one for each layer of its kernel. Floats hold
/// the sums of bytes exactly.
Value depthwise_layer_by_layer(Value result) {
  const auto& [window, groups] = *result.as<Conv>();
  const Values& in = result.node->inputs;
  if (window.rank() != 3 || window.kernel[0] > 16 || groups < 8 || in[1].dim(1) != 1 || !in[1].node->is_constant)
    return {};
  if (result.dtype() != DType::f32 && !(is_product_of_bytes(result) && product(window.kernel) <= 256)) return {};
  const Dim& depth = result.dim(window.spatial_axis(0));
  if (depth.lowest() < 1 || window.before[0].highest() + window.after[0].highest() > 64) return {};
  const Value x = pad(cast(move_axis(in[0], window.channel_axis(), -1), DType::f32), {0, window.before[0], 0, 0, 0},
                      {0, window.after[0], 0, 0, 0});
  Value total;
  for (int64_t layer = 0; layer < window.kernel[0]; ++layer) {
    const Dim first = layer * window.dilations[0];
    const Value planes = slice(x, 1, first, first + (depth - 1) * window.strides[0] + 1, window.strides[0]);
    const Value filters = cast(squeeze(narrow(in[1], 2, layer, 1), {2}), DType::f32);
    const Value part = conv(flatten(planes, 0, 2), filters, {}, over_axes(window, {1, 2}), groups);
    total = total ? total + part : part;
  }
  total = cast(reshape(total, {x.dim(0), depth, total.dim(1), total.dim(2), total.dim(3)}), result.dtype());
  return move_axis(in.size() > 2 ? total + in[2] : total, -1, window.channel_axis());
}

/// Whether all the matrices along the third axis from the end are one and the same.
bool is_shared(Value x) { return x.rank() < 3 || x.dim(-3) == 1; }

/// Heads of one query each that share their keys are the queries of one head, which reads the keys once.
Value heads_as_queries(Value attended) {
  Values in = attended.node->inputs;
  if (is_shared(in[0]) || in[0].dim(-2) != 1 || !is_shared(in[1]) || !is_shared(in[2])) return {};
  const auto swapped = [](Value x) {
    Shape shape = with_rank(x, std::max(x.rank(), 3)).shape();
    std::swap(shape.end()[-3], shape.end()[-2]);
    return reshape(x, shape);
  };
  for (size_t i = 0; i < in.size(); i += 3) in[i] = swapped(in[i]);
  return reshape(attended.builder().add(attended.node->op, in), attended.shape());
}

/// A batch of matrices that all meet the same one is a single, taller matrix.
Value batch_as_rows(Value multiplied) {
  const auto [x, y] = std::pair(multiplied.operand(0), multiplied.operand(1));
  if (is_shared(x) || !is_shared(y) || y.node->is_constant || x.dim(-2).lowest() >= 128) return {};
  return reshape(matmul(unsqueeze(flatten(x, x.rank() - 3, x.rank() - 1), {-3}), y), multiplied.shape());
}

}  // namespace

bool is_modest(const Window& window, const Shape& overhang) {
  for (int i = 0; i < window.rank(); ++i) {
    const double padding =
        std::max(window.before[i].highest(), (window.after[i] + (overhang.empty() ? 0 : overhang[i])).highest());
    if (window.strides[i] > 16 || window.extent(i) > (window.rank() == 1 ? 1024 : 64) ||
        padding >= static_cast<double>(window.extent(i)))
      return false;
  }
  return window.rank() <= 3;
}

Window over_axes(const Window& window, const Axes& axes) {
  return {permute(window.kernel, axes), permute(window.strides, axes), permute(window.dilations, axes),
          permute(window.before, axes), permute(window.after, axes),   true};
}

Pool along_one_axis(Pool op, int axis) {
  Window& window = op.window;
  for (int other = 0; other < window.rank(); ++other) {
    if (other == axis) continue;
    window.kernel[other] = window.strides[other] = window.dilations[other] = 1;
    window.before[other] = window.after[other] = 0;
    if (!op.overhang.empty()) op.overhang[other] = 0;
  }
  return op;
}

bool is_quicker_axis_by_axis(const Window& window) {
  constexpr double kPassTaps = 6;  // What a further pass costs.
  double apart = -kPassTaps;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const auto places = static_cast<double>(product(std::span(window.strides).subspan(axis + 1)));
    apart += static_cast<double>(window.kernel[axis]) * places + kPassTaps;
  }
  return apart < static_cast<double>(product(window.kernel));
}

bool has_layer_kernel(const Node& node) {
  const bool is_tuned = node.op.as<Resample>() || node.op.as<Sample>() || node.op.as<OverlapAdd>() ||
                        node.op.as<PoolOffsets>() || node.op.as<Planar>();
  return is_tuned ? node.inputs[0].dtype() == DType::f32 : is_tuned_recurrence(node);
}

Values lower_layer(Builder& b, const Node& node) {
  const Values& in = node.inputs;
  if (const auto* op = node.op.as<ConvTranspose>(); op != nullptr && in[0].dtype() == DType::f32) {
    if (overlapping_wins(*op, node)) return {as_overlapping_patches(*op, node)};
  }
  if (const auto* op = node.op.as<RoiPool>(); op != nullptr && !op->channels_last && in[0].dtype() != DType::f64) {
    RoiPool turned = *op;
    turned.channels_last = true;
    const Value pooled =
        roi_pool(move_axis(promoted(in[0]), 1, 3), cast(in[1], DType::f32), cast(in[2], DType::i64), turned);
    return {cast(move_axis(pooled, 3, 1), in[0].dtype())};
  }
  if (const auto* op = node.op.as<Sort>()) return sort_for_kernels(*op, in[0]);
  if (node.op.as<PoolOffsets>() && size_of(in[0].dtype()) < 4)
    return {b.add(node.op, {cast(in[0], DType::f32), cast(in[1], DType::f32)})};
  const Value sequence = without_copying_items(b, node);
  return sequence ? Values{sequence} : Values();
}

Rules volume_rules() {
  const Pattern convolution = patterns::made_by<Conv>({});
  return {{"depthwise-layer-by-layer", convolution,
           [=](const Match& m) { return depthwise_layer_by_layer(m[convolution]); }}};
}

Rules layer_rules() {
  using namespace patterns;
  const Pattern pooled = made_by<Pool>({});
  const Pattern attended = made_by<Attention>({});
  const Pattern multiplied = made_by<MatMul>({});
  return {
      {"pool-axis-by-axis", pooled, [=](const Match& m) { return pool_axis_by_axis(m[pooled]); }},
      {"heads-as-queries", attended, [=](const Match& m) { return heads_as_queries(m[attended]); }},
      {"batch-as-rows", multiplied, [=](const Match& m) { return batch_as_rows(m[multiplied]); }},
  };
}

}  // namespace ferrule::cpu
