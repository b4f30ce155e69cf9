#include "formats/tensorflow/table.h"
#include "ops/activation.h"
#include "ops/control_flow.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/scan.h"
#include "ops/sort.h"

// Fused recurrent cells, and decoding what they give.
namespace ferrule::tensorflow {
namespace {

/// One step. The node's last inputs are the weights, three peepholes and the bias. The gates are stacked as input,
/// candidate, forget and output; the second version swaps the middle two, and has other defaults.
Values lstm_step(NodeReader& n, Value x, Value old_cell, Value old_output, bool is_second_version) {
  Values sums = split_evenly(matmul(concat({x, old_output}, 1), n.input(-5, 2)) + n.input(-1), 1, 4);
  if (is_second_version) std::swap(sums[1], sums[2]);
  const bool peeks = n.flag("use_peephole");
  const auto gate = [&](Value sum, Value cell, int peephole) {
    return sigmoid(peeks ? sum + cell * n.input(peephole) : sum);
  };
  const Value input = gate(sums[0], old_cell, -4);
  const Value candidate = tanh(sums[1]);
  const Value forget = gate(is_second_version ? sums[2] : sums[2] + n.number("forget_bias", 1), old_cell, -3);
  Value cell = candidate * input + old_cell * forget;
  if (const double limit = n.number("cell_clip", is_second_version ? 0 : 3); limit > 0)
    cell = clamp(cell, -limit, limit);
  const Value output = gate(sums[3], cell, -2);
  return {input, cell, forget, output, candidate, tanh(cell), tanh(cell) * output};
}

/// The inputs start with the number of steps to take, x, the cell and the output. Later steps give zeros.
Results lstm_steps(NodeReader& n, bool is_second_version) {
  const Value x = n.input(1, 3);
  const Dim steps = n.size(0);
  Values results = loop_over({narrow(x, 0, 0, steps)}, {n.input(2, 2), n.input(3, 2)},
                             [&](const Values& slices, const Values& state) {
                               const Values step = lstm_step(n, slices[0], state[0], state[1], is_second_version);
                               return Trip{{step[1], step[6]}, step};
                             });
  results.erase(results.begin(), results.begin() + 2);
  for (Value& result : results) result = pad(result, {0, 0, 0}, {x.dim(0) - steps, 0, 0});
  return results;
}

/// The inputs are x, the state, and the weights and then the biases of the gates and of the candidate.
Results gru_cell(NodeReader& n) {
  const auto [x, state] = std::pair(n.input(0, 2), n.input(1, 2));
  const Values gates = split_evenly(sigmoid(matmul(concat({x, state}, 1), n.input(2, 2)) + n.input(4)), 1, 2);
  const Value candidate = tanh(matmul(concat({x, state * gates[0]}, 1), n.input(3, 2)) + n.input(5));
  return {gates[0], gates[1], candidate, gates[1] * (state - candidate) + candidate};
}

/// Takes scores [time, batch, classes] and lengths. Gives the labels as a sparse tensor, and the negated scores.
Results ctc_greedy(NodeReader& n) {
  const Value scores = move_axis(n.input(0, 3), 0, 1);
  const int64_t blank = n.integer("blank_index", -1);
  const Value best = arg_reduce(scores, 2, true, false);
  const Value is_used = is_less(positions(best, 1), unsqueeze(cast(n.input(1, 1), DType::i64), {1}));
  Value is_kept = is_used & ~is_equal(best, n.b.size(blank < 0 ? scores.dim(2) + blank : blank));
  if (n.flag("merge_repeated")) is_kept = is_kept & ~is_equal(best, pad(best, {0, 1}, {0, -1}, n.b.size(-1)));
  const Value ones = cast(is_kept, DType::i64);
  const Value places = nonzero(is_kept);
  const Value columns = gather_nd(cumulate(Reduce::Kind::sum, ones, 1, {.exclusive = true}), places);
  const Value longest = maximum(reduce(Reduce::Kind::max, sum(ones, {1}), {0, 1}, false), 0);
  return {concat({narrow(places, 1, 0, 1), unsqueeze(columns, {1})}, 1), gather_nd(best, places),
          stack({n.b.size(best.dim(0)), longest}, 0),
          -sum(where(is_used, reduce(Reduce::Kind::max, scores, {2}, false), 0), {1})};
}

constexpr std::string_view kLstmOutputs = "i cs f o ci co h";

constexpr Row kRows[] = {
    {"BlockLSTM", [](NodeReader& n) { return lstm_steps(n, false); }, kLstmOutputs},
    {"BlockLSTMV2", [](NodeReader& n) { return lstm_steps(n, true); }, kLstmOutputs},
    {"CTCGreedyDecoder", ctc_greedy, "decoded_indices decoded_values decoded_shape log_probability"},
    {"GRUBlockCell", gru_cell, "r u c h"},
    {"LSTMBlockCell",
     [](NodeReader& n) -> Results { return lstm_step(n, n.input(0, 2), n.input(1, 2), n.input(2, 2), false); },
     kLstmOutputs},
};

}  // namespace

Rows recurrent_rows() { return kRows; }

}  // namespace ferrule::tensorflow
