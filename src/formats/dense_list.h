#pragma once

#include "ir/builder.h"

// TensorFlow's lists, which TFLite files hold too, are sequences. One whose items have one shape is kept as a view of a
// dense tensor, through which its readers look, so that a recurrent network needs no sequence at all when it runs. A
// list to which nothing has been written has no item type yet.
namespace ferrule {

/// The list of the slices of a tensor along its first axis.
struct ListOf {
  static constexpr std::string_view name = "list_of";

  static Type infer(Builder&, const Values& in);
  static Value lower(Builder&, const Values& in);
};

/// Takes a list, a scalar index and an item. The list grows to `count` items, and the item goes into its place.
struct GrowAndWrite {
  static constexpr std::string_view name = "grow_and_write";
  Dim count;

  Type infer(Builder& b, const Values& in) const { return lower(b, in).type(); }
  Value lower(Builder&, const Values& in) const;
};

Value list_of(Value rows);

/// The type of the slices of a tensor along its first axis.
Type row_type(Value rows);

/// So many rows of zeros. Open sizes are 0 in them.
Value blank_rows(Builder& b, const Dim& count, const Type& item);

/// A tensor with the slice at a scalar index replaced.
Value with_row(Value rows, Value index, Value item);

/// The items of a list as one tensor. If nothing has been written to it, they are zeros of the type `item`.
Value rows_of(Value list, const Type& item);

/// The list itself, or if nothing has been written to it, one of zeros that has a type.
Value with_items(Value list, const Type& item);

/// A list cut short, or made longer with zeros.
Value resized(Value list, const Dim& count, const Type& item);

}  // namespace ferrule
