#include "ops/recurrent.h"

#include <array>

#include "ops/activation.h"
#include "ops/control_flow.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/range.h"

namespace ferrule {
namespace {

using Cell = Recurrent::Cell;

/// One step of a cell. `projected` is the step's input, already through its weights and with all biases that it can
/// take, and a state is the hidden state and then any cell state.
struct Step {
  const Recurrent& op;
  const RecurrentInputs& in;
  double cell_clip;
  Dim width = in.hidden.dim(1);

  Value gates(Value stacked, int first, int count = 1) const {
    return narrow(stacked, -1, first * width, count * width);
  }
  Value gate(Value x) const { return op.gate(clipped(x, op.clip)); }
  Value candidate(Value x) const { return op.candidate(clipped(x, op.clip)); }
  static Value clipped(Value x, double bound) { return std::isinf(bound) ? x : clamp(x, -bound, bound); }
  Value recur(Value hidden, int first, int count) const {
    return matmul(hidden, transpose_matrices(narrow(in.hidden_weights, 0, first * width, count * width)));
  }

  Values gru(Value projected, Value hidden) const {
    const Value recurred = recur(hidden, 0, op.linear_before_reset ? 3 : 2);
    const Value both = gate(gates(projected, 0, 2) + gates(recurred, 0, 2));
    const Value reset = gates(both, 1);
    const Value memory =
        op.linear_before_reset ? reset * (gates(recurred, 2) + gates(in.hidden_bias, 2)) : recur(reset * hidden, 2, 1);
    const Value fresh = candidate(gates(projected, 2) + memory);
    return {fresh + gates(both, 0) * (hidden - fresh)};
  }

  Values lstm(Value projected, Value hidden, Value cell) const {
    enum Gate : uint8_t { kInput, kOutput, kForget, kCandidate };
    const Value sums = recur(hidden, 0, 4) + projected;
    const Value all_three = in.peepholes ? Value() : gate(gates(sums, 0, 3));
    const auto opening = [&](Gate which, Value seen) {
      return in.peepholes ? gate(gates(sums, which) + gates(in.peepholes, which) * seen) : gates(all_three, which);
    };
    const Value input = opening(kInput, cell);
    const Value forget = op.couples_forget_gate ? 1 - input : opening(kForget, cell);
    const Value next = clipped(forget * cell + input * candidate(gates(sums, kCandidate)), cell_clip);
    return {opening(kOutput, next) * op.output(next), next};
  }

  /// The slices are the projected input and, if there are lengths, whether each item is still running.
  Trip operator()(const Values& slices, const Values& state) const {
    Values next = op.cell == Cell::lstm  ? lstm(slices[0], state[0], state[1])
                  : op.cell == Cell::gru ? gru(slices[0], state[0])
                                         : Values{candidate(recur(state[0], 0, 1) + slices[0])};
    if (!in.lengths) return {next, {next[0]}};
    const Value output = where(slices[1], next[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(slices[1], next[i], state[i]);
    return {next, {output}};
  }
};

/// All steps' inputs go through their weights in one product.
Value project(const Recurrent& op, const RecurrentInputs& in) {
  Value hidden_bias = in.hidden_bias;
  if (op.cell == Cell::gru && op.linear_before_reset) {
    const Dim& width = in.hidden.dim(1);
    hidden_bias = pad(narrow(hidden_bias, 0, 0, 2 * width), {0}, {width});
  }
  return matmul(in.x, transpose_matrices(in.input_weights)) + (in.input_bias + hidden_bias);
}

/// Names the inputs of a `Recurrence`.
RecurrentInputs unpack_projected(const Recurrent& op, const Values& in) {
  Values all = {in[0], {}, in[1], {}};
  all.insert(all.end(), in.begin() + 2, in.end());
  return op.unpack(all);
}

Types checked_types(const Recurrent& op, const RecurrentInputs& in) {
  expect_float(in.x);
  const Dim& batch = in.x.dim(1);
  const Dim& width = in.hidden_weights.dim(1);
  const Dim rows = op.gates() * width;
  const auto require = [&](Value value, const Shape& shape, std::string_view what) {
    if (!value) return;
    if (value != in.lengths) expect_same_dtype(in.x, value);
    require_shape(value, shape, what);
  };
  if (!in.input_weights) require(in.x, {in.x.dim(0), batch, rows}, "the projected input");
  require(in.input_weights, {rows, in.x.dim(2)}, "the input weights");
  require(in.hidden_weights, {rows, width}, "the hidden weights");
  for (const Value bias : {in.input_bias, in.hidden_bias}) require(bias, {rows}, "a bias");
  for (const Value state : {in.hidden, in.cell}) require(state, {batch, width}, "the first state");
  require(in.peepholes, {3 * width}, "the peepholes");
  require(in.lengths, {batch}, "the lengths");
  Types types(op.cell == Cell::lstm ? 3 : 2, {in.x.dtype(), {batch, width}});
  types[0].shape.insert(types[0].shape.begin(), in.x.dim(0));
  return types;
}

}  // namespace

Value GateFunction::operator()(Value x) const {
  switch (kind) {
    case Kind::sigmoid: return sigmoid(x);
    case Kind::tanh: return tanh(x);
    case Kind::relu: return relu(x);
    case Kind::affine: return x * alpha + beta;
    case Kind::scaled_tanh: return tanh(x * beta) * alpha;
    case Kind::leaky_relu: return activate(x, {Activation::Kind::leaky_relu, alpha});
    case Kind::thresholded_relu: return thresholded_relu(x, alpha);
    case Kind::hard_sigmoid: return activate(x, {Activation::Kind::hard_sigmoid, alpha, beta});
    case Kind::elu: return activate(x, {Activation::Kind::elu, alpha});
    case Kind::softsign: return softsign(x);
    case Kind::softplus: return activate(x, {Activation::Kind::softplus});
  }
  return {};
}

RecurrentInputs Recurrent::unpack(const Values& in) const {
  RecurrentInputs named = {in[0], in[1], in[2], in[3], in[4], in[5]};
  size_t next = 6;
  if (cell == Cell::lstm) named.cell = in[next++];
  if (has_peepholes) named.peepholes = in[next++];
  if (has_lengths) named.lengths = in[next];
  return named;
}

Types Recurrent::infer(Builder&, const Values& in) const { return checked_types(*this, unpack(in)); }

Values Recurrent::lower(Builder& b, const Values& in) const {
  Values wide;
  for (const Value value : in) wide.push_back(promoted(value));
  Values inputs = {project(*this, unpack(wide)), wide[2]};
  inputs.insert(inputs.end(), wide.begin() + 4, wide.end());
  if (has_lengths) inputs.back() = cast(inputs.back(), DType::i64);
  Values results = b.add_node(Recurrence{*this}, std::move(inputs));
  for (Value& result : results) result = cast(result, in[0].dtype());
  return results;
}

Types Recurrence::infer(Builder&, const Values& in) const { return checked_types(layer, unpack_projected(layer, in)); }

Values Recurrence::lower(Builder& b, const Values& values) const {
  const Types types = infer(b, values);
  const RecurrentInputs in = unpack_projected(layer, values);
  const Dim steps = in.x.dim(0);
  Values inputs = {reshape(in.x, {steps, in.x.dim(1), layer.gates() * types[1].shape[1]})};
  if (in.lengths) inputs.push_back(is_less(positions(inputs[0], 0), unsqueeze(in.lengths, {1})));
  Values state;
  for (const Value part : {in.hidden, in.cell}) {
    if (part) state.push_back(reshape(part, types[1].shape));
  }

  const Step step{layer, in, cell_clip};
  Value outputs;
  if (steps == 1) {
    for (Value& input : inputs) input = squeeze(input, {0});
    const Trip trip = step(inputs, state);
    std::tie(outputs, state) = std::pair(trip.scanned[0], trip.carried);
  } else {
    for (Value& input : inputs) input = layer.reverse ? reverse(input, 0) : input;
    state = loop_over(inputs, state, step);
    outputs = layer.reverse ? reverse(state.back(), 0) : state.back();
    state.pop_back();
  }
  state.insert(state.begin(), outputs);
  for (size_t i = 0; i < state.size(); ++i) state[i] = reshape(state[i], types[i].shape);
  return state;
}

Dim Recurrence::work(const Node& node) { return 2 * product(node.inputs[0].shape()) * node.inputs[1].dim(1); }

Dim Recurrent::work(const Node& node) {
  const Values& in = node.inputs;
  return 2 * in[0].dim(0) * in[0].dim(1) * (product(in[1].shape()) + product(in[2].shape()));
}

std::string Recurrent::attributes() const {
  constexpr std::array kNames = {"plain", "gru", "lstm"};
  return fmt::format("{}{}", kNames[static_cast<size_t>(cell)], reverse ? ", reverse" : "");
}

Values recurrent(const RecurrentInputs& in, Recurrent op) {
  expect(in.x.rank() == 3, "expected a sequence [time, batch, features], got {}", in.x.type());
  Builder& b = in.x.builder();
  const auto or_zeros = [&](Value value, const Shape& shape) {
    return value ? value : full(b, in.x.dtype(), shape, 0);
  };
  const Shape bias = {in.hidden_weights.dim(0)};
  const Shape state = {in.x.dim(1), in.hidden_weights.dim(1)};
  Values inputs = {in.x,
                   in.input_weights,
                   in.hidden_weights,
                   or_zeros(in.input_bias, bias),
                   or_zeros(in.hidden_bias, bias),
                   or_zeros(in.hidden, state)};
  if (op.cell == Cell::lstm) inputs.push_back(or_zeros(in.cell, state));
  op.has_peepholes = static_cast<bool>(in.peepholes);
  op.has_lengths = static_cast<bool>(in.lengths);
  for (const Value optional : {in.peepholes, in.lengths}) {
    if (optional) inputs.push_back(optional);
  }
  return b.add_node(op, std::move(inputs));
}

Value reorder_gates(Value stacked, const Axes& order) {
  return concat(permute(split_evenly(stacked, 0, std::ssize(order)), order), 0);
}

}  // namespace ferrule
