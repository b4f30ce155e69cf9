// Ways to make a sequence that copy none of its items.
#include <algorithm>
#include <array>

#include "backends/cpu/layers.h"
#include "core/elements.h"
#include "ops/movement.h"
#include "ops/sequence.h"
#include "ops/unstack.h"

namespace ferrule::cpu {
namespace {

/// `UnstackItems`, where the items are views of the input.
struct ViewItems {
  static constexpr std::string_view name = "view_items";

  static Type infer(Builder& b, const Values& in) { return UnstackItems::infer(b, in); }

  static void eval(Eval& e) {
    // An input with no owner may lie in memory that is used again.
    const auto whole = std::make_shared<const Tensor>(e.input(0).owners() > 0 ? e.input(0) : e.input(0).clone());
    const Sizes shape(whole->shape().begin() + 1, whole->shape().end());
    const std::byte* next = whole->data();
    for (Tensor& item : e.output().elements<Tensor>()) {
      item = Tensor::borrow(whole->dtype(), shape, next, whole);
      next += item.bytes();
    }
  }
};

/// Joins two sequences. The result has room to spare, and where a later one only adds to it, the two share their first
/// items. So a loop that appends takes linear time.
struct AppendItems {
  static constexpr std::string_view name = "append_items";
  Type type;

  Type infer(Builder&, const Values&) const { return type; }

  static void eval(Eval& e) {
    struct Room {
      std::weak_ptr<const Tensor> items;
      int64_t filled = 0;
    };
    thread_local std::array<Room, 8> rooms;  // The latest first. No other thread fills them.
    const Tensor& old = e.input(0);
    const int64_t count = old.size() + e.input(1).size();
    const auto holds_old = [&](const Room& room) {
      const auto items = room.items.lock();
      return items && items->data() == old.data() && room.filled == old.size();
    };
    const auto found = std::find_if(rooms.begin(), rooms.end() - 1, holds_old);
    std::shared_ptr<const Tensor> items = holds_old(*found) ? found->items.lock() : nullptr;
    if (!items || items->size() < count) {
      items = std::make_shared<const Tensor>(DType::sequence, Sizes{2 * count});
      copy_elements(old, 0, *items, 0, old.size());
    }
    copy_elements(e.input(1), 0, *items, old.size(), e.input(1).size());
    *found = {items, count};
    std::rotate(rooms.begin(), found, found + 1);
    e.yield(0, Tensor::borrow(DType::sequence, {count}, items->data(), items));
  }
};

}  // namespace

Value without_copying_items(Builder& b, const Node& node) {
  const Values& in = node.inputs;
  if (node.op.as<UnstackItems>()) return b.add(ViewItems{}, in);
  const bool appends = node.op.as<Concat>() && in.size() == 2 && in[1].as<Pack>() && in[1].dtype() == DType::sequence;
  // A sequence that was added to itself would then keep itself alive.
  const bool is_flat = appends && std::ranges::none_of(in[1].node->inputs, is_container, &Value::dtype);
  return is_flat ? b.add(AppendItems{node.type()}, in) : Value();
}

}  // namespace ferrule::cpu
