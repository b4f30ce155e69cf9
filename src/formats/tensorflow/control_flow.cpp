#include "formats/tensorflow/control_flow.h"

#include <algorithm>

#include "formats/tensorflow/lists.h"
#include "formats/tensorflow/table.h"
#include "formats/tensorflow/translator.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/scatter.h"

namespace ferrule::tensorflow {
namespace {

/// A scalar is true if it is not zero, and any other tensor if it is not empty.
Value to_bool(Value x) { return cast(x.rank() == 0 ? x : x.builder().size(product(x.shape())), DType::boolean); }

/// A while loop that finds the cheapest way to carry each of its variables.
class WhileLoop {
 public:
  WhileLoop(const Values& initial, const std::vector<bool>& is_fixed, const Step& condition, const Step& body)
      : b_(initial[0].builder()), condition_(condition), body_(body), starts_(truth(condition(initial))) {
    for (size_t i = 0; i < initial.size(); ++i)
      variables_.push_back({is_fixed[i] ? Kind::fixed : Kind::plain, initial[i]});
    try {
      if (std::ranges::any_of(variables_, &Variable::is_carried_list)) find_item_types();
      find_patterns();
    } catch (const NeedsInputs&) {
      return;  // `loop` will unroll the body, or ask for the inputs in the terms of the outer graph.
    }
  }

  Values run() const {
    const Values results = loop(b_, trips_, trips_ ? Value() : starts_, carried(),
                                [&](Value number, const Values& values) { return trip(number, values); });
    Values state = state_of(trips_ ? maximum(trips_, 0) : Value(), results);
    auto scanned = results.begin() + std::ssize(carried());
    for (size_t i = 0; i < state.size(); ++i) {
      if (variables_[i].kind != Kind::scanned) continue;
      const auto [written, all] = std::pair(*scanned++, variables_[i].initial);
      const Value rest = narrow(all, 0, written.dim(0), all.dim(0) - written.dim(0));
      state[i] = list_of(rest.dim(0) == 0 ? written : concat({written, rest}, 0));
    }
    return state;
  }

 private:
  enum class Kind : uint8_t {
    fixed,    ///< Read from outside.
    plain,    ///< Carried as it is.
    counter,  ///< The number of the trip.
    dense,    ///< A list, carried as one tensor.
    scanned,  ///< A list that only gets item i on trip i: collected, which copies each item once.
  };

  struct Variable {
    Kind kind;
    Value initial;  ///< For a dense or scanned list, the tensor.

    bool is_carried() const { return kind == Kind::plain || kind == Kind::dense; }
    bool is_carried_list() const { return is_carried() && initial.dtype() == DType::sequence; }
  };

  Values carried() const {
    Values values;
    for (const Variable& variable : variables_) {
      if (variable.is_carried()) values.push_back(variable.initial);
    }
    return values;
  }

  Values state_of(Value number, const Values& carried) const {
    Values state;
    for (auto next = carried.begin(); const Variable& variable : variables_) {
      Value value = variable.is_carried() ? *next++ : variable.initial;
      if (variable.kind == Kind::counter) value = cast(number, value.dtype());
      state.push_back(variable.kind >= Kind::dense ? list_of(value) : value);
    }
    return state;
  }

  Trip trip(Value number, const Values& carried) const {
    const Values state = state_of(number, carried);
    Values next = body_(state);
    expect(next.size() == state.size(), "the loop has {} variables, but its body gives {}", state.size(), next.size());
    Trip trip;
    for (size_t i = 0; i < next.size(); ++i) {
      const auto& [kind, initial] = variables_[i];
      if (kind == Kind::fixed) next[i] = initial;
      const Value value = kind >= Kind::dense ? rows_of(next[i], *state[i].type().item) : next[i];
      if (variables_[i].is_carried()) trip.carried.push_back(value);
      if (kind != Kind::scanned) continue;
      trip.scanned.push_back(value.as<Scatter>() ? value.operand(2) : gather(value, number, 0));
    }
    if (!trips_) trip.condition = truth(condition_(next));
    return trip;
  }

  /// A trial shows what the lists come to hold. Those that keep their length and one item shape become dense.
  void find_item_types() {
    Types types;
    b_.body({}, [&](const Values&) {
      types = types_of(run());
      return Values();
    });
    for (size_t i = 0; i < types.size(); ++i) {
      Variable& list = variables_[i];
      if (!list.is_carried_list() || !types[i].item) continue;
      const Type& item = *types[i].item;
      if (types[i].shape == list.initial.shape() && std::ranges::count(item.shape, -1) == 0) {
        list = {Kind::dense, rows_of(list.initial, item)};
      } else {
        list.initial = with_items(list.initial, item);
      }
    }
  }

  /// Looks in a trial of the body for counters, for lists that are only written at them, and for a count of trips.
  void find_patterns() {
    std::vector<size_t> places;  // Of the carried variables.
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (variables_[i].is_carried()) places.push_back(i);
    }
    const Closure trial = b_.body(types_of(carried()), [&](const Values& values) {
      Trip outputs = trip({}, values);
      outputs.carried.push_back(outputs.condition);
      return outputs.carried;
    });
    const auto [in, out] = std::pair(trial.graph->inputs, trial.graph->outputs);
    bool keeps_types = true;
    Values counts;  // The counters' next values.
    for (size_t i = 0; i < places.size(); ++i) {
      keeps_types &= in[i].type() == out[i].type();
      const bool starts_at_zero = scalar_of(variables_[places[i]].initial) == 0 && in[i].rank() == 0;
      if (starts_at_zero && is_signed_integer(in[i].dtype()) && is_binary(out[i], Binary::Kind::add) &&
          out[i].operand(0) == in[i] && scalar_of(out[i].operand(1)) == 1 && out[i].rank() == 0) {
        variables_[places[i]].kind = Kind::counter;
        counts.push_back(out[i]);
      }
    }
    for (size_t i = 0; i < places.size(); ++i) {
      if (variables_[places[i]].kind != Kind::dense || !out[i].as<Scatter>() || out[i].operand(0) != in[i]) continue;
      const size_t index = std::ranges::find(in, out[i].operand(1)) - in.begin();
      const bool is_unread = result_of(in[i]).readers == 1 && result_of(out[i]).readers == 1;
      if (is_unread && index < places.size() && variables_[places[index]].kind == Kind::counter) {
        variables_[places[i]].kind = Kind::scanned;
      }
    }
    if (keeps_types) trips_ = trips_of(out.back(), counts, trial);
    for (Variable& variable : variables_) {
      if (variable.kind == Kind::counter && !trips_) variable.kind = Kind::plain;  // Its last value may be read.
    }
  }

  /// The int64 number of trips, if the condition only holds counters below limits that the loop does not change.
  Value trips_of(Value condition, const Values& counts, const Closure& trial, int depth = 0) const {
    if (is_binary(condition, Binary::Kind::bit_and) && depth < 2) {
      const Value first = trips_of(condition.operand(0), counts, trial, depth + 1);
      const Value second = trips_of(condition.operand(1), counts, trial, depth + 1);
      return first && second ? minimum(first, second) : Value();
    }
    if (!is_binary(condition, Binary::Kind::less) || std::ranges::count(counts, condition.operand(0)) == 0) return {};
    const Value limit = condition.operand(1);
    const std::span captured = std::span(trial.graph->inputs).last(trial.captures.size());
    const size_t capture = std::ranges::find(captured, limit) - captured.begin();
    if (capture < captured.size()) return cast(trial.captures[capture], DType::i64);
    const bool has_own_sizes =
        std::ranges::any_of(trial.graph->nodes, [](const auto& node) { return !node->op->defines().empty(); });
    const std::optional<Shape> known = known_elements(limit);
    return known && (is_constant(*known) || !has_own_sizes) ? b_.size(known->at(0)) : Value();
  }

  static bool is_binary(Value value, Binary::Kind kind) {
    return value.as<Binary>() && value.as<Binary>()->kind == kind;
  }

  static Value truth(const Values& condition) {
    expect(condition.size() == 1, "the loop's condition gives {} values", condition.size());
    return to_bool(condition[0]);
  }

  Builder& b_;
  const Step& condition_;
  const Step& body_;
  Value starts_;
  Value trips_;  ///< If that is known before the loop starts.
  std::vector<Variable> variables_;
};

Values choose_from(int first, Value selector, int sides, const std::function<Values(int)>& build) {
  if (first == sides - 1) return build(first);
  return branch(
      is_equal(selector, first), [&] { return build(first); },
      [&] { return choose_from(first + 1, selector, sides, build); });
}

Results call_one_of(NodeReader& n, Value selector, const Attributes::Texts& functions) {
  expect(!functions.empty(), "there is no branch");
  n.dismiss({"output_shapes"});
  const Values arguments(n.inputs.begin() + 1, n.inputs.end());
  return choose(selector, static_cast<int>(functions.size()),
                [&](int side) { return n.translator.call(functions[side], arguments); });
}

Results call_while(NodeReader& n) {
  n.dismiss({"output_shapes", "parallel_iterations"});
  const auto [condition, body] = std::pair(n.text("cond"), n.text("body"));
  const Function& function = n.translator.function(body).function();
  std::vector<bool> is_fixed(n.inputs.size());
  for (size_t i = 0; i < std::min({is_fixed.size(), function.results.size(), function.parameters.size()}); ++i) {
    is_fixed[i] = function.origin(function.results[i]) == Endpoint{function.parameters[i]};
  }
  return repeat(
      n.inputs, is_fixed, [&](const Values& state) { return n.translator.call(condition, state); },
      [&](const Values& state) { return n.translator.call(body, state); });
}

Results pass_on(NodeReader& n) {
  n.dismiss({"frame_name", "is_constant", "parallel_iterations"});
  return n.input(0);
}

constexpr Row kRows[] = {
    {"Case StatelessCase", [](NodeReader& n) { return call_one_of(n, n.input(0, 0), n.texts("branches")); }},
    {"If StatelessIf",
     [](NodeReader& n) { return call_one_of(n, to_bool(n.input(0)), {n.text("else_branch"), n.text("then_branch")}); }},
    {"PartitionedCall StatefulPartitionedCall",
     [](NodeReader& n) -> Results {
       n.dismiss({"config", "config_proto", "executor_type"});
       return n.translator.call(n.text("f"), n.inputs);
     }},
    {"While StatelessWhile", call_while},

    // These have their meaning together, in `Dataflow`. Within a region they pass their input on.
    {"Enter Exit LoopCond NextIteration _SwitchN", pass_on},
    {"Merge", pass_on, "output value_index"},
    {"Switch", pass_on, "output_false output_true"},
    // These have no outputs, so nothing needs them.
    {"Assert NoOp", [](NodeReader&) -> Results { fail("the node has no outputs"); }},
};

}  // namespace

Values choose(Value selector, int sides, const std::function<Values(int)>& build) {
  if (selector.dtype() != DType::boolean) return choose_from(0, selector, sides, build);
  expect(sides == 2, "a boolean cannot choose among {} branches", sides);
  return branch(selector, [&] { return build(1); }, [&] { return build(0); });
}

Values repeat(const Values& initial, const std::vector<bool>& is_fixed, const Step& condition, const Step& body) {
  expect(!initial.empty(), "the loop has no variables");
  return WhileLoop(initial, is_fixed, condition, body).run();
}

Rows control_flow_rows() { return kRows; }

}  // namespace ferrule::tensorflow
