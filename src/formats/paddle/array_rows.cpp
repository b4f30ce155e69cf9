// Tensor arrays, which are Python lists in the source, and the choice between the results of two blocks.
#include "formats/paddle/node_reader.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/sequence.h"

namespace ferrule::paddle {
namespace {

Value create_array(NodeReader& n) {
  n.dismiss({"dtype"});
  return pack(n.b, {});
}

/// Writing just past the end appends.
Value write_item(NodeReader& n) {
  const Value array = n.input("Array");
  const Dim place = n.size("I");
  const Dim& length = array.dim(0);
  if (place == length) return insert_item(array, n.input());
  if (place.is_constant() && length.is_constant()) return replace_item(array, n.input(), n.input("I"));
  return concat({narrow(array, 0, 0, place), pack(n.b, {n.input()}), slice(array, 0, place + 1, Dim::kLimit)}, 0);
}

Value join_array(NodeReader& n) {
  const int64_t axis = n.integer("axis", 0);
  return n.flag("use_stack") ? stack_items(n.input(), axis) : concat_items(n.input(), axis);
}

Value select_input(NodeReader& n) {
  const Values choices = n.list("X");
  expect(choices.size() == 2, "a choice among {} inputs is not supported", choices.size());
  return branch(n.input("Mask"), [&] { return Values{choices[1]}; }, [&] { return Values{choices[0]}; })[0];
}

/// The array is changed in place.
Value pop_item(NodeReader& n) {
  const Value position = n.b.size(n.integer("index"));
  n.set("Item", item_at(n.input(), position));
  return erase_item(n.input(), position);
}

constexpr Row kRows[] = {
    {"", "array_pop", "X > Out Item", pop_item},
    {"create_array", kSame, "> Out", create_array},
    {"lod_array_length", "array_length", "X > Out", [](NodeReader& n) { return n.b.sizes({n.input().dim(0)}); }},
    {"read_from_array", "array_read", "X I > Out", [](NodeReader& n) { return item_at(n.input(), n.input("I")); }},
    {"select_input", "", "X Mask > Out", select_input},
    {"", "slice_array_dense", "X I > Out", [](NodeReader& n) { return item_at(n.input(), n.input("I")); }},
    {"tensor_array_to_tensor", "array_to_tensor", "X > Out OutIndex", join_array},
    {"write_to_array", "array_write", "Array X I > Out", write_item},
};

}  // namespace

std::span<const Row> array_rows() { return kRows; }

}  // namespace ferrule::paddle
