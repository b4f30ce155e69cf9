#include "ops/recurrent.h"

#include <array>

#include "formats/onnx_writer/node_writer.h"
#include "ops/movement.h"

namespace ferrule::onnx_writer {
namespace {

using Cell = Recurrent::Cell;

/// The lists of alphas and betas have entries only for the functions that take them.
void add_activations(const std::vector<GateFunction>& functions, AttributeList& attributes) {
  constexpr std::pair<const char*, int> kNamesAndParameters[] = {
      {"Sigmoid", 0},         {"Tanh", 0},        {"Relu", 0}, {"Affine", 2},   {"ScaledTanh", 2}, {"LeakyRelu", 1},
      {"ThresholdedRelu", 1}, {"HardSigmoid", 2}, {"Elu", 1},  {"Softsign", 0}, {"Softplus", 0}};
  std::vector<std::string> names;
  std::vector<double> alphas;
  std::vector<double> betas;
  for (const GateFunction& function : functions) {
    const auto [name, parameters] = kNamesAndParameters[static_cast<size_t>(function.kind)];
    names.emplace_back(name);
    if (parameters > 0) alphas.push_back(function.alpha);
    if (parameters > 1) betas.push_back(function.beta);
  }
  attributes.emplace_back("activations", names);
  if (!alphas.empty()) attributes.emplace_back("activation_alpha", alphas);
  if (!betas.empty()) attributes.emplace_back("activation_beta", betas);
}

AttributeList attributes_of(const Recurrent& op, int64_t width) {
  AttributeList attributes = {{"hidden_size", width}, {"direction", op.reverse ? "reverse" : "forward"}};
  std::vector<GateFunction> functions = {op.candidate};
  if (op.cell != Cell::plain) functions.insert(functions.begin(), op.gate);
  if (op.cell == Cell::lstm) functions.push_back(op.output);
  add_activations(functions, attributes);
  if (std::isfinite(op.clip)) attributes.emplace_back("clip", op.clip);
  if (op.cell == Cell::gru && op.linear_before_reset) attributes.emplace_back("linear_before_reset", 1);
  if (op.cell == Cell::lstm && op.couples_forget_gate) attributes.emplace_back("input_forget", 1);
  return attributes;
}

Values write_recurrent(const NodeWriter& w, const Recurrent& op) {
  const RecurrentInputs in = op.unpack(w.node.inputs);
  const Dim& width = in.hidden_weights.dim(1);
  if (!DTypes{DType::f16, DType::f32}.has(in.x.dtype()) || !width.is_constant()) return {};
  // ONNX has an axis for the direction, and takes zeros for what is left out.
  const auto directed = [](Value value) { return value ? unsqueeze(value, {0}) : value; };
  const auto optional = [&](Value value) { return value && is_all_zeros(value) ? Value() : directed(value); };
  const Values inputs = {in.x,
                         directed(in.input_weights),
                         directed(in.hidden_weights),
                         optional(concat({in.input_bias, in.hidden_bias}, 0)),
                         in.lengths ? cast(in.lengths, DType::i32) : Value(),
                         optional(in.hidden),
                         optional(in.cell),
                         optional(in.peepholes)};
  Types types;
  for (const Result& result : w.node.results) {
    Shape& shape = types.emplace_back(result.type).shape;
    shape.insert(shape.end() - 2, 1);
  }
  constexpr std::array kNames = {"RNN", "GRU", "LSTM"};
  Values results = w.emit_all(types, kNames[static_cast<size_t>(op.cell)], inputs, attributes_of(op, width.value()));
  for (Value& result : results) result = squeeze(result, {-3});
  return results;
}

// As an idiom it still sees that a state is zeros, and its reshapes merge with those around it.
constexpr Row kRows[] = {idiom<Recurrent, write_recurrent>()};

}  // namespace

std::span<const Row> recurrent_rows() { return kRows; }

}  // namespace ferrule::onnx_writer
