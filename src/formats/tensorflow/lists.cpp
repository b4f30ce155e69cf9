#include <algorithm>

#include "core/elements.h"
#include "formats/dense_list.h"
#include "formats/tensorflow/table.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sequence.h"

namespace ferrule::tensorflow {
namespace {

/// The first size of each item. As one node it is dropped where nothing reads it, which its loop would not be.
struct ItemLengths {
  static constexpr std::string_view name = "item_lengths";

  static Type infer(Builder&, const Values& in) { return {DType::i64, in[0].shape()}; }
  static Value lower(Builder& b, const Values& in) {
    const auto measure = [&](Value i, const Values&) { return Trip{{}, {b.size(item_at(in[0], i).dim(0))}}; };
    return loop(b, b.size(in[0].dim(0)), {}, {}, measure)[0];
  }
};

Value checked(Value list) {
  expect(list.dtype() == DType::sequence && list.rank() == 1, "expected a list, got {}", list.type());
  return list;
}

const Type& item_of(Value list) {
  expect(checked(list).type().item != nullptr, "a list of an unknown item shape is read before it is written");
  return *list.type().item;
}

/// A new list. Where the file states the whole shape of the items, they start as zeros.
Value reserve(Builder& b, const Dim& count, DType dtype, const std::optional<Shape>& item) {
  b.require_at_least(count, 0, "the list's size is negative");
  if (count == 0) return pack(b, {});
  if (item && std::ranges::all_of(*item, [](const Dim& size) { return size.lowest() >= 0; })) {
    return list_of(blank_rows(b, max(count, 0), {dtype, *item}));
  }
  const Tensor hole(DType::sequence, {1});
  hole.elements<Tensor>()[0] = Tensor(dtype, {0});
  return broadcast_to(b.constant(hole), {max(count, 0)});
}

Value read(Value list, Value index) {
  item_of(list);
  return list.as<ListOf>() ? gather(list.operand(0), reshape(index, {}), 0) : item_at(list, index);
}

Value write(Value list, Value index, Value item, bool grows) {
  index = reshape(index, {});
  if (grows) {
    const Dim count = max(checked(list).dim(0), list.builder().read_sizes(index)[0] + 1);
    return list.builder().add(GrowAndWrite{count}, {list, index, item});
  }
  list = with_items(checked(list), item.type());
  if (list.as<ListOf>() && item_of(list) == item.type()) return list_of(with_row(list.operand(0), index, item));
  return replace_item(list, item, index);
}

/// Whether indices are 0, 1, 2...
bool counts_up(Value indices) {
  if (indices.rank() != 1) return false;
  if (indices.as<Iota>()) return scalar_of(indices.operand(0)) == 0 && scalar_of(indices.operand(1)) == 1;
  const Tensor* tensor = constant_of(indices);
  if (tensor == nullptr) return false;
  return widen<int64_t>(*tensor) == offsets(tensor->shape(), {1});
}

Value stacked(Value list) { return rows_of(list, item_of(list)); }

Value take(Value list, Value indices) {
  if (counts_up(indices) && indices.dim(0) == checked(list).dim(0)) return stacked(list);
  return list.as<ListOf>() ? gather(list.operand(0), indices, 0) : stacked(gather(checked(list), indices, 0));
}

Value put(Value list, Value indices, Value rows, bool grows) {
  Builder& b = list.builder();
  b.require_equal(indices.dim(0), rows.dim(0), "the indices do not match the items");
  const Dim& count = checked(list).dim(0);
  if (counts_up(indices) && (count == rows.dim(0) || (grows && count == 0))) return list_of(rows);
  if (grows) {
    const Dim last = b.read_sizes(reduce(Reduce::Kind::max, indices, {0}))[0];
    list = resized(list, max(count, last + 1), row_type(rows));
  }
  return list_of(scatter(rows_of(list, row_type(rows)), indices, rows, 0));
}

Results join(Value list) {
  expect(item_of(list).rank() > 0, "cannot concatenate scalars");
  Builder& b = list.builder();
  if (!list.as<ListOf>()) return {concat_items(list, 0), b.add(ItemLengths{}, {list})};
  return {flatten(list.operand(0), 0, 2), broadcast_to(b.size(list.operand(0).dim(1)), list.shape())};
}

Value cut(Value x, Value lengths) {
  Builder& b = x.builder();
  const Value starts = cumulate(Reduce::Kind::sum, lengths, 0, {.exclusive = true});
  return make_items(b, lengths.dim(0), [&](Value i) {
    return narrow(x, 0, b.read_sizes(gather(starts, i, 0))[0], max(b.read_sizes(gather(lengths, i, 0))[0], 0));
  });
}

Value length(Value list) { return cast(list.builder().size(checked(list).dim(0)), DType::i32); }

/// An input, for an operator whose attributes only restate what the list holds.
Value list_input(NodeReader& n, int i) {
  n.dismiss({"dtype", "element_dtype", "element_shape", "element_shape_except0", "num_elements", "shape_type"});
  return n.input(i);
}

Value new_list(NodeReader& n, const Dim& count, int shape_input) {
  const Value shape = list_input(n, shape_input);  // A scalar stands for an unknown rank.
  return reserve(n.b, count, n.type("element_dtype"),
                 shape.rank() == 1 ? std::optional(n.sizes(shape_input)) : std::nullopt);
}

/// A TensorArray is a handle and a "flow", which orders its operators. Here the flow is the list itself, and the handle
/// only tells whether it may grow.
Results new_array(NodeReader& n) {
  n.dismiss({"clear_after_read", "identical_element_shapes", "tensor_array_name"});
  const PartialShape shape = n.has("element_shape") ? n.get<PartialShape>("element_shape") : std::nullopt;
  return {n.b.scalar(DType::boolean, n.flag("dynamic_size")),
          reserve(n.b, n.size(0), n.type("dtype"), shape ? std::optional(to_shape(*shape)) : std::nullopt)};
}

bool may_grow(NodeReader& n) { return n.known_scalar(0) != 0; }

Results scatter_into_new(NodeReader& n) {
  const Dim count = n.inputs.size() > 3 ? n.size(3) : -1;
  return put(new_list(n, max(count, 0), 2), n.input(1), n.input(0), count.lowest() < 0);
}

Results pop(NodeReader& n) {
  const Value list = list_input(n, 0);
  const Value last = read(list, n.b.size(-1));
  return {erase_item(list), last};
}

constexpr Row kRows[] = {
    {"TensorArrayV3", new_array, "handle flow"},
    {"TensorArrayConcatV3", [](NodeReader& n) { return join(list_input(n, 1)); }, "value lengths"},
    {"TensorArrayGatherV3", [](NodeReader& n) -> Results { return take(list_input(n, 2), n.input(1)); }},
    {"TensorArrayReadV3", [](NodeReader& n) -> Results { return read(list_input(n, 2), n.input(1)); }},
    {"TensorArrayScatterV3",
     [](NodeReader& n) -> Results { return put(n.input(3), n.input(1), n.input(2), may_grow(n)); }},
    {"TensorArraySizeV3", [](NodeReader& n) -> Results { return length(n.input(1)); }},
    {"TensorArraySplitV3", [](NodeReader& n) -> Results { return cut(n.input(1), n.input(2, 1)); }},
    {"TensorArrayWriteV3",
     [](NodeReader& n) -> Results { return write(n.input(3), n.input(1), n.input(2), may_grow(n)); }},

    {"EmptyTensorList", [](NodeReader& n) -> Results { return new_list(n, 0, 0); }},
    {"TensorListConcatV2", [](NodeReader& n) { return join(list_input(n, 0)); }, "tensor lengths"},
    {"TensorListFromTensor", [](NodeReader& n) -> Results { return list_of(list_input(n, 0)); }},
    {"TensorListGather", [](NodeReader& n) -> Results { return take(list_input(n, 0), n.input(1)); }},
    {"TensorListGetItem", [](NodeReader& n) -> Results { return read(list_input(n, 0), n.input(1)); }},
    {"TensorListLength", [](NodeReader& n) -> Results { return length(n.input(0)); }},
    {"TensorListPopBack", pop, "output_handle tensor"},
    {"TensorListPushBack",
     [](NodeReader& n) -> Results {
       return insert_item(with_items(checked(list_input(n, 0)), n.input(1).type()), n.input(1));
     }},
    {"TensorListReserve", [](NodeReader& n) -> Results { return new_list(n, n.size(1), 0); }},
    {"TensorListResize",
     [](NodeReader& n) -> Results {
       const Value list = checked(n.input(0));
       return list.type().item ? resized(list, n.size(1), item_of(list)) : reserve(n.b, n.size(1), DType::f32, {});
     }},
    {"TensorListScatterIntoExistingList",
     [](NodeReader& n) -> Results { return put(list_input(n, 0), n.input(2), n.input(1), true); }},
    {"TensorListScatterV2", scatter_into_new},
    {"TensorListSetItem",
     [](NodeReader& n) -> Results {
       return write(list_input(n, 0), n.input(1), n.input(2), n.flag("resize_if_index_out_of_bounds"));
     }},
    {"TensorListSplit", [](NodeReader& n) -> Results { return cut(list_input(n, 0), n.input(2, 1)); }},
    {"TensorListStack", [](NodeReader& n) -> Results { return stacked(list_input(n, 0)); }},
};

}  // namespace

Rows list_rows() { return kRows; }

}  // namespace ferrule::tensorflow
