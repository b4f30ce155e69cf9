#include "ops/sequence.h"

#include <algorithm>

#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/items.h"
#include "ops/movement.h"
#include "ops/unstack.h"

namespace ferrule {
namespace {

// A sequence of up to this many items stays a list of values, so that reading it costs nothing in a run.
constexpr int64_t kMostListed = 256;
// A loop that puts a sequence into itself would otherwise never settle on a type.
constexpr int kMaxNesting = 16;

bool can_list(const Dim& count) { return count.is_constant() && count.value() > 0 && count.value() <= kMostListed; }

void expect_container(Value x) { expect(is_container(x.dtype()), "expected a sequence or optional, got {}", x.type()); }

/// Turns the sizes that differ from item to item into new symbols, which it returns.
Shape open_sizes(Shape& shape) {
  Shape symbols;
  for (Dim& size : shape) size = size == -1 ? symbols.emplace_back(Dim::symbol()) : size;
  return symbols;
}

/// A position from the start, which leaves room for `removed` items.
Dim place_of(Value sequence, Value position, int removed) {
  expect_container(sequence);
  Builder& b = sequence.builder();
  const Dim& length = sequence.dim(0);
  const Dim given = position ? b.read_sizes(reshape(position, {}))[0] : length - removed;
  Dim place = position ? given + less(given, 0) * length : given;
  for (const Dim& margin : {place, length - removed - place}) {
    b.require_at_least(margin, 0, "the position is out of the sequence's range");
  }
  return place;
}

/// Puts the `added` items in the place of `removed` ones.
Value splice(Value sequence, Value position, int removed, const Values& added) {
  Builder& b = sequence.builder();
  const Dim place = place_of(sequence, position, removed);
  if (sequence.as<Pack>() && place.is_constant() && sequence.dim(0).value() < kMostListed) {
    Values items = sequence.node->inputs;
    const auto first = items.begin() + place.value();
    items.insert(items.erase(first, first + removed), added.begin(), added.end());
    return pack(b, items, sequence.dtype(), sequence.type().item);
  }
  Values parts = {narrow(sequence, 0, 0, place)};
  if (!added.empty()) parts.push_back(pack(b, added, sequence.dtype()));
  const Dim rest = sequence.dim(0) - place - removed;
  if (rest != 0) parts.push_back(narrow(sequence, 0, place + removed, rest));
  return concat(parts, 0);
}

/// The items as constants: the last resort for a sequence whose items' rank is not known.
Values evaluated_items(Value container) {
  expect(container.dim(0) != 0, "the {} is empty", container.dtype());
  const Tensor items = evaluate(container);
  Values values;
  for (const Tensor& item : items.elements<Tensor>()) values.push_back(container.builder().constant(item));
  return values;
}

Value join_items(Value sequence, int64_t axis, bool is_new_axis) {
  expect_container(sequence);
  const bool is_listed = sequence.as<Pack>() && sequence.dim(0) != 0;
  if (is_listed || !sequence.type().item) {
    const Values items = is_listed ? sequence.node->inputs : evaluated_items(sequence);
    return is_new_axis ? stack(items, axis) : concat(items, axis);
  }
  Type type = *sequence.type().item;
  const int place = normalize_axis(axis, type.rank() + (is_new_axis ? 1 : 0));
  if (is_new_axis) type.shape.insert(type.shape.begin() + place, 1);
  if (type.shape[place] != -1) type.shape[place] = type.shape[place] * sequence.dim(0);
  Shape symbols = open_sizes(type.shape);
  return sequence.builder().add(JoinItems{place, is_new_axis, std::move(type), std::move(symbols)}, {sequence});
}

}  // namespace

Type Pack::infer(Builder&, const Values& in) const {
  Type type = {container, {std::ssize(in)}, in.empty() ? item : std::make_shared<const Type>(in[0].type())};
  for (const Value input : in) {
    expect_same_dtype(in[0], input);
    if (type.item) type.item = common_item(type.item, std::make_shared<const Type>(input.type()));
  }
  int depth = 0;
  for (const Type* inner = type.item.get(); inner != nullptr; inner = inner->item.get()) ++depth;
  expect(depth <= kMaxNesting, "sequences are nested more than {} deep", kMaxNesting);
  return type;
}

void Pack::eval(Eval& e) {
  // An input with no owner may lie in memory that the back end uses again.
  std::ranges::transform(e.inputs, e.output().elements<Tensor>().begin(),
                         [](const Tensor& item) { return item.owners() > 0 ? item : item.clone(); });
}

void Unpack::eval(Eval& e) {
  const std::span items = e.input(0).elements<Tensor>();
  expect(!items.empty(), "the {} is empty", e.input(0).dtype());
  e.yield(0, items[checked_index(widen<int64_t>(e.input(1))[0], std::ssize(items))]);
}

void JoinItems::eval(Eval& e) const {
  const std::span items = e.input(0).elements<Tensor>();
  Sizes shape;  // Of every item, but for a 0 on the axis.
  int64_t total = 0;
  for (const Tensor& item : items) {
    expect(item.dtype() == result.dtype && item.rank() + (is_new_axis ? 1 : 0) == result.rank(),
           "cannot join an item of {} into {}", type_of(item), result);
    Sizes own = item.shape();
    if (is_new_axis) own.insert(own.begin() + axis, 1);
    total = checked_add(total, std::exchange(own[axis], 0));
    if (shape.empty()) shape = own;
    expect(own == shape, "cannot join items of the shapes {} and {}", items[0].shape(), item.shape());
  }
  if (items.empty()) {
    for (const Dim& size : result.shape) shape.push_back(std::ranges::count(symbols, size) > 0 ? 0 : e(size));
  }
  shape[axis] = total;
  const Tensor joined(result.dtype, shape);
  const int64_t rows = product(std::span(shape).first(axis));
  for (int64_t row = 0, filled = 0; filled < joined.size(); ++row) {
    for (const Tensor& item : items) {
      const int64_t run = item.size() / rows;
      copy_elements(item, row * run, joined, std::exchange(filled, filled + run), run);
    }
  }
  e.yield(0, joined);
}

Value pack(Builder& b, const Values& items, DType container, std::shared_ptr<const Type> item) {
  return b.add(Pack{container, std::move(item)}, items);
}

Value item_at(Value container, Value position) {
  expect_container(container);
  position = cast(reshape(position, {}), DType::i64);
  const auto chosen = [&](const Values& items) {
    return items[checked_index(widen<int64_t>(evaluate(position))[0], std::ssize(items))];
  };
  const auto& item = container.type().item;
  if (container.as<Pack>() && (constant_of(position) || !item)) {
    expect(container.dim(0) != 0, "the {} is empty", container.dtype());
    return chosen(container.node->inputs);
  }
  if (!item) return chosen(evaluated_items(container));
  Type type = *item;
  Shape symbols = open_sizes(type.shape);
  return container.builder().add(Unpack{std::move(type), std::move(symbols)}, {container, position});
}

Value insert_item(Value sequence, Value item, Value position) { return splice(sequence, position, 0, {item}); }
Value replace_item(Value sequence, Value item, Value position) { return splice(sequence, position, 1, {item}); }
Value erase_item(Value sequence, Value position) { return splice(sequence, position, 1, {}); }

Value concat_items(Value sequence, int64_t axis) { return join_items(sequence, axis, false); }
Value stack_items(Value sequence, int64_t axis) { return join_items(sequence, axis, true); }

Value make_items(Builder& b, const Dim& count, const std::function<Value(Value position)>& make) {
  if (can_list(count)) {
    Values items;
    for (int64_t i = 0; i < count.value(); ++i) items.push_back(make(b.size(i)));
    return pack(b, items);
  }
  const auto one = [&](Value position, const Values&) { return Trip{{}, {pack(b, {make(position)})}}; };
  return flatten(loop(b, b.size(count), {}, {}, one)[0], 0, 2);
}

Type UnstackItems::infer(Builder&, const Values& in) {
  Type item = in[0].type();
  item.shape.erase(item.shape.begin());
  return {DType::sequence, {in[0].dim(0)}, std::make_shared<const Type>(std::move(item))};
}

Value UnstackItems::lower(Builder& b, const Values& in) {
  return reshape(make_items(b, in[0].dim(0), [&](Value position) { return gather(in[0], position, 0); }),
                 {in[0].dim(0)});
}

Value unstack_items(Value x, int64_t axis) {
  if (!can_list(x.dim(axis)) && is_numeric(x.dtype())) return x.builder().add(UnstackItems{}, {move_axis(x, axis, 0)});
  return make_items(x.builder(), x.dim(axis), [&](Value position) { return gather(x, position, axis); });
}

}  // namespace ferrule
