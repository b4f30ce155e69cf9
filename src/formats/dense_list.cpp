#include "formats/dense_list.h"

#include "ops/movement.h"
#include "ops/scatter.h"
#include "ops/sequence.h"

namespace ferrule {

Type ListOf::infer(Builder&, const Values& in) {
  return {DType::sequence, {in[0].dim(0)}, std::make_shared<const Type>(row_type(in[0]))};
}

Value ListOf::lower(Builder&, const Values& in) { return unstack_items(in[0], 0); }

Value GrowAndWrite::lower(Builder&, const Values& in) const {
  return replace_item(resized(in[0], count, in[2].type()), in[2], in[1]);
}

Type row_type(Value rows) {
  expect(rows.rank() > 0 && !is_container(rows.dtype()), "cannot make a list of the slices of {}", rows.type());
  return {rows.dtype(), {rows.shape().begin() + 1, rows.shape().end()}};
}

Value blank_rows(Builder& b, const Dim& count, const Type& item) {
  Shape shape = {count};
  for (const Dim& size : item.shape) shape.push_back(max(size, 0));
  return broadcast_to(is_numeric(item.dtype) ? b.scalar(item.dtype, 0) : b.constant(Tensor(item.dtype, {})), shape);
}

Value with_row(Value rows, Value index, Value item) {
  // Keras keeps a layer's last output in a list of one item.
  const bool is_only_row = rows.dim(0) == 1 && scalar_of(index) == 0 && item.type() == row_type(rows);
  return is_only_row ? unsqueeze(item, {0}) : scatter(rows, index, item, 0);
}

Value list_of(Value rows) { return rows.builder().add(ListOf{}, {rows}); }

Value rows_of(Value list, const Type& item) {
  if (!list.type().item) return blank_rows(list.builder(), list.dim(0), item);
  return list.as<ListOf>() ? list.operand(0) : stack_items(list, 0);
}

Value with_items(Value list, const Type& item) {
  return list.type().item || list.dim(0) == 0 ? list : list_of(rows_of(list, item));
}

Value resized(Value list, const Dim& count, const Type& item) {
  Builder& b = list.builder();
  const Dim added = max(count - list.dim(0), 0);
  const Value kept = narrow(with_items(list, item), 0, 0, count - added);
  return added == 0 ? kept : concat({kept, broadcast_to(pack(b, {squeeze(blank_rows(b, 1, item), {0})}), {added})}, 0);
}

}  // namespace ferrule
