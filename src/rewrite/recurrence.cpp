#include "rewrite/recurrence.h"

#include <algorithm>

#include "ops/activation.h"
#include "ops/control_flow.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/recurrent.h"
#include "rewrite/pattern.h"

namespace ferrule {
namespace {

using Cell = Recurrent::Cell;

/// The longest formula that is followed.
constexpr int kMostSteps = 256;

/// The matrix that a value is some columns of, and the first of those.
std::pair<Value, Dim> whole_of(Value value) {
  const auto* op = value.as<Slice>();
  const bool is_columns =
      op != nullptr && op->steps == Shape{1, 1} && op->sizes[0] == value.operand(0).dim(0) && is_constant(op->starts);
  return is_columns ? std::pair(value.operand(0), op->starts[1]) : std::pair(value, Dim(0));
}

/// Several gates may go through one function before they are split.
std::optional<GateFunction> function_of(Value gate) {
  using enum GateFunction::Kind;
  const Value value = whole_of(gate).first;
  if (const auto* op = value.as<Unary>()) {
    if (op->kind == Unary::Kind::sigmoid) return GateFunction{sigmoid};
    if (op->kind == Unary::Kind::tanh) return GateFunction{tanh};
  } else if (const auto* activation = value.as<Activation>()) {
    if (*activation == Activation{Activation::Kind::clamp, 0, HUGE_VAL}) return GateFunction{relu};
    if (activation->kind == Activation::Kind::hard_sigmoid)
      return GateFunction{hard_sigmoid, activation->alpha, activation->beta};
  }
  return std::nullopt;
}

bool have_one_function(Value first, Value second) {
  const auto [a, b] = std::pair(function_of(first), function_of(second));
  return a && b && a->kind == b->kind && a->alpha == b->alpha && a->beta == b->beta;
}

/// If `value` is `factor` times something, that.
Value other_factor(Value value, Value factor) {
  if (value.as<Binary>() == nullptr || value.as<Binary>()->kind != Binary::Kind::mul) return {};
  return value.operand(0) == factor ? value.operand(1) : value.operand(1) == factor ? value.operand(0) : Value();
}

bool is_zero(Value value) { return scalar_of(value.as<Broadcast>() ? value.operand(0) : value) == 0; }

Pattern exactly(Value value) {
  return {[value](Value other) { return other == value; }, {}};
}

/// What goes into a gate: x·input_weights + hidden·hidden_weights + bias + rest. The weights and the bias are values
/// outside the loop, and any part may be absent.
struct Sum {
  Value input_weights = {};
  Value hidden = {};
  Value hidden_weights = {};
  Value bias = {};
  Value rest = {};
};

/// Reads the body of a loop as one cell, given which of its carried values is the hidden state.
class CellReader {
 public:
  CellReader(Builder& b, const Node& loop, size_t hidden)
      : b_(b), loop_(loop), body_(*loop.bodies[0].graph), hidden_(hidden), width_(parameter(hidden).dim(1)) {}

  /// The results of the loop, or none.
  Values read(const Dim& trips) {
    const size_t carried = loop_.op.as<Loop>()->carried;
    for (size_t cell = 0; cell < carried && !is_read(); ++cell) read_lstm(cell);
    if (!is_read()) read_gru();
    if (!is_read()) read_plain();
    for (size_t i = 0; i < loop_.results.size(); ++i) {
      if (!is_read() || (i != cell_ && !is_output(next(i)))) return {};
    }
    in_.x = narrow(in_.x, 0, 0, trips);
    in_.hidden = initial(hidden_);
    const Values layer = recurrent(in_, op_);
    Values results;
    for (size_t i = 0; i < loop_.results.size(); ++i) {
      const Value result = reshape(layer[i >= carried ? 0 : i == cell_ ? 2 : 1], loop_.type(i).shape);
      // A copy of the last output has a first value of its own, which stays if there is no step.
      const bool differs = i < carried && i != hidden_ && i != cell_ && !(is_zero(initial(i)) && is_zero(in_.hidden));
      results.push_back(differs ? where(is_less(0, b_.size(trips)), result, initial(i)) : result);
    }
    return results;
  }

 private:
  Value parameter(size_t i) const { return body_.inputs[1 + i]; }
  Value next(size_t i) const { return body_.outputs[1 + i]; }
  Value initial(size_t i) const { return loop_.inputs[2 + i]; }
  bool is_read() const { return static_cast<bool>(in_.hidden_weights); }
  bool is_output(Value value) const { return (value.as<Reshape>() ? value.operand(0) : value) == next(hidden_); }

  /// A constant of the body, or a value that it captured, as a value outside it. Anything else gives no value.
  Value outside(Value value) {
    const Body& body = loop_.bodies[0];
    const std::span captured = std::span(body_.inputs).last(body.captures);
    if (const auto found = std::ranges::find(captured, value); found != captured.end())
      return loop_.inputs[body.first_capture + (found - captured.begin())];
    if (!value.node->is_constant || --steps_left_ < 0) return {};
    Values inputs;
    for (const Value input : value.node->inputs) {
      if (!inputs.emplace_back(outside(input))) return {};
    }
    return b_.copy(*value.node, std::move(inputs), {})[value.index];
  }

  /// Whether a value is this trip's slice of the one sequence that the cell reads.
  bool is_step(Value value) {
    if (value.as<Gather>() == nullptr || value.as<Gather>()->axis != 0) return false;
    const Value index = value.operand(1);
    const bool is_number =
        (index.dtype() == DType::i32 && index.as<Cast>() ? index.operand(0) : index) == body_.inputs[0];
    const Value sequence = is_number ? outside(value.operand(0)) : Value();
    if (!sequence || value.dim(0) != parameter(hidden_).dim(0) || (in_.x && in_.x != sequence)) return false;
    in_.x = sequence;
    return true;
  }

  bool add_product(Value x, Value weights, Sum& sum) {
    if (--steps_left_ < 0) return false;
    if (x.as<Concat>() != nullptr && x.as<Concat>()->axis == 1) {
      Dim end = 0;
      return std::ranges::all_of(x.node->inputs, [&](Value part) {
        return add_product(part, narrow(weights, 0, std::exchange(end, end + part.dim(1)), part.dim(1)), sum);
      });
    }
    if (is_step(x)) return !std::exchange(sum.input_weights, weights);
    sum.hidden_weights = weights;
    return !std::exchange(sum.hidden, x);
  }

  /// Adds a gate's columns of a value, from `start` on, to a sum.
  bool add(Value value, const Dim& start, Sum& sum) {
    if (--steps_left_ < 0 || (value.rank() > 0 && (value.dim(-1) - start - width_).lowest() < 0)) return false;
    if (const Value bias = outside(value)) {
      if (bias.rank() > 0 && product(bias.shape()) != bias.dim(-1)) return false;
      const Value part =
          bias.rank() == 0 ? broadcast_to(bias, {width_}) : reshape(narrow(bias, -1, start, width_), {width_});
      sum.bias = sum.bias ? sum.bias + part : part;
      return true;
    }
    if (value.rank() != 2) return false;
    const Values& in = value.node->inputs;
    if (value.as<Binary>() != nullptr && value.as<Binary>()->kind == Binary::Kind::add)
      return add(in[0], start, sum) && add(in[1], start, sum);
    if (const auto [whole, first] = whole_of(value); whole != value) return add(whole, start + first, sum);
    if (value.as<MatMul>() != nullptr) {
      const Value weights = outside(in[1]);
      return weights && add_product(in[0], narrow(weights, 1, start, width_), sum);
    }
    return value.dim(1) == width_ && !std::exchange(sum.rest, value);
  }

  /// The sums that go into some gates.
  std::vector<Sum> sums_of(const Values& gates) {
    std::vector<Sum> sums(gates.size());
    for (size_t i = 0; i < gates.size(); ++i) {
      steps_left_ = kMostSteps;
      const auto [whole, first] = whole_of(gates[i]);
      if (!function_of(gates[i]) || gates[i].type() != parameter(hidden_).type() ||
          !add(whole.operand(0), first, sums[i]))
        return {};
    }
    return sums;
  }

  /// Stacks the gates' weights, if each gate sums nothing but the step and the hidden state.
  bool take(const std::vector<Sum>& sums) {
    Values input_weights;
    Values hidden_weights;
    Values biases;
    for (const Sum& sum : sums) {
      if (sum.rest || !sum.input_weights || sum.hidden != parameter(hidden_)) return false;
      input_weights.push_back(sum.input_weights);
      hidden_weights.push_back(sum.hidden_weights);
      biases.push_back(sum.bias ? sum.bias : full(b_, in_.x.dtype(), {width_}, 0));
    }
    if (sums.empty()) return false;
    in_.input_weights = transpose_matrices(concat(input_weights, 1));
    in_.hidden_weights = transpose_matrices(concat(hidden_weights, 1));
    in_.input_bias = concat(biases, 0);
    return true;
  }

  void read_lstm(size_t cell) {
    if (parameter(cell).type() != parameter(hidden_).type()) return;
    const Pattern forget;
    const Pattern input;
    const Pattern candidate;
    Match::find(forget * exactly(parameter(cell)) + input * candidate, next(cell), [&](const Match& m) {
      for (const Value squashed : next(hidden_).node->inputs) {
        const Value output = other_factor(next(hidden_), squashed);
        if (!output || !function_of(squashed) || squashed.operand(0) != next(cell) ||
            !have_one_function(output, m[input]) || !have_one_function(output, m[forget]) ||
            !take(sums_of({m[input], output, m[forget], m[candidate]})))
          continue;
        op_ = {Cell::lstm, false, *function_of(output), *function_of(m[candidate]), *function_of(squashed)};
        cell_ = cell;
        in_.cell = initial(cell);
        return true;
      }
      return false;
    });
  }

  void read_gru() {
    const Pattern update;
    const Pattern candidate;
    Match::find(update * exactly(parameter(hidden_)) + (1 - update) * candidate, next(hidden_), [&](const Match& m) {
      const std::vector<Sum> sums = sums_of({m[update], m[candidate]});
      if (sums.empty()) return false;
      const Value gated = sums[1].rest ? sums[1].rest : sums[1].hidden;
      return gated && std::ranges::any_of(gated.node->inputs, [&](Value reset) {
               return other_factor(gated, reset) && have_one_function(m[update], reset) &&
                      read_reset(sums[0], sums[1], reset, m[candidate]);
             });
    });
  }

  /// The reset gate applies to the hidden state either before its weights, or after them and a bias of their own.
  bool read_reset(const Sum& update, Sum candidate, Value reset, Value fresh) {
    const bool is_after = static_cast<bool>(candidate.rest);
    Sum inner;
    if (is_after) {
      if (candidate.hidden || !add(other_factor(candidate.rest, reset), 0, inner) || inner.input_weights) return false;
      candidate = {candidate.input_weights, inner.hidden, inner.hidden_weights, candidate.bias, inner.rest};
    } else {
      candidate.hidden = other_factor(candidate.hidden, reset);
    }
    const std::vector<Sum> resets = sums_of({reset});
    if (resets.empty() || !take({update, resets[0], candidate})) return false;
    if (inner.bias) in_.hidden_bias = pad(inner.bias, {2 * width_}, {0});
    op_ = {.cell = Cell::gru,
           .gate = *function_of(reset),
           .candidate = *function_of(fresh),
           .linear_before_reset = is_after};
    return true;
  }

  void read_plain() {
    if (take(sums_of({next(hidden_)}))) op_ = {.cell = Cell::plain, .candidate = *function_of(next(hidden_))};
  }

  Builder& b_;
  const Node& loop_;
  const Graph& body_;
  size_t hidden_;
  size_t cell_ = SIZE_MAX;
  Dim width_;
  int steps_left_ = kMostSteps;
  RecurrentInputs in_;
  Recurrent op_ = {};
};

}  // namespace

Values find_recurrent_layer(Builder& b, Node& node) {
  constexpr size_t kMostCarried = 3;  // The two states, and the last output.
  const auto* op = node.op.as<Loop>();
  if (op == nullptr || op->carried > kMostCarried || !op->symbols.empty()) return {};
  const Graph& body = *node.bodies[0].graph;
  const std::optional<Shape> trips = known_elements(node.inputs[0]);
  if (!trips || scalar_of(node.inputs[1]) != 1 || scalar_of(body.outputs[0]) != 1) return {};
  for (size_t i = 0; i < op->carried; ++i) {
    const Value state = body.inputs[1 + i];
    if (state.rank() != 2 || !is_float(state.dtype()) || !state.dim(1).is_constant()) continue;
    if (Values results = CellReader(b, node, i).read(max(trips->at(0), 0)); !results.empty()) return results;
  }
  return {};
}

}  // namespace ferrule
