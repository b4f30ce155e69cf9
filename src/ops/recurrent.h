#pragma once

#include <cmath>

#include "ir/builder.h"

namespace ferrule {

/// What a recurrent cell applies to its gates.
struct GateFunction {
  enum class Kind : uint8_t {
    sigmoid,
    tanh,
    relu,
    affine,       ///< alpha·x + beta
    scaled_tanh,  ///< alpha·tanh(beta·x)
    leaky_relu,
    thresholded_relu,
    hard_sigmoid,
    elu,
    softsign,
    softplus,
  };
  Kind kind;
  double alpha = 0;
  double beta = 0;

  Value operator()(Value x) const;
};

/// The tensors of one direction of one layer. Gates are stacked in ONNX's order: input, output, forget and candidate
/// for an LSTM; update, reset and candidate for a GRU. All but the first three may be no value.
struct RecurrentInputs {
  Value x;                 ///< [time, batch, features]
  Value input_weights;     ///< [gates·hidden, features]
  Value hidden_weights;    ///< [gates·hidden, hidden]
  Value input_bias = {};   ///< [gates·hidden]
  Value hidden_bias = {};  ///< [gates·hidden]
  Value hidden = {};       ///< [batch, hidden], the first state.
  Value cell = {};         ///< [batch, hidden], for an LSTM.
  Value peepholes = {};    ///< [3·hidden], for an LSTM.
  /// [batch]. Beyond its length, an item's state stays as it is and its output is zero.
  Value lengths = {};
};

/// One direction of a recurrent layer. Gives the hidden state after each step, [time, batch, hidden], the last hidden
/// state, and for an LSTM the last cell state.
struct Recurrent {
  enum class Cell : uint8_t { plain, gru, lstm };
  static constexpr std::string_view name = "recurrent";
  Cell cell;
  bool reverse = false;
  GateFunction gate = {GateFunction::Kind::sigmoid};
  GateFunction candidate = {GateFunction::Kind::tanh};  ///< The only function of a plain cell.
  GateFunction output = {GateFunction::Kind::tanh};     ///< Of an LSTM's cell state.
  double clip = HUGE_VAL;                               ///< Bounds what goes into `gate` and `candidate`.
  bool linear_before_reset = false;  ///< Whether a GRU's reset gate applies after the hidden weights.
  bool couples_forget_gate = false;  ///< Whether an LSTM's forget gate is 1 less its input gate.
  /// Which of the optional inputs the node has. `recurrent` sets these, and fills in the others with zeros.
  bool has_peepholes = false;
  bool has_lengths = false;

  int gates() const { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }
  /// Names the inputs of a node.
  RecurrentInputs unpack(const Values& in) const;

  Types infer(Builder&, const Values& in) const;
  Values lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node);
  std::string attributes() const;
};

Values recurrent(const RecurrentInputs& inputs, Recurrent op);

/// The steps of a `Recurrent` layer, once its input has been through the input weights and has all the biases that it
/// can take. It has the layer's inputs less those weights and their bias, and any lengths are int64.
struct Recurrence {
  static constexpr std::string_view name = "recurrence";
  Recurrent layer;
  double cell_clip = HUGE_VAL;  ///< Bounds an LSTM's cell state.

  Types infer(Builder&, const Values& in) const;
  Values lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node);
  std::string attributes() const { return layer.attributes(); }
};

/// Restacks the equal parts of the first axis: part i of the result is part `order[i]`. PyTorch's, Paddle's and Keras's
/// LSTM gates need {0, 3, 1, 2}, and the first two's GRU gates {1, 0, 2}.
Value reorder_gates(Value stacked, const Axes& order);

}  // namespace ferrule
