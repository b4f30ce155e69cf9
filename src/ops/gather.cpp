#include "ops/gather.h"

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/whole.h"

namespace ferrule {
namespace {

/// Indices as int64 that count from the start, times a stride. Looking them up in a table is what checks their range.
Value checked_indices(Value indices, const Dim& size, const Dim& stride = 1) {
  Builder& b = indices.builder();
  return gather(b.add(Iota{size}, {b.size(0), b.size(stride)}), indices, 0);
}

/// Drops the last axes of element indices that were only broadcast to match `x`, so that whole rows move at once.
Value without_repeated_tail(Value indices, Value x, int axis) {
  if (indices.as<Broadcast>() == nullptr) return indices;
  const Value source = with_rank(indices.operand(0), x.rank());
  int kept = x.rank();
  while (kept - 1 > axis && source.dim(kept - 1) == 1 && indices.dim(kept - 1) == x.dim(kept - 1)) --kept;
  const auto head = [&](Value value) { return Shape(value.shape().begin(), value.shape().begin() + kept); };
  return broadcast_to(reshape(source, head(source)), head(indices));
}

/// Numbers the items of the first `axes` axes of `x`, in a tensor of this rank.
Value item_numbers(Value x, int axes, int rank) {
  Shape shape(x.shape().begin(), x.shape().begin() + axes);
  shape.resize(rank, 1);
  return reshape(iota(x.builder(), product(shape)), shape);
}

void require_same_batch(Value x, Value indices, int64_t axes) {
  expect(axes >= 0 && axes <= indices.rank() && axes <= x.rank(), "{} and its indices {} cannot share {} axes",
         x.type(), indices.type(), axes);
  for (int i = 0; i < axes; ++i) x.builder().require_equal(x.dim(i), indices.dim(i), "the indices' batch differs");
}

}  // namespace

Type Gather::infer(Builder&, const Values& in) const {
  expect(is_integer(in[1].dtype()), "indices must be integers, got {}", in[1].type());
  Shape shape = in[0].shape();
  shape.insert(shape.erase(shape.begin() + axis), in[1].shape().begin(), in[1].shape().end());
  return in[0].type().with(std::move(shape));
}

void Gather::eval(Eval& e) const {
  const std::span shape = e.input(0).shape();
  const Tensor& out = e.output();
  Sizes indices = widen<int64_t>(e.input(1));
  for (int64_t& index : indices) index = checked_index(index, shape[axis]);
  const int64_t inner = product(shape.subspan(axis + 1));
  for (int64_t outer = 0, done = 0; done < out.size(); ++outer) {
    for (const int64_t index : indices) {
      copy_elements(e.input(0), (outer * shape[axis] + index) * inner, out, done, inner);
      done += inner;
    }
  }
}

Value Gather::simplify(Builder& b, const Values& in, const Type& out) const {
  return move_known_elements(b, *this, in, 1, out);
}

Value gather(Value x, Value indices, int64_t axis) {
  return x.builder().add(Gather{normalize_axis(axis, x.rank())}, {x, indices});
}

Value gather_batched(Value x, Value indices, int64_t axis, int64_t batch_axes) {
  if (batch_axes < 0) batch_axes += indices.rank();
  if (batch_axes == 0) return gather(x, indices, axis);
  const int place = normalize_axis(axis, x.rank());
  require_same_batch(x, indices, batch_axes);
  expect(batch_axes <= place, "axis {} is one of the {} batch axes", place, batch_axes);
  Shape spread = indices.shape();
  spread.insert(spread.begin() + batch_axes, place - batch_axes, 1);
  const Value within = reshape(checked_indices(indices, x.dim(place)), spread);
  const Value starts = item_numbers(x, place, within.rank()) * size_like(within, x.dim(place));
  return gather(flatten(x, 0, place + 1), starts + within, 0);
}

Value element_offsets(Value x, Value indices, int64_t axis) {
  expect(indices.rank() == x.rank(), "the indices {} do not have the rank of {}", indices.type(), x.type());
  Builder& b = x.builder();
  const int place = normalize_axis(axis, x.rank());
  indices = without_repeated_tail(indices, x, place);
  const Shape strides = dense_strides(Shape(x.shape().begin(), x.shape().begin() + indices.rank()));
  Value starts = b.size(0);
  for (int i = 0; i < indices.rank(); ++i) {
    if (i == place) continue;
    b.require_at_least(x.dim(i), indices.dim(i), "the indices are larger than the data along another axis");
    starts = starts + positions(indices, i) * b.size(strides[i]);
  }
  return starts + checked_indices(indices, x.dim(place), strides[place]);
}

Value GatherElements::lower(Builder&, const Values& in) const {
  const Value rows = element_offsets(in[0], in[1], axis);
  return gather(flatten(in[0], 0, rows.rank()), rows, 0);
}

Value gather_elements(Value x, Value indices, int64_t axis) {
  return x.builder().add(GatherElements{{}, normalize_axis(axis, x.rank())}, {x, indices});
}

Value row_offsets(Value x, Value indices, int64_t batch_axes) {
  require_same_batch(x, indices, batch_axes);
  expect(batch_axes < indices.rank() && indices.dim(-1).value() <= x.rank() - batch_axes,
         "the coordinates {} do not suit {}", indices.type(), x.type());
  const Shape shape(indices.shape().begin(), indices.shape().end() - 1);
  Value rows = item_numbers(x, static_cast<int>(batch_axes), indices.rank() - 1);
  for (int64_t i = 0; i < indices.dim(-1).value(); ++i) {
    const Dim& size = x.dim(batch_axes + i);
    rows = rows * size_like(rows, size) + checked_indices(reshape(narrow(indices, -1, i, 1), shape), size);
  }
  return broadcast_to(rows, shape);
}

Value GatherRows::lower(Builder&, const Values& in) const {
  const Value rows = row_offsets(in[0], in[1], batch_axes);
  return gather(flatten(in[0], 0, static_cast<int>(batch_axes + in[1].dim(-1).value())), rows, 0);
}

Value gather_nd(Value x, Value indices, int64_t batch_axes) {
  return x.builder().add(GatherRows{{}, batch_axes}, {x, indices});
}

Value reverse_sequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis) {
  expect(normalize_axis(batch_axis, x.rank()) != normalize_axis(time_axis, x.rank()),
         "the batch and time axes are the same");
  const Value step = positions(x, time_axis);
  Shape column(x.rank() - normalize_axis(batch_axis, x.rank()), 1);
  column[0] = x.dim(batch_axis);
  const Value length = reshape(cast(lengths, DType::i64), column);
  return gather_elements(x, broadcast_to(where(is_less(step, length), length - 1 - step, step), x.shape()), time_axis);
}

}  // namespace ferrule
