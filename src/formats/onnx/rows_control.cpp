#include "formats/onnx/graph.h"
#include "formats/onnx/table.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/scan.h"
#include "ops/sequence.h"

// Branches, loops, sequences and optionals.
namespace ferrule::onnx {
namespace {

/// Splits a list in two.
std::pair<Values, Values> cut(const Values& values, int64_t first) {
  expect(first >= 0 && first <= std::ssize(values), "expected at least {} values, got {}", first, values.size());
  return {{values.begin(), values.begin() + first}, {values.begin() + first, values.end()}};
}

Values followed(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Value content_of(Value x) { return x.dtype() == DType::optional ? item_at(x, x.builder().size(0)) : x; }

Values if_row(NodeReader& n) {
  const Subgraph& yes = n.subgraph("then_branch");
  const Subgraph& no = n.subgraph("else_branch");
  return branch(n.input(0), [&] { return yes.build({}); }, [&] { return no.build({}); });
}

Values loop_row(NodeReader& n) {
  const Subgraph& body = n.subgraph("body");
  const Values initial = n.inputs(2);
  std::vector<bool> wrapped(initial.size());  // A body may give a plain value for an optional one.
  const auto trip = [&](Value number, const Values& carried) {
    const auto [condition, rest] = cut(body.build(followed({number, n.b.scalar(DType::boolean, 1)}, carried)), 1);
    auto [next, scanned] = cut(rest, std::ssize(carried));
    for (size_t i = 0; i < next.size(); ++i) {
      wrapped[i] = carried[i].dtype() == DType::optional && next[i].dtype() != DType::optional;
      if (wrapped[i]) next[i] = pack(n.b, {next[i]}, DType::optional);
    }
    return Trip{next, scanned, condition[0]};
  };
  Values results = loop(n.b, n.optional(0), n.optional(1), initial, trip);
  for (size_t i = 0; i < initial.size(); ++i) results[i] = wrapped[i] ? content_of(results[i]) : results[i];
  return results;
}

/// A list attribute with an entry for each of some values, all 0 by default.
Sizes for_each_of(NodeReader& n, std::string_view name, const Values& values) {
  Sizes list = n.integers(name, Sizes(values.size()));
  expect(list.size() == values.size(), "{} should have {} entries, but is {}", name, values.size(), list);
  return list;
}

Values scan(NodeReader& n, const Values& initial, Values inputs) {
  const Subgraph& body = n.subgraph("body");
  const Sizes axes = for_each_of(n, "scan_input_axes", inputs);
  const Sizes backward = for_each_of(n, n.opset < 9 ? "directions" : "scan_input_directions", inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = move_axis(backward[i] != 0 ? reverse(inputs[i], axes[i]) : inputs[i], axes[i], 0);
  }
  const auto trip = [&](const Values& slices, const Values& carried) {
    auto [next, scanned] = cut(body.build(followed(carried, slices)), std::ssize(carried));
    return Trip{next, scanned};
  };
  auto [last, outputs] = cut(loop_over(inputs, initial, trip), std::ssize(initial));
  const Sizes output_axes = for_each_of(n, "scan_output_axes", outputs);
  const Sizes prepended = for_each_of(n, "scan_output_directions", outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = move_axis(prepended[i] != 0 ? reverse(outputs[i], 0) : outputs[i], 0, output_axes[i]);
  }
  return followed(last, outputs);
}

Values scan_all(NodeReader& n, const Values& operands) {
  const auto [initial, inputs] =
      cut(operands, checked_add(std::ssize(operands), checked_mul(n.integer("num_scan_inputs"), -1)));
  return scan(n, initial, inputs);
}

/// In opset 8, every input and output has a batch axis in front.
Values scan_batches(NodeReader& n) {
  return loop_over(n.inputs(1), {}, [&](const Values& slices, const Values&) { return Trip{{}, scan_all(n, slices)}; });
}

Values map_sequence(NodeReader& n) {
  const Subgraph& body = n.subgraph("body");
  const Values inputs = n.inputs();
  const Dim& length = n.input(0).dim(0);
  for (const Value input : inputs) {
    if (input.dtype() == DType::sequence) n.b.require_equal(input.dim(0), length, "the sequences differ in length");
  }
  if (length == 0) return Values(body.outputs, pack(n.b, {}));
  Values results = loop(n.b, n.b.size(length), {}, {}, [&](Value position, const Values&) {
    Values arguments;
    for (const Value input : inputs)
      arguments.push_back(input.dtype() == DType::sequence ? item_at(input, position) : input);
    Trip trip;
    for (const Value item : body.build(arguments)) trip.scanned.push_back(pack(n.b, {item}));
    return trip;
  });
  for (Value& result : results) result = flatten(result, 0, 2);
  return results;
}

Value split_to_sequence(NodeReader& n) {
  const Value x = n.input(0);
  const int64_t axis = n.integer("axis", 0);
  const Value lengths = n.optional(1);
  if (!n.flag("keepdims", true) && !lengths) return unstack_items(x, axis);
  const auto part = [&](Value start, Value length) {
    return narrow(x, axis, n.b.read_sizes(start)[0], n.b.read_sizes(length)[0]);
  };
  if (lengths && lengths.rank() > 0) {
    if (lengths.dim(0).is_constant()) return pack(n.b, split(x, axis, n.sizes(1)));
    n.b.require_equal(n.b.read_sizes(sum(lengths, {0}))[0], x.dim(axis), "the lengths do not add up to the axis");
    const Value starts = cumulate(Reduce::Kind::sum, lengths, 0, {.exclusive = true});
    return make_items(n.b, lengths.dim(0), [&](Value i) { return part(gather(starts, i, 0), gather(lengths, i, 0)); });
  }
  const Dim most = lengths ? n.size(1) : 1;
  n.b.require_at_least(most, 1, "the length of the parts must be positive");
  const Dim count = ceil_div(x.dim(axis), max(most, 1));
  if (count * most == x.dim(axis)) {
    Shape shape = x.shape();
    const int place = normalize_axis(axis, x.rank());
    shape[place] = most;
    shape.insert(shape.begin() + place, count);
    return unstack_items(reshape(x, shape), place);
  }
  return make_items(n.b, count, [&](Value i) {
    const Value start = i * n.b.size(most);
    return part(start, minimum(n.b.size(most), n.b.size(x.dim(axis)) - start));
  });
}

Value concat_from_sequence(NodeReader& n) {
  return (n.flag("new_axis") ? stack_items : concat_items)(n.input(0), n.integer("axis"));
}

Value empty_sequence(NodeReader& n) {
  n.dismiss({"dtype"});  // The first item will tell.
  return pack(n.b, {});
}

Value make_optional(NodeReader& n) {
  n.dismiss({"type"});
  if (n.has_input(0)) return pack(n.b, {n.input(0)}, DType::optional);
  return pack(n.b, {}, DType::optional, n.get<TypeDef>("type").as_item());
}

Value has_element(NodeReader& n) {
  const Value x = n.optional(0);
  return n.b.sizes({!x ? 0 : x.dtype() == DType::optional ? less(0, x.dim(0)) : 1}, {}, DType::boolean);
}

constexpr Row kRows[] = {
    {"ConcatFromSequence", 11, concat_from_sequence},
    {"If", 1, if_row},
    {"Loop", 1, loop_row},
    {"Optional", 15, make_optional},
    {"OptionalGetElement", 15, [](NodeReader& n) { return content_of(n.input(0)); }},
    {"OptionalHasElement", 15, has_element},
    {"Scan", 8, scan_batches},
    {"Scan", 9, [](NodeReader& n) { return scan_all(n, n.inputs()); }},
    {"SequenceAt", 11, [](NodeReader& n) { return item_at(n.input(0), n.input(1)); }},
    {"SequenceConstruct", 11, [](NodeReader& n) { return pack(n.b, n.inputs()); }},
    {"SequenceEmpty", 11, empty_sequence},
    {"SequenceErase", 11, [](NodeReader& n) { return erase_item(n.input(0), n.optional(1)); }},
    {"SequenceInsert", 11, [](NodeReader& n) { return insert_item(n.input(0), n.input(1), n.optional(2)); }},
    {"SequenceLength", 11, [](NodeReader& n) { return n.b.size(n.input(0).dim(0)); }},
    {"SequenceMap", 17, map_sequence},
    {"SplitToSequence", 11, split_to_sequence},
};

}  // namespace

Rows control_rows() { return kRows; }

}  // namespace ferrule::onnx
