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
  if (op.groups != 1 || !op.window.channels_last || !is_constant(weights.shape())) return false;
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

/// What a pool over two axes does along one of them.
Pool along_one_axis(Pool op, int axis) {
  Window& window = op.window;
  const int other = 1 - axis;
  window.kernel[other] = window.strides[other] = window.dilations[other] = 1;
  window.before[other] = window.after[other] = 0;
  if (!op.overhang.empty()) op.overhang[other] = 0;
  return op;
}

/// Whether a pool is quicker as a column and then a row.
bool splits(const Window& window) {
  constexpr int64_t kPassTaps = 6;  // What a further pass costs.
  return window.rank() == 2 &&
         product(window.kernel) - window.kernel[1] - kPassTaps > window.kernel[0] * window.strides[1];
}

Value pool_axis_by_axis(Value pooled) {
  const Pool& op = *pooled.as<Pool>();
  if (!splits(op.window) || pooled.dtype() != DType::f32) return {};
  return pool(pool(pooled.operand(0), along_one_axis(op, 0)), along_one_axis(op, 1));
}

/// Whether a window is small, and touches the picture in all its places.
bool is_modest(const Window& window, const Shape& overhang) {
  for (int i = 0; i < window.rank(); ++i) {
    const double padding =
        std::max(window.before[i].highest(), (window.after[i] + (overhang.empty() ? 0 : overhang[i])).highest());
    if (window.strides[i] > 4 || window.extent(i) > (window.rank() == 1 ? 1024 : 64) ||
        padding >= static_cast<double>(window.extent(i)))
      return false;
  }
  return window.rank() <= 2;
}

Value as_planar(Value result) {
  const auto* pool = result.as<Pool>();
  const Window& window = pool != nullptr ? pool->window : result.as<Conv>()->window;
  Values in = result.node->inputs;
  const Dim channels = in[0].dim(window.channel_axis());
  if (result.dtype() != DType::f32 || result.node->is_constant ||
      !is_modest(window, pool != nullptr ? pool->overhang : Shape()))
    return {};
  const bool is_dilated = std::ranges::max(window.dilations) > 1;
  if (pool != nullptr ? is_dilated : channels != result.as<Conv>()->groups || channels != in[1].dim(0)) return {};
  // With many channels it is only to spare a model's own input the turning, which costs more than a few taps do.
  const bool is_given = (in[0].as<Cast>() ? in[0].operand(0) : in[0]).as<Input>() && !window.channels_last;
  const bool is_cheap = pool != nullptr ? std::ranges::max(window.kernel) <= 5 && window.strides.back() <= 2
                                        : product(window.kernel) <= 9 && !is_dilated && window.strides.back() <= 2;
  const double width = result.dim(window.spatial_axis(window.rank() - 1)).highest();
  if (channels.highest() <= 4 ? width < 12 : !is_given || !is_cheap || width < 24) return {};

  Builder& b = result.builder();
  Window turned = window;
  turned.channels_last = false;
  in[0] = move_axis(in[0], window.channel_axis(), 1);
  if (pool == nullptr)
    return move_axis(b.add(Planar{Conv{turned, result.as<Conv>()->groups}}, in), 1, window.channel_axis());
  Pool op = {pool->kind, turned, pool->overhang};
  if (splits(turned)) {
    in[0] = b.add(Planar{along_one_axis(op, 0)}, in);
    op = along_one_axis(op, 1);
  }
  return move_axis(b.add(Planar{op}, in), 1, window.channel_axis());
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
  // The first in falling order is the maximum, a NaN included.
  if (const auto* op = node.op.as<Sort>();
      op != nullptr && op->count == 1 && (op->descending || !is_float(in[0].dtype()))) {
    const Reduce::Kind kind = op->descending ? Reduce::Kind::max : Reduce::Kind::min;
    return {reduce(kind, in[0], {op->axis}), arg_reduce(in[0], op->axis, op->descending, true)};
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

Rules planar_rules() {
  using namespace patterns;
  const Pattern windowed = made_by<Pool>({}) | made_by<Conv>({});
  return {{"keep-planes", windowed, [=](const Match& m) { return as_planar(m[windowed]); }}};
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
