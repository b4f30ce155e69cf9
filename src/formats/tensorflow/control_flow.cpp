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
    if (std::ranges::none_of(variables_, &Variable::is_carried_list)) return;
    try {
      find_item_types();
      find_scans();
    } catch (const NeedsInputs&) {
      return;  // `loop` will unroll the body, or ask for the inputs in the terms of the outer graph.
    }
  }

  Values run() const {
    const Values results = loop(b_, {}, starts_, carried(), [&](Value, const Values& values) { return trip(values); });
    Values state = state_of(results);
    auto scanned = results.begin() + std::ssize(carried());
    for (size_t i = 0; i < state.size(); ++i) {
      if (variables_[i].kind != Kind::scanned) continue;
      const auto [written, all] = std::pair(*scanned++, variables_[i].initial);
      state[i] = list_of(concat({written, narrow(all, 0, written.dim(0), all.dim(0) - written.dim(0))}, 0));
    }
    return state;
  }

 private:
  enum class Kind : uint8_t {
    fixed,    ///< Read from outside.
    plain,    ///< Carried as it is.
    dense,    ///< A list, carried as one tensor.
    scanned,  ///< A list that only gets item i on trip i: collected, which copies each item once.
  };

  struct Variable {
    Kind kind;
    Value initial;       ///< For a dense or scanned list, the tensor.
    size_t counter = 0;  ///< For a scanned list, the variable that counts the trips.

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

  Values state_of(const Values& carried) const {
    Values state;
    for (auto next = carried.begin(); const Variable& variable : variables_) {
      const Value value = variable.is_carried() ? *next++ : variable.initial;
      state.push_back(variable.kind >= Kind::dense ? list_of(value) : value);
    }
    return state;
  }

  Trip trip(const Values& carried) const {
    const Values state = state_of(carried);
    Values next = body_(state);
    expect(next.size() == state.size(), "the loop has {} variables, but its body gives {}", state.size(), next.size());
    Trip trip;
    for (size_t i = 0; i < next.size(); ++i) {
      const auto& [kind, initial, counter] = variables_[i];
      if (kind == Kind::fixed) next[i] = initial;
      const Value value = kind >= Kind::dense ? rows_of(next[i], *state[i].type().item) : next[i];
      if (variables_[i].is_carried()) trip.carried.push_back(value);
      if (kind != Kind::scanned) continue;
      trip.scanned.push_back(value.as<Scatter>() ? value.operand(2) : gather(value, state[counter], 0));
    }
    trip.condition = truth(condition_(next));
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

  void find_scans() {
    std::vector<size_t> places;  // Of the carried variables.
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (variables_[i].is_carried()) places.push_back(i);
    }
    const Closure trial = b_.body(types_of(carried()), [&](const Values& values) {
      Trip outputs = trip(values);
      outputs.carried.push_back(outputs.condition);
      return outputs.carried;
    });
    const auto [in, out] = std::pair(trial.graph->inputs, trial.graph->outputs);
    const auto counts_trips = [&](size_t i) {
      const auto* step = out[i].as<Binary>();
      return step != nullptr && step->kind == Binary::Kind::add && out[i].operand(0) == in[i] &&
             scalar_of(out[i].operand(1)) == 1 && scalar_of(variables_[places[i]].initial) == 0;
    };
    for (size_t i = 0; i < places.size(); ++i) {
      if (variables_[places[i]].kind != Kind::dense || !out[i].as<Scatter>() || out[i].operand(0) != in[i]) continue;
      const size_t counter = std::ranges::find(in, out[i].operand(1)) - in.begin();
      const bool is_unread = result_of(in[i]).readers == 1 && result_of(out[i]).readers == 1;
      if (is_unread && counter < places.size() && in[counter].rank() == 0 && counts_trips(counter)) {
        variables_[places[i]].kind = Kind::scanned;
        variables_[places[i]].counter = places[counter];
      }
    }
  }

  static Value truth(const Values& condition) {
    expect(condition.size() == 1, "the loop's condition gives {} values", condition.size());
    return to_bool(condition[0]);
  }

  Builder& b_;
  const Step& condition_;
  const Step& body_;
  Value starts_;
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
