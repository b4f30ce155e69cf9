// Other forms of windows, products and searches, for the sizes at which the plain ones would waste time.
#include <algorithm>

#include "backends/cpu/fusion.h"
#include "backends/cpu/layers.h"
#include "ops/attention.h"
#include "ops/conv_transpose.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/overlap.h"
#include "ops/resampling.h"
#include "ops/roi.h"
#include "ops/sort.h"

namespace ferrule::cpu {
namespace {

/// Compares estimates in cycles for each pixel of the input. The convolution that makes all phases multiplies by zeros
/// where the stride does not divide the kernel, and at the edges.
bool overlapping_wins(const ConvTranspose& op, const Node& node) {
  const Value x = node.inputs[0];
  const Value weights = node.inputs[1];
  if (op.groups != 1 || !op.window.channels_last || !is_constant(weights.shape())) return false;
  const auto lanes = static_cast<double>(simd::geometry().lanes);
  const auto product_cycles = [&](double columns) {
    return multiply_cycles(weights.dim(0).lowest() * std::max(std::ceil(columns / lanes), 1.7) * lanes);
  };
  double phases = weights.dim(1).lowest();
  double taps = 1;
  bool may_use_winograd = op.window.rank() == 2 && (x.dim(1) * x.dim(2)).highest() >= 100;
  for (int i = 0; i < op.window.rank(); ++i) {
    const int64_t stride = op.window.strides[i];
    const int64_t kernel = stride == 1 ? op.window.kernel[i] : ceil_div(op.window.extent(i), stride);
    const Dim places = ceil_div(node.type().shape[i + 1], stride);
    const bool is_known = places.is_constant() && x.dim(i + 1).is_constant();
    phases *= static_cast<double>(stride);
    taps *= static_cast<double>(kernel) * (is_known ? places.lowest() / std::max(x.dim(i + 1).lowest(), 1.0) : 1);
    may_use_winograd &= kernel == 3 && op.window.dilations[i] == 1;
  }
  const double columns = product(std::span(weights.shape()).subspan(1)).lowest();
  const double runs = static_cast<double>(product(op.window.kernel)) / static_cast<double>(op.window.kernel.back());
  return product_cycles(columns) + 3 * columns / lanes + 12 * runs <
         taps * product_cycles(phases) / (may_use_winograd ? 2 : 1);
}

/// Each pixel of the input makes a patch of the result, all of them in one product.
Value as_overlapping_patches(const ConvTranspose& op, const Node& node) {
  const Values& in = node.inputs;
  const Shape& shape = node.type().shape;
  const Value patches = matmul(in[0], flatten(move_axis(in[1], 1, -1), 1, in[1].rank()));
  const Value sums =
      patches.builder().add(OverlapAdd{op.window, Shape(shape.begin() + 1, shape.end() - 1), shape.back()}, {patches});
  return in.size() > 2 ? sums + in[2] : sums;
}

/// What a pool does along one of its axes, as one with just that axis or with the other left as it is.
Pool along_one_axis(const Pool& op, int axis, bool is_alone) {
  const int place = is_alone ? 0 : axis;
  Pool part = {op.kind, Window::of(Sizes(is_alone ? 1 : 2, 1), true), Shape(is_alone ? 1 : 2, 0)};
  part.window.kernel[place] = op.window.kernel[axis];
  part.window.strides[place] = op.window.strides[axis];
  part.window.dilations[place] = op.window.dilations[axis];
  part.window.before[place] = op.window.before[axis];
  part.window.after[place] = op.window.after[axis];
  if (!op.overhang.empty()) part.overhang[place] = op.overhang[axis];
  return part;
}

/// A large window is a column and then a row. With few channels, the other axis stands in for them in each step.
Value pool_axis_by_axis(Value pooled) {
  const Pool& op = *pooled.as<Pool>();
  const Window& window = op.window;
  Value x = pooled.operand(0);
  if (window.rank() != 2 || !window.channels_last || x.dtype() != DType::f32) return {};
  // A picture that comes channels first would have to be turned anyway, and is smaller after the first step.
  const bool shrinks_first = x.as<Transpose>() && x.as<Transpose>()->permutation == Axes{0, 2, 3, 1} &&
                             result_of(x).readers <= 1 && window.strides[0] > 1 && x.dim(2).lowest() >= 96;
  if (shrinks_first || (x.dim(3).highest() <= 4 && (x.dim(1) * x.dim(2)).highest() >= 256)) {
    x = flatten(move_axis(x, 3, 1), 0, 2);
    for (const int axis : {0, 1}) x = transpose_matrices(pool(x, along_one_axis(op, axis, true)));
    return move_axis(reshape(x, {pooled.dim(0), pooled.dim(3), pooled.dim(1), pooled.dim(2)}), 1, 3);
  }
  constexpr int64_t kPassTaps = 6;  // What a further pass costs.
  if (product(window.kernel) - window.kernel[1] - kPassTaps <= window.kernel[0] * window.strides[1]) return {};
  return pool(pool(x, along_one_axis(op, 0, false)), along_one_axis(op, 1, false));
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

bool has_layer_kernel(const Node& node) {
  const bool is_tuned =
      node.op.as<Resample>() || node.op.as<Sample>() || node.op.as<OverlapAdd>() || node.op.as<PoolOffsets>();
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
  if (node.op.as<Sort>() && size_of(in[0].dtype()) < 4) {
    const Values sorted = b.add_node(node.op, {cast(in[0], is_float(in[0].dtype()) ? DType::f32 : DType::i32)});
    return {cast(sorted[0], in[0].dtype()), sorted[1]};
  }
  if (node.op.as<PoolOffsets>() && size_of(in[0].dtype()) < 4)
    return {b.add(node.op, {cast(in[0], DType::f32), cast(in[1], DType::f32)})};
  const Value sequence = without_copying_items(b, node);
  return sequence ? Values{sequence} : Values();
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
