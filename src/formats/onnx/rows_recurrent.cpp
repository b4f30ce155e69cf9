#include <algorithm>

#include "core/text.h"
#include "formats/onnx/table.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/recurrent.h"

namespace ferrule::onnx {
namespace {

using Cell = Recurrent::Cell;
using Kind = GateFunction::Kind;

struct NamedFunction {
  std::string_view name;
  GateFunction defaults;
  int parameters = 0;
};

constexpr NamedFunction kFunctions[] = {
    {"sigmoid", {Kind::sigmoid}},
    {"tanh", {Kind::tanh}},
    {"relu", {Kind::relu}},
    {"affine", {Kind::affine, 1, 0}, 2},
    {"scaledtanh", {Kind::scaled_tanh, 1, 1}, 2},
    {"leakyrelu", {Kind::leaky_relu, 0.01F}, 1},
    {"thresholdedrelu", {Kind::thresholded_relu, 1}, 1},
    {"hardsigmoid", {Kind::hard_sigmoid, 0.2F, 0.5}, 2},
    {"elu", {Kind::elu, 1}, 1},
    {"softsign", {Kind::softsign}},
    {"softplus", {Kind::softplus}},
};

/// The functions of all directions. Only those that have parameters take from the lists of alphas and betas.
std::vector<GateFunction> gate_functions(NodeReader& n) {
  const Attributes::Numbers alphas = n.numbers("activation_alpha", {});
  const Attributes::Numbers betas = n.numbers("activation_beta", {});
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  std::vector<GateFunction> functions;
  for (const std::string& name : n.texts("activations", {})) {
    const auto* found = std::ranges::find(kFunctions, lowercase(name), &NamedFunction::name);
    expect(found != std::end(kFunctions), "the activation \"{}\" is not known", name);
    GateFunction& function = functions.emplace_back(found->defaults);
    if (found->parameters > 0 && alpha != alphas.end()) function.alpha = *alpha++;
    if (found->parameters > 1 && beta != betas.end()) function.beta = *beta++;
  }
  return functions;
}

Recurrent options(NodeReader& n, Cell cell, int direction) {
  Recurrent op = {.cell = cell, .clip = n.number("clip", HUGE_VAL)};
  op.linear_before_reset = cell == Cell::gru && n.flag("linear_before_reset");
  op.couples_forget_gate = cell == Cell::lstm && n.flag("input_forget");
  const std::vector<GateFunction> functions = gate_functions(n);
  if (functions.empty()) return op;
  const size_t each = cell == Cell::lstm ? 3 : cell == Cell::gru ? 2 : 1;
  expect(functions.size() >= (direction + 1) * each, "{} activations are too few", functions.size());
  auto next = functions.begin() + static_cast<int64_t>(direction * each);
  if (cell != Cell::plain) op.gate = *next++;
  op.candidate = *next++;
  if (cell == Cell::lstm) op.output = *next;
  return op;
}

Values recurrent_layer(NodeReader& n, Cell cell, Value input_weights, Value hidden_weights) {
  enum Direction : uint8_t { kForward, kReverse, kBoth };
  const int direction = n.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = direction == kBoth ? 2 : 1;
  const bool batch_first = n.flag("layout");
  n.dismiss({"output_sequence"});
  if (n.has("hidden_size"))
    n.b.require_equal(n.integer("hidden_size"), hidden_weights.dim(-1), "the weights do not have the hidden size");

  std::vector<Values> results(cell == Cell::lstm ? 3 : 2);
  for (int i = 0; i < directions; ++i) {
    const auto part = [&](Value both, int axis = 0) {
      return both ? squeeze(split_evenly(both, axis, directions)[i], {axis}) : both;
    };
    RecurrentInputs in = {batch_first ? move_axis(n.input(0), 0, 1) : n.input(0), part(input_weights),
                          part(hidden_weights)};
    if (n.has_input(3)) {
      const Values biases = split_evenly(part(n.input(3)), 0, 2);
      std::tie(in.input_bias, in.hidden_bias) = std::pair(biases[0], biases[1]);
    }
    in.lengths = n.optional(4);
    in.hidden = part(n.optional(5), batch_first ? 1 : 0);
    if (cell == Cell::lstm)
      std::tie(in.cell, in.peepholes) = std::pair(part(n.optional(6), batch_first ? 1 : 0), part(n.optional(7)));
    Recurrent op = options(n, cell, i);
    op.reverse = direction == kReverse || i == 1;
    for (size_t k = 0; const Value result : recurrent(in, op)) {
      // As in ONNX Runtime, an item of no steps ends with zeros, not with its first state.
      const bool is_masked = k > 0 && in.lengths;
      results[k++].push_back(is_masked ? where(is_less(0, unsqueeze(in.lengths, {1})), result, 0) : result);
    }
  }
  Values outputs = {batch_first ? move_axis(stack(results[0], 2), 1, 0) : stack(results[0], 1)};
  for (size_t k = 1; k < results.size(); ++k) outputs.push_back(stack(results[k], batch_first ? 1 : 0));
  return outputs;
}

Values recurrent_row(NodeReader& n, Cell cell) { return recurrent_layer(n, cell, n.input(1), n.input(2)); }

/// The weights are transposed, and have scales by direction and perhaps by column. They are dequantised, where ONNX
/// Runtime also rounds each step's input to 8 bits.
Values dynamic_quantize_lstm(NodeReader& n) {
  const auto weights = [&](int i, int scales) {
    const auto spread = [&](Value x) { return cast(reshape_with_rest(x, {n.input(i).dim(0), -1, 1}), DType::f32); };
    return (cast(transpose_matrices(n.input(i)), DType::f32) - spread(n.input(scales + 1))) * spread(n.input(scales));
  };
  return recurrent_layer(n, Cell::lstm, weights(1, 8), weights(2, 10));
}

constexpr Row kRows[] = {
    {"GRU", 1, [](NodeReader& n) { return recurrent_row(n, Cell::gru); }},
    {"LSTM", 1, [](NodeReader& n) { return recurrent_row(n, Cell::lstm); }},
    {"RNN", 1, [](NodeReader& n) { return recurrent_row(n, Cell::plain); }},
    {"com.microsoft.DynamicQuantizeLSTM", 1, dynamic_quantize_lstm},
};

}  // namespace

Rows recurrent_rows() { return kRows; }

}  // namespace ferrule::onnx
