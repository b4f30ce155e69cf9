#include "backends/cpu/fusion.h"
#include "backends/cpu/simd/reduce.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/sort.h"

namespace ferrule::cpu {
namespace {

/// The type in which a kernel can order or add elements of a narrow one, or else that type itself.
DType widened(DType type) { return bits_of(type) > 16 ? type : is_float(type) ? DType::f32 : DType::i32; }

Value in_type(Value result, DType type) {
  const Value x = result.operand(0);
  if (x.dtype() == type) return {};
  return cast(x.builder().add(result.node->op, {cast(x, type)}), result.dtype());
}

Value reduce_in_wider_type(Value reduced) {
  const Reduce& op = *reduced.as<Reduce>();
  const DType type = reduced.dtype();
  if (type == DType::boolean && op.kind >= Reduce::Kind::min) return in_type(reduced, DType::u8);
  if (!is_integer(type) || type == DType::u64) return {};
  if (op.kind != Reduce::Kind::mean) return op.kind == Reduce::Kind::sum ? in_type(reduced, widened(type)) : Value();
  const Value total = reduced.builder().add(Reduce{Reduce::Kind::sum, op.axes}, {cast(reduced.operand(0), DType::i64)});
  return cast(total / size_like(total, max(product(permute(reduced.operand(0).shape(), op.axes)), 1)), type);
}

/// The kernel reduces one run of neighbouring axes, so the last run goes first and the rest follow.
Value reduce_in_runs(Value reduced) {
  const Reduce& op = *reduced.as<Reduce>();
  Value x = reduced.operand(0);
  if (!simd::reducer(op.kind, x.dtype()) || op.axes.back() - op.axes.front() + 1 == std::ssize(op.axes)) return {};
  Sizes run;
  for (size_t i = op.axes.size(); i-- > 0;) {
    run.push_back(op.axes[i]);
    if (i == 0 || op.axes[i - 1] != op.axes[i] - 1) x = reduce(op.kind, x, std::exchange(run, {}));
  }
  return x;
}

/// Over a picture, each line is reduced first, so that a thread reads only the lines that it made.
Value reduce_by_lines(Value reduced) {
  const Reduce& op = *reduced.as<Reduce>();
  const Value x = reduced.operand(0);
  const bool suits =
      x.dtype() == DType::f32 && x.rank() == 4 && op.axes == Axes{1, 2} && x.dim(1) != 1 && x.dim(2).highest() >= 8;
  return suits ? reduce(op.kind, reduce(op.kind, x, {2}), {1}) : Value();
}

}  // namespace

Rules reduction_rules() {
  using namespace patterns;
  const Pattern reduced = made_by<Reduce>({});
  const Pattern searched = made_by<ArgReduce>({});
  const Pattern summed = made_by<Cumulate>({}, [](const Cumulate& op) { return op.kind == Reduce::Kind::sum; });
  const auto widens = [](const Pattern& result) {
    return [=](const Match& m) { return in_type(m[result], widened(m[result].operand(0).dtype())); };
  };
  return {
      {"reduce-in-wider-type", reduced, [=](const Match& m) { return reduce_in_wider_type(m[reduced]); }},
      {"reduce-in-runs", reduced, [=](const Match& m) { return reduce_in_runs(m[reduced]); }},
      {"reduce-by-lines", reduced, [=](const Match& m) { return reduce_by_lines(m[reduced]); }},
      {"search-in-wider-type", searched, widens(searched)},
      {"cumulate-in-wider-type", summed, widens(summed)},
  };
}

}  // namespace ferrule::cpu
