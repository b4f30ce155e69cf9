#include <cmath>

#include "formats/tflite/int16_curves.h"
#include "formats/tflite/table.h"
#include "ops/activation.h"
#include "ops/control_flow.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"

// Sequences are [time, batch, features] here. The state lies in variable tensors, and lasts from call to call.
namespace ferrule::tflite {
namespace {

/// From the slices of one time step and the state to the next state, whose first part is also the output.
using Step = std::function<Values(const Values& slices, const Values& state)>;

void update(Reader& n, size_t i, Value next) {
  expect(n.info(i).is_variable, "the state \"{}\" is not a variable tensor", n.info(i).name);
  n.frame.variables.values[state_name(n.frame.index, n.info(i))] = reshape(next, n.input(i).shape());
}

Values first_states(Reader& n, const Dim& batch, size_t first_state, size_t states) {
  Values state;
  for (size_t i = 0; i < states; ++i) state.push_back(reshape_with_rest(n.input(first_state + i), {batch, -1}));
  return state;
}

/// Runs over the sequences, with the state in the inputs from `first_state` on.
Value over_time(Reader& n, const Values& sequences, size_t first_state, size_t states, const Step& step) {
  const Values state = first_states(n, sequences[0].dim(1), first_state, states);
  Values results;
  if (sequences[0].dim(0) == 1) {
    Values slices;
    for (const Value sequence : sequences) slices.push_back(squeeze(sequence, {0}));
    results = step(slices, state);
    results.push_back(unsqueeze(results[0], {0}));
  } else {
    results = loop_over(sequences, state, [&](const Values& slices, const Values& carried) {
      const Values next = step(slices, carried);
      return Trip{next, {next[0]}};
    });
  }
  for (size_t i = 0; i < states; ++i) update(n, first_state + i, results[i]);
  return results.back();
}

Value matrix(Reader& n, size_t i) { return n.real_weights(i, {1, 0}, DType::f32); }
Value clipped(Value x, double bound) { return bound > 0 ? clamp(x, -bound, bound) : x; }
Value time_first(Value x, bool is_time_major) { return is_time_major ? x : transpose(x, {1, 0, 2}); }

/// Where one direction's inputs are, and what it reads.
struct Direction {
  Value x;
  size_t weights = 1;
  size_t state;
  Value auxiliary = {};  ///< A second sequence, with weights of its own.
  size_t auxiliary_weights = 0;

  /// The inputs' part of a gate, for all time steps at once.
  Value project(Reader& n, size_t gate) const {
    const Value y = matmul(x, matrix(n, weights + gate));
    return auxiliary ? y + matmul(auxiliary, matrix(n, auxiliary_weights + gate)) : y;
  }
};

/// The inputs are the weights, the recurrent weights and the bias.
Value rnn(Reader& n, const Direction& at, int activation) {
  const Value recurrent = matrix(n, at.weights + 1);
  return over_time(n, {at.project(n, 0) + n.input(at.weights + 2)}, at.state, 1,
                   [&](const Values& x, const Values& state) {
                     return Values{activated(x[0] + matmul(state[0], recurrent), activation)};
                   });
}

// An LSTM's gates, and where each kind of their parameters starts among its inputs. The cell has no peephole.
enum : uint8_t {
  kInput,
  kForget,
  kCell,
  kOutput,
  kRecurrent,
  kPeepholes = 8,
  kBiases = 11,
  kProjection = 15,
  kNorms = 19
};

/// With no input gate, that is 1 less the forget gate. Only the forms with one direction have layer normalisation.
Value float_lstm(Reader& n, const Direction& at, bool may_normalize) {
  const auto part = [&](size_t offset) { return n.has(at.weights + offset) ? n.real(at.weights + offset) : Value(); };
  const int first = n.has(at.weights) ? kInput : kForget;
  const bool normalizes = may_normalize && n.has(at.weights + kNorms + kForget);
  Values inputs;
  Values recurrent;
  std::array<Value, 4> biases;
  std::array<Value, 4> peepholes = {part(kPeepholes), part(kPeepholes + 1), {}, part(kPeepholes + 2)};
  std::array<Value, 4> norms;
  for (int gate = first; gate <= kOutput; ++gate) {
    biases[gate] = n.input(at.weights + kBiases + gate);
    if (normalizes) norms[gate] = n.real(at.weights + kNorms + gate);
    inputs.push_back(normalizes ? at.project(n, gate) : at.project(n, gate) + biases[gate]);
    recurrent.push_back(matrix(n, at.weights + kRecurrent + gate));
  }
  const Value all_recurrent = concat(recurrent, 1);
  const Value projection = n.has(at.weights + kProjection) ? matrix(n, at.weights + kProjection) : Value();
  const Value projection_bias = part(kProjection + 1);
  const int activation = n.code(0);
  const double cell_clip = n.number(1);
  const double projection_clip = n.number(2);

  if (first == kInput && activation == kTanh && !normalizes && !projection && !peepholes[kInput] &&
      !peepholes[kForget] && !peepholes[kOutput]) {
    const Axes order = {kInput, kOutput, kForget, kCell};
    const Value weights = transpose_matrices(concat(permute(recurrent, order), 1));
    const Values state = first_states(n, at.x.dim(1), at.state, 2);
    const Values results = n.b.add_node(Recurrence{{Recurrent::Cell::lstm}, cell_clip > 0 ? cell_clip : HUGE_VAL},
                                        {concat(permute(inputs, order), 2), weights,
                                         full(n.b, weights.dtype(), {weights.dim(0)}, 0), state[0], state[1]});
    for (size_t i = 0; i < 2; ++i) update(n, at.state + i, results[i + 1]);
    return results[0];
  }
  return over_time(n, {concat(inputs, 2)}, at.state, 2, [&](const Values& x, const Values& state) {
    const Values sums = split_evenly(x[0] + matmul(state[0], all_recurrent), 1, 4 - first);
    const auto gate = [&](int which, Value cell) {
      const Value sum = peepholes[which] ? sums[which - first] + peepholes[which] * cell : sums[which - first];
      return normalizes ? layer_norm(sum, -1, norms[which], biases[which], {1e-8F}) : sum;
    };
    const Value forget = sigmoid(gate(kForget, state[1]));
    const Value input = first == kInput ? sigmoid(gate(kInput, state[1])) : 1 - forget;
    const Value cell = clipped(forget * state[1] + input * activated(gate(kCell, {}), activation), cell_clip);
    Value hidden = sigmoid(gate(kOutput, cell)) * activated(cell, activation);
    if (projection) hidden = matmul(hidden, projection);
    if (projection) hidden = clipped(projection_bias ? hidden + projection_bias : hidden, projection_clip);
    return Values{hidden, cell};
  });
}

/// The quantisation of what goes into a gate before its normalisation, or of the hidden state before its projection.
Quantization intermediate(const Reader& n, size_t i) {
  const int64_t tensor = i < n.op.intermediates.size() ? n.op.intermediates[i] : -1;
  const std::optional<Quantization> found = tensor >= 0 ? n.frame.graph.tensors[tensor].quantization : std::nullopt;
  if (!found || !found->is_per_tensor()) fail("intermediate tensor {} has no scale", i);
  return *found;
}

/// LiteRT's layer normalisation of int16, to the scale 2^-12. It counts in 1024ths of a deviation, rounds the mean and
/// the variance down, and gives a constant row a variance of its own.
Value integer_layer_norm(Value x, Value weights, Value bias, double weights_scale) {
  const auto truncated = [](Value y) { return unary(Unary::Kind::trunc, y); };
  const auto count = static_cast<double>(x.dim(1).value());
  x = cast(x, DType::f32);
  const Value center = truncated(sum(x, {1}) * 1024 / count);
  const Value variance = truncated((sum(x * x, {1}) * std::floor(0x1p20 / count) - center * center) / 0x1p20);
  const Value deviation = sqrt(where(is_less(variance, 1), std::max(std::floor(1e4 * weights_scale), 1.0), variance));
  const Value y = round((x * 1024 - center) / deviation) * cast(weights, DType::f32) + cast(bias, DType::f32);
  return cast(clamp(round(round(y / 1024) * (weights_scale * 0x1p12)), INT16_MIN, INT16_MAX), DType::i16);
}

Value saturating_add(Value x, Value y, double bound = 0) {
  const Value total = clamp(cast(x, DType::i32) + cast(y, DType::i32), INT16_MIN, INT16_MAX);
  return cast(clipped(total, bound), DType::i16);
}

/// What goes into a gate is int16 of the scale 2^-12, and what comes out of the scale 2^-15. The plain form has TFLite
/// Micro's arithmetic, and the parts that only LiteRT runs have LiteRT's.
Value integer_lstm(Reader& n, const Direction& at) {
  expect(n.code(0) == kTanh, "an integer LSTM must use tanh");
  expect(n.op.intermediates.size() != 12, "an integer LSTM with 8-bit gates is not supported");
  const auto place = [&](int offset) { return at.weights + offset; };
  const auto times_weights = [&](Value x, const Quantization& of_x, int weights, int bias, const QuantizedResult& y) {
    Values operands = {x, transpose_matrices(n.input(place(weights)))};
    if (bias != 0 && n.has(place(bias))) operands.push_back(n.input(place(bias)));
    return n.b.add(QuantizedMatMul{of_x, n.quantization(place(weights), {1, 0}), y}, operands);
  };
  const int first = n.has(at.weights) ? kInput : kForget;
  const bool normalizes = n.has(place(kNorms + kForget));
  const bool projects = n.has(place(kProjection));
  const auto into = [&](int gate) -> QuantizedResult {
    return {DType::i16, {{normalizes ? intermediate(n, gate).scales[0] : 0x1p-12F}}, Rounding::fixed_point};
  };
  const Quantization of_gate = {{0x1p-15}};
  const QuantizedResult output = {n.input(at.state).dtype(), n.quantization(at.state), Rounding::fixed_point};
  const QuantizedResult hidden = {output.dtype, projects ? intermediate(n, 4) : output.quantization, output.rounding};
  const QuantizedResult cell = {DType::i16, n.quantization(at.state + 1), Rounding::fixed_point};
  const double cell_scale = cell.quantization.scales[0];
  const double cell_clip = std::floor(n.number(1) / cell_scale);
  const double projection_clip = std::min(std::floor(n.number(2) / output.quantization.scales[0]), 127.0);
  Values inputs;
  for (int gate = first; gate <= kOutput; ++gate)
    inputs.push_back(times_weights(at.x, n.quantization(0), gate, normalizes ? 0 : kBiases + gate, into(gate)));

  return over_time(n, inputs, at.state, 2, [&](const Values& x, const Values& state) {
    const auto times = [&](Value y, const Quantization& of_y, Value z, const Quantization& of_z,
                           const QuantizedResult& result) {
      return n.b.add(QuantizedBinary{Binary::Kind::mul, of_y, of_z, result}, {y, z});
    };
    const auto gate = [&](int which, Value seen) {
      Value total = saturating_add(x[which - first],
                                   times_weights(state[0], output.quantization, kRecurrent + which, 0, into(which)));
      if (const size_t peephole = place(kPeepholes + std::min<int>(which, kCell)); seen && n.has(peephole)) {
        total = saturating_add(
            total, times(seen, cell.quantization, n.input(peephole), n.quantization(peephole), into(which)));
      }
      if (const size_t norm = place(kNorms + which); normalizes)
        total =
            integer_layer_norm(total, n.input(norm), n.input(place(kBiases + which)), n.quantization(norm).scales[0]);
      return which == kCell ? tanh_int16(total, 0x1p-12) : logistic_int16(total, 0x1p-12);
    };
    const Value forget = gate(kForget, state[1]);
    const Value input = first == kInput ? gate(kInput, state[1]) : INT16_MAX - forget;
    const Value next = saturating_add(times(forget, of_gate, state[1], cell.quantization, cell),
                                      times(input, of_gate, gate(kCell, {}), of_gate, cell), cell_clip);
    const Value y = times(gate(kOutput, next), of_gate, tanh_int16(next, cell_scale), of_gate, hidden);
    if (!projects) return Values{y, next};
    return Values{clipped(times_weights(y, hidden.quantization, kProjection, kProjection + 1, output), projection_clip),
                  next};
  });
}

Value lstm(Reader& n, Value x) {
  const Direction at = {.x = x, .state = 18};
  n.dismiss({4});  // How a runtime would quantise a float input.
  return n.is_quantized(0) ? integer_lstm(n, at) : float_lstm(n, at, true);
}

Value lstm_step(Reader& n) {
  expect(n.code(3) == 0, "the basic kernel is not supported");
  return squeeze(lstm(n, with_rank(n.input(0), 3)), {0});
}

Value lstm_sequence(Reader& n) {
  expect(!n.flag(5), "diagonal recurrent weights are not supported");
  return time_first(lstm(n, time_first(n.input(0), n.flag(3))), n.flag(3));
}

Value rnn_step(Reader& n) {
  n.dismiss({1});  // How a runtime would quantise a float input.
  return squeeze(rnn(n, {.x = with_rank(n.input(0), 3), .state = 4}, n.code(0)), {0});
}

Value rnn_sequence(Reader& n) {
  n.dismiss({2});  // How a runtime would quantise a float input.
  return time_first(rnn(n, {.x = time_first(n.input(0), n.flag(0)), .state = 4}, n.code(1)), n.flag(0));
}

/// An auxiliary sequence that has no weights is the backward direction's input.
Values both_ways(Reader& n, std::array<Direction, 2> directions, size_t auxiliary, bool is_time_major, bool merges,
                 const std::function<Value(const Direction&)>& layer) {
  const bool has_weights = n.has(auxiliary + 2) && product(n.info(auxiliary + 2).shape) > 0;
  const bool has_sequence = n.has(auxiliary) && product(n.info(auxiliary).shape) > 0;
  Values outputs;
  for (const bool backward : {false, true}) {
    const auto ordered = [&](Value x) { return backward ? reverse(x, 0) : x; };
    Direction& at = directions[backward ? 1 : 0];
    at.x = ordered(time_first(n.input(backward && has_sequence && !has_weights ? auxiliary : 0), is_time_major));
    if (has_weights) at.auxiliary = ordered(time_first(n.input(auxiliary), is_time_major));
    outputs.push_back(time_first(ordered(layer(at)), is_time_major));
  }
  return merges ? Values{concat(outputs, 2)} : outputs;
}

Values bidirectional_lstm(Reader& n) {
  n.dismiss({5});  // How a runtime would quantise a float input.
  return both_ways(n, {{{{}, 1, 35, {}, 40}, {{}, 18, 37, {}, 44}}}, 39, n.flag(4, true), n.flag(3),
                   [&](const Direction& at) { return float_lstm(n, at, false); });
}

Values bidirectional_rnn(Reader& n) {
  n.dismiss({3});  // How a runtime would quantise a float input.
  return both_ways(n, {{{{}, 1, 4, {}, 10}, {{}, 5, 8, {}, 11}}}, 9, n.flag(0), n.flag(2),
                   [&](const Direction& at) { return rnn(n, at, n.code(1)); });
}

/// Takes the input, weights [filters, features], weights [filters, memory], a bias, and the filters' latest results.
/// Each unit adds up `rank` filters.
Value svdf(Reader& n) {
  n.dismiss({2});  // How a runtime would quantise a float input.
  const bool in_integers = n.is_quantized(0);
  const auto integers = [&](size_t i) { return centered(n.input(i), n.quantization(i), DType::i32); };
  const auto factor = [&](size_t x, size_t w, const Quantization& y) {
    return std::vector<double>{n.quantization(x).scales[0] * n.quantization(w).scales[0] / y.scales[0]};
  };
  Value latest;
  if (in_integers) {
    const QuantizedResult state = {n.input(4).dtype(), n.quantization(4), Rounding::fixed_point};
    latest = requantize(matmul(integers(0), transpose_matrices(integers(1))),
                        state.from_sums(factor(0, 1, state.quantization)));
  } else {
    latest = matmul(n.input(0), matrix(n, 1));
  }
  const Dim batch = latest.dim(0);
  const Value before = reshape(n.input(4), {batch, n.input(2).dim(0), n.input(2).dim(1)});
  const Value memory = concat({narrow(before, 2, 1, before.dim(2) - 1), unsqueeze(latest, {2})}, 2);
  update(n, 4, memory);
  const Value terms = in_integers ? centered(memory, n.quantization(4), DType::i32) * integers(2)
                                  : memory * n.real_weights(2, {0, 1}, DType::f32);
  Value sums =
      reduce(Reduce::Kind::sum, reshape_with_rest(terms, {batch, -1, memory.dim(2) * n.integer(0)}), {2}, false);
  if (n.has(3)) sums = sums + n.input(3);
  if (!in_integers) return activated(sums, n.code(1));
  n.dismiss({1});  // In integers, the runtimes leave the activation to the result's range.
  return requantize(sums, n.quantized_result().from_sums(factor(4, 2, n.quantized_result().quantization)));
}

/// circle's. Takes the input, the recurrent weights and their bias, the input's weights and their bias, and the first
/// state. Its runtimes take time to be the first axis whatever the option says.
Value gru(Reader& n) {
  expect(n.code(0) == 0 || n.code(0) == kTanh, "the activation must be tanh");
  n.dismiss({2});
  const Values results = recurrent({n.real(0), n.real(3), n.real(1), n.optional_real(4), n.optional_real(2), n.real(5)},
                                   {.cell = Recurrent::Cell::gru, .linear_before_reset = true});
  return n.flag(1) ? results[0] : unsqueeze(results[1], {0});
}

constexpr Row kRows[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", 69, bidirectional_lstm},
    {"BIDIRECTIONAL_SEQUENCE_RNN", 70, bidirectional_rnn},
    {"GRU", 251, gru},
    {"LSTM", 14, lstm_step},
    {"RNN", 7, rnn_step},
    {"SVDF", 6, svdf},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 71, lstm_sequence},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", 31, rnn_sequence},
};

}  // namespace

Rows recurrent_rows() { return kRows; }

}  // namespace ferrule::tflite
