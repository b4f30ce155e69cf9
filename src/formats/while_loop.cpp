#include "formats/while_loop.h"

#include <algorithm>

#include "formats/dense_list.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/scatter.h"

namespace ferrule {
namespace {

/// A while loop that finds the cheapest way to carry each of its variables.
class WhileLoop {
 public:
  WhileLoop(const Values& initial, const std::vector<bool>& is_fixed, const LoopStep& condition, const LoopStep& body)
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
      const Variable& variable = variables_[i];
      Value rows = *scanned++;
      if (!variable.growing_item) {
        const Value rest = narrow(variable.initial, 0, rows.dim(0), variable.initial.dim(0) - rows.dim(0));
        if (rest.dim(0) != 0) rows = concat({rows, rest}, 0);
      }
      state[i] = variable.is_dense ? list_of(rows) : rows;
    }
    return state;
  }

 private:
  enum class Kind : uint8_t {
    fixed,    ///< Read from outside.
    plain,    ///< Carried as it is.
    counter,  ///< The number of the trip.
    scanned,  ///< It only gets row i on trip i. The rows are collected, which copies each once.
  };

  struct Variable {
    Kind kind;
    Value initial;
    bool is_dense = false;  ///< Whether it is a list that is held as one tensor, as `initial` is then.
    /// Of a list that starts empty and gets items of one shape.
    std::shared_ptr<const Type> growing_item = {};

    bool is_carried() const { return kind == Kind::plain; }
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
      state.push_back(variable.is_dense ? list_of(value) : value);
    }
    return state;
  }

  Trip trip(Value number, const Values& carried) const {
    const Values state = state_of(number, carried);
    Values next = body_(state);
    expect(next.size() == state.size(), "the loop has {} variables, but its body gives {}", state.size(), next.size());
    Trip trip;
    for (size_t i = 0; i < next.size(); ++i) {
      const Variable& variable = variables_[i];
      if (variable.kind == Kind::fixed) next[i] = variable.initial;
      if (variable.kind == Kind::scanned && next[i].as<GrowAndWrite>()) {
        trip.scanned.push_back(next[i].operand(2));
        continue;
      }
      const Value value = variable.is_dense ? rows_of(next[i], *state[i].type().item) : next[i];
      if (variable.is_carried()) trip.carried.push_back(value);
      if (variable.kind != Kind::scanned) continue;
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
      const bool has_one_shape = std::ranges::count(item.shape, -1) == 0;
      if (has_one_shape && types[i].shape == list.initial.shape()) {
        list = {Kind::plain, rows_of(list.initial, item), true};
      } else {
        if (has_one_shape && list.initial.dim(0) == 0) list.growing_item = types[i].item;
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
    Values counts;  // The counters' next values.
    for (size_t i = 0; i < places.size(); ++i) {
      const bool starts_at_zero = scalar_of(variables_[places[i]].initial) == 0 && in[i].rank() == 0;
      if (starts_at_zero && is_signed_integer(in[i].dtype()) && is_binary(out[i], Binary::Kind::add) &&
          out[i].operand(0) == in[i] && scalar_of(out[i].operand(1)) == 1 && out[i].rank() == 0) {
        variables_[places[i]].kind = Kind::counter;
        counts.push_back(out[i]);
      }
    }
    bool keeps_types = true;
    for (size_t i = 0; i < places.size(); ++i) {
      Variable& variable = variables_[places[i]];
      const size_t index = std::ranges::find(in, written_index(variable, in[i], out[i])) - in.begin();
      if (index < places.size() && variables_[places[index]].kind == Kind::counter) {
        variable.kind = Kind::scanned;
        if (!variable.growing_item) continue;
        variable.initial = blank_rows(b_, 0, *variable.growing_item);
        variable.is_dense = true;
      } else {
        keeps_types &= in[i].type() == out[i].type();
      }
    }
    if (keeps_types) trips_ = trips_of(out.back(), counts, trial);
    for (Variable& variable : variables_) {
      if (variable.kind == Kind::counter && !trips_) variable.kind = Kind::plain;  // Its last value may be read.
    }
  }

  /// Where a trip writes a row of a variable, if it does nothing else with it.
  static Value written_index(const Variable& variable, Value in, Value out) {
    const auto* rows = out.as<Scatter>();
    const bool writes = rows != nullptr ? rows->axis == 0 && !rows->reduction
                                        : variable.growing_item && out.as<GrowAndWrite>() != nullptr;
    const bool is_unread = result_of(in).readers == 1 && result_of(out).readers == 1;
    return writes && is_unread && out.operand(0) == in ? out.operand(1) : Value();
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
  const LoopStep& condition_;
  const LoopStep& body_;
  Value starts_;
  Value trips_;  ///< If that is known before the loop starts.
  std::vector<Variable> variables_;
};

}  // namespace

Value to_bool(Value x) { return cast(x.rank() == 0 ? x : x.builder().size(product(x.shape())), DType::boolean); }

Values while_loop(const Values& initial, const std::vector<bool>& is_fixed, const LoopStep& condition,
                  const LoopStep& body) {
  expect(!initial.empty(), "the loop has no variables");
  return WhileLoop(initial, is_fixed, condition, body).run();
}

}  // namespace ferrule
