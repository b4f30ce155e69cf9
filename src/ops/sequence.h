#pragma once

#include "ir/builder.h"

// Sequences and optionals: vectors whose elements are tensors. `concat`, `slice` and `gather` work on them too.
namespace ferrule {

/// The sequence or optional that holds its inputs.
struct Pack {
  static constexpr std::string_view name = "pack";
  DType container;
  std::shared_ptr<const Type> item;  ///< What one with no inputs would hold, if that is known.

  Type infer(Builder&, const Values& in) const;
  static void eval(Eval& e);
};

/// Takes a container and an integer scalar, which may count from the end, and gives the item at that position.
struct Unpack {
  static constexpr std::string_view name = "unpack";
  Type result;
  Shape symbols;  ///< The sizes that differ from item to item.

  Type infer(Builder&, const Values&) const { return result; }
  static void eval(Eval& e);
  Shape defines() const { return symbols; }
};

/// Joins the items of a sequence along one of their axes, or with `is_new_axis` stacks them.
struct JoinItems {
  static constexpr std::string_view name = "join_items";
  int axis;
  bool is_new_axis;
  Type result;
  Shape symbols;

  Type infer(Builder&, const Values&) const { return result; }
  void eval(Eval& e) const;
  Shape defines() const { return symbols; }
};

/// A container of these items. An empty one needs no `item` type: it learns that from what is put into it.
Value pack(Builder& b, const Values& items, DType container = DType::sequence, std::shared_ptr<const Type> item = {});

// Positions are integer tensors of one element. They may count from the end; one that is out of range is an error.

Value item_at(Value container, Value position);
/// With no position, the item goes at the end.
Value insert_item(Value sequence, Value item, Value position = {});
Value replace_item(Value sequence, Value item, Value position);
/// With no position, the last item goes.
Value erase_item(Value sequence, Value position = {});

Value concat_items(Value sequence, int64_t axis);
Value stack_items(Value sequence, int64_t axis);

/// The sequence of `make(position)` for each position below `count`; the position is an int64 scalar.
Value make_items(Builder& b, const Dim& count, const std::function<Value(Value position)>& make);

/// The inverse of `stack_items`.
Value unstack_items(Value x, int64_t axis);

}  // namespace ferrule
