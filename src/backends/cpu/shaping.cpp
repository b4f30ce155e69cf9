#include <cmath>

#include "backends/cpu/fusion.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

namespace ferrule::cpu {
namespace {

/// The kernel reduces one run of neighbouring axes, so the last run goes first and the rest follow.
Value reduce_in_runs(Value reduced) {
  const Reduce& op = *reduced.as<Reduce>();
  Value x = reduced.operand(0);
  if (x.dtype() != DType::f32 || op.axes.back() - op.axes.front() + 1 == std::ssize(op.axes)) return {};
  Sizes run;
  for (size_t i = op.axes.size(); i-- > 0;) {
    run.push_back(op.axes[i]);
    if (i == 0 || op.axes[i - 1] != op.axes[i] - 1) x = reduce(op.kind, x, std::exchange(run, {}));
  }
  return x;
}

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

}  // namespace

Rules shaping_rules() {
  using namespace patterns;
  const Pattern x([](Value value) { return value.dtype() == DType::f32; }, {});
  const Pattern k = any_scalar();
  const Pattern reduced = made_by<Reduce>({});
  const Pattern normalized = made_by<Softmax>({});
  const Pattern gathered = made_by<Gather>({Pattern(), k});
  const auto power_of = [&](double exponent) { return apply(Binary::Kind::pow, x, exponent); };

  return {
      {"reduce-in-runs", reduced, [=](const Match& m) { return reduce_in_runs(m[reduced]); }},
      {"softmax-of-rows", normalized, [=](const Match& m) { return softmax_of_rows(m[normalized]); }},
      {"gather-as-slice", gathered,
       [=](const Match& m) {
         return std::abs(m.number(k)) < Dim::kLimit ? gather_as_slice(m[gathered], std::llround(m.number(k))) : Value();
       }},
      {"square", power_of(2), [=](const Match& m) { return m[x] * m[x]; }},
      {"cube", power_of(3), [=](const Match& m) { return m[x] * m[x] * m[x]; }},
      {"square-root", power_of(0.5), [=](const Match& m) { return sqrt(m[x]); }},
      {"reciprocal", power_of(-1), [=](const Match& m) { return 1 / m[x]; }},
  };
}

}  // namespace ferrule::cpu
