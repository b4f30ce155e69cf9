#include "ops/scatter.h"

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/combine.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/whole.h"

namespace ferrule {

Type Scatter::infer(Builder& b, const Values& in) const {
  require_shape(in[2], Gather{axis}.infer(b, in).shape, "the updates");
  expect(!reduction || (is_numeric(in[0].dtype()) && reduction != Reduce::Kind::mean),
         "cannot scatter into {} with this reduction", in[0].type());
  return joined({in[0], in[2]}, in[0].shape());
}

void Scatter::eval(Eval& e) const {
  const std::span shape = e.input(0).shape();
  const Tensor& updates = e.input(2);
  const Tensor& out = e.output();
  Sizes indices = widen<int64_t>(e.input(1));
  for (int64_t& index : indices) index = checked_index(index, shape[axis]);
  const int64_t inner = product(shape.subspan(axis + 1));
  const auto for_each_run = [&](const auto& visit) {
    for (int64_t outer = 0, done = 0; done < updates.size(); ++outer) {
      for (const int64_t index : indices)
        visit(std::exchange(done, done + inner), (outer * shape[axis] + index) * inner);
    }
  };
  if (!reduction) {
    copy_elements(e.input(0), 0, out, 0, out.size());
    return for_each_run([&](int64_t from, int64_t to) { copy_elements(updates, from, out, to, inner); });
  }
  visit_wide(out.dtype(), [&]<class T>(T) {
    std::vector<T> totals = widen<T>(e.input(0));
    const std::vector<T> values = widen<T>(updates);
    for_each_run([&](int64_t from, int64_t to) {
      for (int64_t i = 0; i < inner; ++i) totals[to + i] = combine(*reduction, totals[to + i], values[from + i]);
    });
    narrow(totals, out);
  });
}

Value scatter(Value x, Value indices, Value updates, int64_t axis, Reduction reduction) {
  Builder& b = x.builder();
  if (reduction != Reduce::Kind::mean)
    return b.add(Scatter{normalize_axis(axis, x.rank()), reduction}, {x, indices, updates});
  const DType wide = is_float(x.dtype()) ? DType::f64 : x.dtype() == DType::u64 ? DType::u64 : DType::i64;
  const Value sums = scatter(cast(x, wide), indices, cast(updates, wide), axis, Reduce::Kind::sum);
  const Value counts =
      scatter(full(b, wide, {x.dim(axis)}, 1), indices, full(b, wide, indices.shape(), 1), 0, Reduce::Kind::sum);
  return cast(binary(is_float(wide) ? Binary::Kind::div : Binary::Kind::floor_div, sums, along(counts, x, axis)),
              x.dtype());
}

Value ScatterElements::lower(Builder&, const Values& in) const {
  const Value rows = element_offsets(in[0], in[1], axis);
  return reshape(scatter(flatten(in[0], 0, rows.rank()), rows, in[2], 0, reduction), in[0].shape());
}

Value scatter_elements(Value x, Value indices, Value updates, int64_t axis, Reduction reduction) {
  return x.builder().add(ScatterElements{{}, normalize_axis(axis, x.rank()), reduction}, {x, indices, updates});
}

Value ScatterRows::lower(Builder&, const Values& in) const {
  const Value rows = row_offsets(in[0], in[1], 0);
  const Value table = flatten(in[0], 0, static_cast<int>(in[1].dim(-1).value()));
  return reshape(scatter(table, rows, in[2], 0, reduction), in[0].shape());
}

Value scatter_nd(Value x, Value indices, Value updates, Reduction reduction) {
  return x.builder().add(ScatterRows{{}, reduction}, {x, indices, updates});
}

Value scatter_into_zeros(const Shape& shape, Value indices, Value updates) {
  const DType dtype = updates.dtype();
  return scatter_nd(full(updates.builder(), dtype, shape, 0), indices, updates,
                    dtype == DType::boolean ? Reduce::Kind::max : Reduce::Kind::sum);
}

Dim rows_reached(Value indices) {
  const Value largest = reduce(Reduce::Kind::max, indices, axes_from(indices, 0), false);
  return max(indices.builder().read_sizes(largest)[0] + 1, 0);
}

Value reduce_segments(Reduce::Kind kind, Value x, Value ids, const Dim& count, double empty) {
  Builder& b = x.builder();
  expect(ids.rank() <= x.rank(), "the segment ids {} do not suit {}", ids.type(), x.type());
  b.require_at_least(count, 0, "the number of segments is negative");
  const Value rows = maximum(cast(ids, DType::i64) + 1, 0);  // An extra first row takes what is left out.
  const auto accumulate = [&](Reduce::Kind how, Value items) {
    Shape shape(items.shape().begin() + ids.rank(), items.shape().end());
    shape.insert(shape.begin(), count + 1);
    const Value start = reduce(how, b.constant(Tensor(items.dtype(), {0})), {0});
    return narrow(scatter(broadcast_to(start, shape), rows, items, 0, how), 0, 1, count);
  };
  Value totals = accumulate(kind == Reduce::Kind::mean ? Reduce::Kind::sum : kind, x);
  if (kind == Reduce::Kind::sum && empty == 0) return totals;
  Shape column(totals.rank(), 1);
  column[0] = count;
  const Value members = reshape(accumulate(Reduce::Kind::sum, full(b, DType::i64, ids.shape(), 1)), column);
  if (kind == Reduce::Kind::mean) totals = totals / cast(maximum(members, 1), x.dtype());
  return where(is_equal(members, 0), empty, totals);
}

}  // namespace ferrule
