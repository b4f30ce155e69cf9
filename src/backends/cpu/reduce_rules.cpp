#include "backends/cpu/fusion.h"
#include "backends/cpu/simd/reduce.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/sort.h"

namespace ferrule::cpu {
namespace {

/// The kernel reduces one run of neighbouring axes, so the last run goes first and the rest follow.
Value in_runs(Reduce::Kind kind, Value x, const Axes& axes) {
  Sizes run;
  for (size_t i = axes.size(); i-- > 0;) {
    run.push_back(axes[i]);
    if (i == 0 || axes[i - 1] != axes[i] - 1) x = reduce(kind, x, std::exchange(run, {}));
  }
  return x;
}

Value in_wider_type(Value result) {
  const Value x = result.operand(0);
  const DType type = widened(x.dtype());
  if (x.dtype() == type) return {};
  return cast(x.builder().add(result.node->op, {cast(x, type)}), result.dtype());
}

Value reduce_for_kernel(Value reduced) {
  const auto& [kind, axes] = *reduced.as<Reduce>();
  const Value x = reduced.operand(0);
  DType type = x.dtype();
  if (kind == Reduce::Kind::mean && is_integer(type) && type != DType::u64) {
    const Value total = in_runs(Reduce::Kind::sum, cast(x, DType::i64), axes);
    return cast(total / size_like(total, max(product(permute(x.shape(), axes)), 1)), type);
  }
  if (kind == Reduce::Kind::sum && is_integer(type)) type = widened(type);
  if (kind >= Reduce::Kind::min && type == DType::boolean) type = DType::u8;
  if (!simd::reducer(kind, type) || (type == x.dtype() && is_one_run(axes))) return {};
  return cast(in_runs(kind, cast(x, type), axes), x.dtype());
}

/// Over a picture, each line is reduced first, so that a thread reads only the lines that it made.
Value reduce_by_lines(Value reduced) {
  const Reduce& op = *reduced.as<Reduce>();
  const Value x = reduced.operand(0);
  const bool suits =
      x.dtype() == DType::f32 && x.rank() == 4 && op.axes == Axes{1, 2} && x.dim(1) != 1 && x.dim(2).highest() >= 8;
  return suits ? reduce(op.kind, reduce(op.kind, x, {2}), {1}) : Value();
}

/// Threads share the results, so where many elements make very few, equal parts of them are reduced first.
Value reduce_in_parts(Value reduced) {
  const Reduce& op = *reduced.as<Reduce>();
  const Value x = reduced.operand(0);
  const Dim count = product(permute(x.shape(), op.axes));
  if (!is_one_run(op.axes) || !simd::reducer(op.kind, x.dtype()) || product(reduced.shape()).highest() > 4) return {};
  for (int64_t parts = 64; parts >= 8 && count.is_constant() && count.value() >= 1 << 19; --parts) {
    if (count.value() % parts != 0) continue;
    const Dim outer = product(std::span(x.shape()).first(op.axes.front()));
    const Dim inner = product(std::span(x.shape()).subspan(op.axes.back() + 1));
    const Value cut = reshape(x, {outer, parts, count.value() / parts, inner});
    return reshape(reduce(op.kind, reduce(op.kind, cut, {2}), {1}), reduced.shape());
  }
  return {};
}

}  // namespace

Rules reduction_rules() {
  using namespace patterns;
  const Pattern reduced = made_by<Reduce>({});
  const Pattern searched = made_by<ArgReduce>({});
  const Pattern summed = made_by<Cumulate>({}, [](const Cumulate& op) { return op.kind == Reduce::Kind::sum; });
  return {
      {"reduce-for-kernel", reduced, [=](const Match& m) { return reduce_for_kernel(m[reduced]); }},
      {"reduce-by-lines", reduced, [=](const Match& m) { return reduce_by_lines(m[reduced]); }},
      {"reduce-in-parts", reduced, [=](const Match& m) { return reduce_in_parts(m[reduced]); }},
      {"search-in-wider-type", searched, [=](const Match& m) { return in_wider_type(m[searched]); }},
      {"cumulate-in-wider-type", summed, [=](const Match& m) { return in_wider_type(m[summed]); }},
  };
}

}  // namespace ferrule::cpu
