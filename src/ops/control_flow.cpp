#include "ops/control_flow.h"

#include <algorithm>

#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/items.h"
#include "ops/movement.h"

namespace ferrule {
namespace {

using TripBuilder = std::function<Trip(Value, const Values&)>;

constexpr int64_t kMostUnrolled = 4096;
// A formula that takes more steps than this to search counts as one that changes.
constexpr int kLongestSearch = 1000;

/// Thrown by a loop's body that differs from trip to trip in more than sizes.
struct NeedsUnrolling {};

Value as_scalar(Value x, DType dtype) { return cast(reshape(x, {}), dtype); }
bool is_true(const Tensor& scalar) { return *scalar.data() != std::byte{0}; }

/// The symbols that get their values inside a body, and so mean nothing outside one run of it.
class InnerSymbols {
 public:
  explicit InnerSymbols(const Graph& body, Shape parameters = {}) : symbols_(std::move(parameters)) {
    for (const auto& node : body.nodes) std::ranges::copy(node->op->defines(), std::back_inserter(symbols_));
  }

  bool occur_in(const Dim& size) const {
    Shape open = {size};
    for (int steps = 0; !open.empty() && !symbols_.empty(); ++steps) {
      const Dim part = std::move(open.back());
      open.pop_back();
      if (part.is_constant()) continue;
      if (steps > kLongestSearch || std::ranges::count(symbols_, part) > 0) return true;
      if (part.is_symbol()) continue;
      const Dim::Step step = part.last_step();
      open.insert(open.end(), {step.a, step.b});
    }
    return false;
  }

  /// The type of a container's items as it is seen from outside.
  std::shared_ptr<const Type> hide(const std::shared_ptr<const Type>& item) const {
    if (!item) return nullptr;
    Type outer = {item->dtype, item->shape, hide(item->item)};
    std::ranges::replace_if(outer.shape, [&](const Dim& size) { return occur_in(size); }, -1);
    return std::make_shared<const Type>(std::move(outer));
  }

 private:
  Shape symbols_;
};

bool have_same_ranks(const Type& a, const Type& b) {
  return a.rank() == b.rank() && (!a.item || !b.item || have_same_ranks(*a.item, *b.item));
}

/// Throws `NeedsInputs` for what a body needs, with the values that it captured traced back to this graph's inputs.
[[noreturn]] void throw_outward(const Builder& b, const NeedsInputs& inner) {
  NeedsInputs outer = inner;
  for (const auto& node : b.nodes()) {
    for (const Value value : node->outputs()) {
      if (name_of(value).empty() || std::ranges::count(inner.values, name_of(value)) == 0) continue;
      try {
        evaluate(value);
      } catch (const NeedsInputs& needs) {
        outer.values.insert(outer.values.end(), needs.values.begin(), needs.values.end());
      }
    }
  }
  throw outer;  // NOLINT(misc-throw-by-value-catch-by-reference)
}

/// The node for two bodies, unless their results differ in rank.
std::optional<If> join_branches(const Graph& yes, const Graph& no) {
  expect(yes.outputs.size() == no.outputs.size(), "the branches have {} and {} outputs", yes.outputs.size(),
         no.outputs.size());
  const InnerSymbols in_yes(yes);
  const InnerSymbols in_no(no);
  If op;
  for (size_t i = 0; i < yes.outputs.size(); ++i) {
    Type type = yes.outputs[i].type();
    const Type& other = no.outputs[i].type();
    expect(type.dtype == other.dtype, "the branches give {} and {}", type, other);
    if (!have_same_ranks(type, other)) return std::nullopt;
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (type.shape[axis] != other.shape[axis]) type.shape[axis] = op.symbols.emplace_back(Dim::symbol());
    }
    type.item = common_item(in_yes.hide(type.item), in_no.hide(other.item));
    op.results.push_back(std::move(type));
  }
  return op;
}

Trip checked_trip(const TripBuilder& body, Value number, const Values& carried) {
  Trip trip = body(number, carried);
  expect(trip.carried.size() == carried.size(), "the loop carries {} values, but its body gives {}", carried.size(),
         trip.carried.size());
  for (size_t i = 0; i < carried.size(); ++i) {
    expect(trip.carried[i].dtype() == carried[i].dtype(), "the loop's body turns {} into {}", carried[i].type(),
           trip.carried[i].type());
  }
  Builder& b = number.builder();
  trip.condition = trip.condition ? as_scalar(trip.condition, DType::boolean) : b.scalar(DType::boolean, 1);
  return trip;
}

Values unroll(Builder& b, Value trips, Value condition, Values carried, const TripBuilder& body) {
  const int64_t most = widen<int64_t>(evaluate(trips))[0];
  std::vector<Values> scanned;
  int64_t done = 0;
  for (; done < most && is_true(evaluate(condition)); ++done) {
    expect(done < kMostUnrolled, "a loop whose body changes from trip to trip may make at most {} trips", done);
    Trip trip = checked_trip(body, b.size(done), carried);
    scanned.resize(trip.scanned.size());
    for (size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(trip.scanned[i]);
    carried = std::move(trip.carried);
    condition = trip.condition;
  }
  for (const Values& parts : scanned) carried.push_back(stack(parts, 0));
  if (done > 0) return carried;
  const Closure unused = b.body({}, [&](const Values&) { return checked_trip(body, b.size(0), carried).scanned; });
  const InnerSymbols inner(*unused.graph);
  for (const Value part : unused.graph->outputs) {
    Shape shape = {0};
    for (const Dim& size : part.shape()) shape.push_back(inner.occur_in(size) ? 0 : max(size, 0));
    carried.push_back(broadcast_to(b.constant(Tensor(part.dtype(), Sizes(shape.size()))), shape));
  }
  return carried;
}

/// Builds a loop's body again and again, until the types of its parameters hold for every trip.
class LoopBody {
 public:
  LoopBody(Builder& b, const Values& initial, const TripBuilder& body) : parameters_(types_of(initial)) {
    parameters_.insert(parameters_.begin(), Type{DType::i64, {}});
    do {
      closure = b.body(parameters_, [&](const Values& arguments) { return build(body, arguments); });
    } while (loosen());
  }

  /// The node, given the number of trips if that is known beforehand.
  Loop node(const std::optional<Dim>& trips) const {
    const InnerSymbols inner(*closure.graph, changing_);
    Loop op = {parameters_.size() - 1, Types(parameters_.begin() + 1, parameters_.end()), {}};
    const auto open = [&] { return op.symbols.emplace_back(Dim::symbol()); };
    for (Type& type : op.results) {
      for (Dim& size : type.shape) size = inner.occur_in(size) ? open() : size;
    }
    for (const Value scanned : std::span(closure.graph->outputs).subspan(parameters_.size())) {
      const Dim count = op.results.size() > op.carried ? op.results.back().shape[0] : trips ? *trips : open();
      Type type = {scanned.dtype(), {count}, inner.hide(scanned.type().item)};
      for (const Dim& size : scanned.shape()) type.shape.push_back(inner.occur_in(size) ? open() : max(size, 0));
      op.results.push_back(std::move(type));
    }
    return op;
  }

  Closure closure;

 private:
  Values build(const TripBuilder& body, const Values& arguments) const {
    try {
      const Trip trip = checked_trip(body, arguments[0], Values(arguments.begin() + 1, arguments.end()));
      Values outputs = {trip.condition};
      outputs.insert(outputs.end(), trip.carried.begin(), trip.carried.end());
      outputs.insert(outputs.end(), trip.scanned.begin(), trip.scanned.end());
      return outputs;
    } catch (const NeedsInputs& needs) {
      const auto is_needed = [&](Value argument) { return std::ranges::count(needs.values, name_of(argument)) > 0; };
      if (needs.values.empty() ? !changing_.empty() : std::ranges::any_of(arguments, is_needed)) throw NeedsUnrolling{};
      throw;
    }
  }

  /// Opens the parameters' sizes that the body changes, and tells whether there were any.
  bool loosen() {
    const InnerSymbols inner(*closure.graph, changing_);
    const Types before = parameters_;
    for (size_t i = 1; i < parameters_.size(); ++i) {
      Type& type = parameters_[i];
      const Type& next = closure.graph->outputs[i].type();
      if (!have_same_ranks(type, next)) throw NeedsUnrolling{};
      for (int axis = 0; axis < type.rank(); ++axis) {
        Dim& size = type.shape[axis];
        if (size != next.shape[axis] && std::ranges::count(changing_, size) == 0)
          size = changing_.emplace_back(Dim::symbol());
      }
      type.item = common_item(type.item, inner.hide(next.item));
    }
    return parameters_ != before;
  }

  Types parameters_;
  Shape changing_;
};

/// The values that one result has scanned so far, one after another.
struct Stack {
  Sizes part;
  Tensor room = {};
  int64_t filled = 0;

  /// The room is for `expected` values, and doubles whenever that turns out to be too few.
  void push(const Tensor& value, int64_t expected) {
    if (!room) part = value.shape();
    expect(value.shape() == part, "a scanned value changes its shape from {} to {}", part, value.shape());
    if (filled + value.size() > room.size()) {
      const Tensor old = room;
      room = Tensor(value.dtype(), {old ? 2 * filled : checked_mul(expected, value.size())});
      if (old) copy_elements(old, 0, room, 0, filled);
    }
    copy_elements(value, 0, room, std::exchange(filled, filled + value.size()), value.size());
  }
};

}  // namespace

void If::eval(Eval& e) {
  const Tensors results = e.call(is_true(e.input(0)) ? 0 : 1, {});
  for (size_t i = 0; i < results.size(); ++i) e.yield(i, results[i]);
}

void Loop::eval(Eval& e) const {
  const int64_t most = widen<int64_t>(e.input(0))[0];
  Tensors state(e.inputs.begin() + 1, e.inputs.begin() + 2 + static_cast<ptrdiff_t>(carried));
  std::vector<Stack> stacks;
  for (const Type& type : std::span(results).subspan(carried)) stacks.push_back({Sizes(type.rank() - 1)});
  const bool is_counted = !stacks.empty() && std::ranges::count(symbols, results.back().shape[0]) == 0;
  Tensor number;
  int64_t trips = 0;
  for (; trips < most && is_true(state[0]); ++trips) {
    if (number.owners() != 1) number = Tensor(DType::i64, {});  // Unless the last trip passed it on, it serves again.
    number.elements<int64_t>()[0] = trips;
    state[0] = number;
    state = e.call(0, std::move(state));
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push(state[1 + carried + i], is_counted ? most : 1);
    state.resize(1 + carried);
  }
  for (size_t i = 0; i < carried; ++i) e.yield(i, state[1 + i]);
  for (size_t i = 0; i < stacks.size(); ++i) {
    const auto& [part, room, filled] = stacks[i];
    const Shape& shape = results[carried + i].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (std::ranges::count(symbols, shape[axis]) > 0) e.define(shape[axis], axis == 0 ? trips : part[axis - 1]);
    }
    if (filled == room.size()) {
      e.yield(carried + i, room.reshaped(e(shape)));
    } else if (const Tensor& out = e.output(carried + i); room) {
      copy_elements(room, 0, out, 0, filled);
    }
  }
}

Values branch(Value condition, const std::function<Values()>& yes, const std::function<Values()>& no) {
  Builder& b = condition.builder();
  condition = as_scalar(condition, DType::boolean);
  const auto inline_known = [&] { return is_true(evaluate(condition)) ? yes() : no(); };
  if (condition.node->is_constant) return inline_known();

  const Sources sources = b.sources;
  std::vector<Closure> bodies;
  for (const auto* side : {&yes, &no}) {
    try {
      bodies.push_back(b.body({}, [&](const Values&) { return (*side)(); }));
    } catch (const NeedsInputs& needs) {
      throw_outward(b, needs);
    } catch (const Error& error) {
      b.sources = sources;
      b.require_equal(b.read_sizes(condition)[0], side == &yes ? 0 : 1, error.what());
      return side == &yes ? no() : yes();
    }
  }
  b.sources = sources;
  const std::optional<If> op = join_branches(*bodies[0].graph, *bodies[1].graph);
  return op ? b.add_node(*op, {condition}, bodies) : inline_known();
}

Values loop(Builder& b, Value trips, Value condition, const Values& initial, const TripBuilder& body) {
  const Sources sources = b.sources;
  const Value most = trips ? as_scalar(trips, DType::i64) : b.size(INT64_MAX);
  condition = condition ? as_scalar(condition, DType::boolean) : b.scalar(DType::boolean, 1);
  try {
    const LoopBody built(b, initial, body);
    b.sources = sources;
    const Graph& graph = *built.closure.graph;
    const bool scans = graph.outputs.size() > 1 + initial.size();
    std::optional<Dim> count;
    if (scans && scalar_of(condition) == 1 && scalar_of(graph.outputs[0]) == 1) count = max(b.read_sizes(most)[0], 0);
    Values inputs = {most, condition};
    inputs.insert(inputs.end(), initial.begin(), initial.end());
    return b.add_node(built.node(count), inputs, {built.closure});
  } catch (const NeedsInputs& needs) {
    throw_outward(b, needs);
  } catch (const NeedsUnrolling&) {
    b.sources = sources;
    return unroll(b, most, condition, initial, body);
  }
}

Values loop_over(const Values& inputs, const Values& initial,
                 const std::function<Trip(const Values& slices, const Values& carried)>& body) {
  expect(!inputs.empty(), "there is nothing to loop over");
  Builder& b = inputs[0].builder();
  for (const Value input : inputs)
    b.require_equal(input.dim(0), inputs[0].dim(0), "the scanned inputs differ in length");
  return loop(b, b.size(inputs[0].dim(0)), {}, initial, [&](Value number, const Values& carried) {
    Values slices;
    for (const Value input : inputs) slices.push_back(gather(input, number, 0));
    return body(slices, carried);
  });
}

}  // namespace ferrule
