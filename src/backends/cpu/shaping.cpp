#include <algorithm>
#include <cmath>

#include "backends/cpu/fusion.h"
#include "backends/cpu/layers.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/patches.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

namespace ferrule::cpu {
namespace {

Value softmax_of_rows(Value normalized) {
  const Softmax& op = *normalized.as<Softmax>();
  const int last = normalized.rank() - 1;
  const Dim& length = normalized.dim(op.axis);
  if (length.highest() <= 8 && product(normalized.shape()).highest() >= 512) {
    // Such rows would leave most lanes idle, so vectors run across them.
    const Value slabs = move_axis(normalized.operand(0), op.axis, 0);
    return move_axis(Softmax{0, op.logarithm}.lower(slabs.builder(), {slabs}), 0, op.axis);
  }
  if (op.axis == last) return {};
  if (product(std::span(normalized.shape()).subspan(op.axis + 1)).lowest() >= 32)
    return op.lower(normalized.builder(), normalized.node->inputs);
  const Value rows = move_axis(normalized.operand(0), op.axis, last);
  return move_axis(rows.builder().add(Softmax{last, op.logarithm}, {rows}), last, op.axis);
}

/// One constant index is a slice, which need not be copied.
Value gather_as_slice(Value gathered, int64_t index) {
  const Value x = gathered.operand(0);
  const int axis = gathered.as<Gather>()->axis;
  if (!x.dim(axis).is_constant() || index < -x.dim(axis).value() || index >= x.dim(axis).value()) return {};
  return reshape(narrow(x, axis, checked_index(index, x.dim(axis).value()), 1), gathered.shape());
}

/// Floats hold the integers of a pool over narrow ones exactly, sums included.
Value pool_as_floats(Value pooled) {
  const Pool& op = *pooled.as<Pool>();
  const Value x = pooled.operand(0).as<Cast>() ? pooled.operand(0).operand(0) : pooled.operand(0);
  if (!is_integer(pooled.dtype()) || !is_integer(x.dtype()) ||
      bits_of(x.dtype()) > std::min(16, bits_of(pooled.dtype())))
    return {};
  if (is_byte_pool(*pooled.node) || (x != pooled.operand(0) && pooled.dtype() != DType::i32)) return {};
  const bool sums_fit = op.kind == Pool::Kind::sum && product(op.window.kernel) <= 1 << (24 - bits_of(x.dtype()));
  if (op.kind != Pool::Kind::max && !sums_fit) return {};
  const Value y = pool(cast(x, DType::f32), op);
  return cast(sums_fit ? y : maximum(y, lowest_of(pooled.dtype())), pooled.dtype());
}

/// A maximum over a type that has no kernel is that of some slices, along one axis after another.
Value pool_as_slices(Value pooled) {
  const Pool& op = *pooled.as<Pool>();
  const Window& w = op.window;
  Value x = pooled.operand(0);
  if (op.kind != Pool::Kind::max || size_of(x.dtype()) < 4 || x.dtype() == DType::f32 || !is_modest(w, op.overhang) ||
      std::ranges::max(w.dilations) > 1 || std::ranges::max(w.kernel) > 8 || product(pooled.shape()).lowest() < 1)
    return {};
  const Value nothing = reduce(Reduce::Kind::max, x.builder().constant(Tensor(x.dtype(), {0})), {0});
  for (int i = 0; i < w.rank(); ++i) {
    const int axis = w.spatial_axis(i);
    const Dim reach = (pooled.dim(axis) - 1) * w.strides[i] + 1;
    Shape before(x.rank(), 0);
    Shape after = before;
    before[axis] = w.before[i];
    after[axis] = max(reach + w.kernel[i] - 1 - w.before[i] - x.dim(axis), 0);
    const Value padded = pad(x, before, after, nothing);
    for (int64_t first = 0; first < w.kernel[i]; ++first) {
      const Value tap = slice(padded, axis, first, first + reach, w.strides[i]);
      x = first == 0 ? tap : maximum(x, tap);
    }
  }
  return reshape(x, pooled.shape());
}

/// A window over three axes is one over the last two and then one over the first.
Value pool_in_two_steps(Value pooled) {
  const Pool& op = *pooled.as<Pool>();
  if (op.window.rank() != 3 || pooled.dtype() != DType::f32) return {};
  const auto step = [&](Value x, const Axes& axes) {
    return pool(x, {op.kind, over_axes(op.window, axes), op.overhang.empty() ? Shape() : permute(op.overhang, axes)});
  };
  const Value x = pooled.operand(0);
  const Value planes = step(flatten(x, 0, 2), {1, 2});
  return reshape(step(reshape(planes, {x.dim(0), x.dim(1), product(std::span(planes.shape()).subspan(1))}), {0}),
                 pooled.shape());
}

/// Weights that only the run knows cannot be packed ahead, so the patches are laid out for a matmul.
Value conv_as_matmul(Value convolution) {
  const Conv& op = *convolution.as<Conv>();
  const Values& in = convolution.node->inputs;
  const int64_t taps = product(op.window.kernel);
  if (convolution.dtype() != DType::f32 || taps > 1024 || is_plain_depthwise(*convolution.node)) return {};
  const Dim places = product(std::span(convolution.shape()).first(convolution.rank() - 1));
  const Dim outputs = floor_div(in[1].dim(0), op.groups);
  const Value patches =
      transpose(reshape(unfold(in[0], op.window), {places, taps, op.groups, in[1].dim(1)}), {2, 0, 1, 3});
  const Value filters = transpose(reshape(in[1], {op.groups, outputs, in[1].dim(1), taps}), {0, 3, 2, 1});
  const Value sums =
      reshape(move_axis(matmul(flatten(patches, 2, 4), flatten(filters, 1, 3)), 0, 1), convolution.shape());
  return in.size() > 2 ? sums + in[2] : sums;
}

}  // namespace

Rules shaping_rules() {
  using namespace patterns;
  const Pattern x([](Value value) { return value.dtype() == DType::f32 || value.dtype() == DType::f64; }, {});
  const Pattern k = any_scalar();
  const Pattern normalized = made_by<Softmax>({});
  const Pattern pooled = made_by<Pool>({});
  const Pattern convolution = made_by<Conv>({});
  const Pattern gathered = made_by<Gather>({Pattern(), k});
  const auto power_of = [&](double exponent) { return apply(Binary::Kind::pow, x, exponent); };

  return {
      {"softmax-of-rows", normalized, [=](const Match& m) { return softmax_of_rows(m[normalized]); }},
      {"gather-as-slice", gathered,
       [=](const Match& m) {
         return std::abs(m.number(k)) < Dim::kLimit ? gather_as_slice(m[gathered], std::llround(m.number(k))) : Value();
       }},
      {"pool-as-floats", pooled, [=](const Match& m) { return pool_as_floats(m[pooled]); }},
      {"pool-as-slices", pooled, [=](const Match& m) { return pool_as_slices(m[pooled]); }},
      {"pool-in-two-steps", pooled, [=](const Match& m) { return pool_in_two_steps(m[pooled]); }},
      {"conv-as-matmul", convolution, [=](const Match& m) { return conv_as_matmul(m[convolution]); }},
      {"square", power_of(2), [=](const Match& m) { return m[x] * m[x]; }},
      {"cube", power_of(3), [=](const Match& m) { return m[x] * m[x] * m[x]; }},
      {"square-root", power_of(0.5), [=](const Match& m) { return m[x].dtype() == DType::f32 ? sqrt(m[x]) : Value(); }},
      {"reciprocal", power_of(-1), [=](const Match& m) { return 1 / m[x]; }},
  };
}

}  // namespace ferrule::cpu
