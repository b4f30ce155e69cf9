#include "formats/caffe/layer_reader.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"

// The bottoms are the input [steps, batch, ...], flags [steps, batch] that are 0 where a sequence starts, perhaps an
// input [batch, ...] that serves every step, and with `expose_hidden` the states [1, batch, width]. As in Caffe, the
// steps are unrolled.
namespace ferrule::caffe {
namespace {

constexpr int64_t kMostSteps = 4096;

/// One step: takes the sums for the gates and the step's flags, and updates the states, of which the first is the
/// output.
using Cell = void (*)(Value gates, Value continues, Values& states);

void lstm_cell(Value gates, Value continues, Values& states) {
  const Values parts = split_evenly(gates, -1, 4);  // Input, forget, output, candidate.
  states[1] = continues * sigmoid(parts[1]) * states[1] + sigmoid(parts[0]) * tanh(parts[3]);
  states[0] = sigmoid(parts[2]) * tanh(states[1]);
}

void plain_cell(Value gates, Value, Values& states) { states[0] = tanh(gates); }

Values unroll(LayerReader& n, Cell cell, int64_t gates, size_t state_count) {
  const Value x = n.input();
  expect(x.rank() >= 2, "expected [steps, batch, ...], got {}", x.type());
  const int64_t steps = x.dim(0).value();
  expect(steps <= kMostSteps, "{} steps are over the limit of {}", steps, kMostSteps);
  const int64_t width = n.attributes.integer("num_output");
  const int64_t sums = checked_mul(gates, width);
  const bool exposes_states = n.attributes.flag("expose_hidden");
  n.attributes.dismiss({"debug_info"});
  const Value flags = reshape(n.input(1), {steps, x.dim(1), 1});

  Value from_inputs = times_blob(n, flatten(x, 2, x.rank()), sums);
  from_inputs = from_inputs + n.blob({sums});
  size_t next = 2;
  if (n.bottoms.size() > next + (exposes_states ? state_count : 0)) {
    const Value fixed = n.input(next++);
    expect(fixed.rank() >= 1, "the static input has no batch");
    from_inputs = from_inputs + times_blob(n, flatten(fixed, 1, fixed.rank()), sums);
  }
  const Value feedback = transpose_matrices(n.blob({sums, width}));
  const Shape shape = {1, x.dim(1), width};
  Values states(state_count);
  for (Value& state : states)
    state = exposes_states ? reshape(n.input(next++), shape) : full(n.b, DType::f32, shape, 0);

  Values outputs;
  for (int64_t step = 0; step < steps; ++step) {
    const Value continues = narrow(flags, 0, step, 1);
    cell(narrow(from_inputs, 0, step, 1) + matmul(states[0] * continues, feedback), continues, states);
    outputs.push_back(states[0]);
  }
  if (!exposes_states) states.clear();
  states.insert(states.begin(), concat(outputs, 0));
  return states;
}

Values lstm(LayerReader& n) { return unroll(n, lstm_cell, 4, 2); }

Values rnn(LayerReader& n) {
  Values tops = unroll(n, plain_cell, 1, 1);
  const int64_t width = tops[0].dim(2).value();
  const Value projected = times_blob(n, tops[0], width);
  tops[0] = tanh(projected + n.blob({width}));
  return tops;
}

constexpr Row kRows[] = {{"LSTM", "recurrent", lstm}, {"RNN", "recurrent", rnn}};

}  // namespace

std::span<const Row> recurrent_rows() { return kRows; }

}  // namespace ferrule::caffe
