// Normalisations, softmax and recurrent networks.
#include "formats/paddle/node_reader.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

namespace ferrule::paddle {
namespace {

int channel_axis(NodeReader& n) { return n.channels_last() ? -1 : 1; }

Value batch_norm_row(NodeReader& n) {
  n.dismiss({"momentum"});
  n.optional("MomentumTensor");
  const Value x = n.input();
  const int axis = normalize_axis(channel_axis(n), x.rank());
  Value average = n.input("Mean");
  Value variance = n.input("Variance");
  n.set("MeanOut", average);
  n.set("VarianceOut", variance);
  const bool is_learning = n.flag("trainable_statistics") || !n.flag("is_test", true);
  if (!n.flag("use_global_stats") && is_learning) {  // The statistics are those of the batch.
    Sizes others = axes_from(x, 0);
    std::erase(others, axis);
    average = mean(x, others);
    variance = mean((x - average) * (x - average), others);
  }
  const auto given = [&](std::string_view slot, double absent) {
    return n.optional(slot) ? n.input(slot) : scalar_like(variance, absent);
  };
  return batch_norm(x, axis, given("Scale", 1), given("Bias", 0), average, variance, n.number("epsilon", 1e-5));
}

Value layer_norm_row(NodeReader& n) {
  const Value x = n.input();
  const int first = normalize_axis(n.integer("begin_norm_axis", 1), x.rank());
  const auto shaped = [&](Value vector) {
    return vector ? reshape(cast(vector, x.dtype()), {x.shape().begin() + first, x.shape().end()}) : vector;
  };
  return layer_norm(x, first, shaped(n.optional("Scale")), shaped(n.optional("Bias")), {n.number("epsilon", 1e-5)});
}

Value group_norm_row(NodeReader& n) {
  return group_norm(n.input(), channel_axis(n), n.integer("groups"), n.optional("Scale"), n.optional("Bias"),
                    n.number("epsilon", 1e-5));
}

Value instance_norm_row(NodeReader& n) {
  return instance_norm(n.input(), 1, n.optional("Scale"), n.optional("Bias"), n.number("epsilon", 1e-5));
}

Value affine_channel(NodeReader& n) {
  const Value x = n.input();
  return x * along(n.input("Scale"), x, channel_axis(n)) + along(n.input("Bias"), x, channel_axis(n));
}

/// Normalises by running sums. The sum of squares is already about the mean.
Value data_norm(NodeReader& n) {
  n.expect_default("slot_dim", -1);
  n.dismiss({"epsilon", "summary_decay_rate", "sync_stats", "data_layout"});
  const Value count = n.input("BatchSize");
  const Value y = (n.input() - n.input("BatchSum") / count) * sqrt(count / n.input("BatchSquareSum"));
  return n.flag("enable_scale_and_shift") ? y * n.input("scale_w") + n.input("bias") : y;
}

Value lrn(NodeReader& n) {
  return local_response_norm(n.input(), channel_axis(n), n.integer("n", 5), n.number("k", 2), n.number("alpha", 1e-4),
                             n.number("beta", 0.75));
}

Value maxout(NodeReader& n) {
  const int axis = normalize_axis(n.integer("axis", 1), n.input().rank());
  Shape shape = n.input().shape();
  shape[axis] = -1;
  shape.insert(shape.begin() + axis + 1, n.integer("groups"));
  return reduce(Reduce::Kind::max, reshape_with_rest(n.input(), shape), {axis + 1}, false);
}

Value softmax_row(NodeReader& n) {
  n.dismiss({"data_format"});
  return softmax(n.input(), n.integer("axis", -1));
}

Value cross_entropy(NodeReader& n) {
  n.dismiss({"numeric_stable_mode"});
  const Value x = n.input("Logits");
  const Value label = n.input("Label");
  const int64_t axis = n.integer("axis", -1);
  const auto ignored = static_cast<double>(n.integer("ignore_index", -100));
  const bool has_logits = n.flag("use_softmax", true);
  const Value logarithms = has_logits ? log_softmax(x, axis) : log(x);
  if (n.flag("soft_label")) {
    n.set("Loss", -sum(logarithms * label, {axis}));
  } else {
    const Value is_ignored = is_equal(label, ignored);
    n.set("Loss", where(is_ignored, 0, -gather_elements(logarithms, where(is_ignored, 0, label), axis)));
  }
  return has_logits ? softmax(x, axis) : x;
}

Recurrent cell_of(NodeReader& n) {
  switch (n.choice("mode", {"RNN_TANH", "RNN_RELU", "GRU", "LSTM"})) {
    case 0: return {Recurrent::Cell::plain};
    case 1: return {.cell = Recurrent::Cell::plain, .candidate = {GateFunction::Kind::relu}};
    case 2: return {.cell = Recurrent::Cell::gru, .linear_before_reset = true};
    default: return {Recurrent::Cell::lstm};
  }
}

/// The weights list two matrices for each layer and direction, and then two biases for each.
Value rnn(NodeReader& n) {
  n.dismiss({"dropout_prob", "seed", "input_size", "hidden_size"});
  n.optional("DropoutStateIn");
  Recurrent op = cell_of(n);
  const Axes order = op.gates() == 4 ? Axes{0, 3, 1, 2} : op.gates() == 3 ? Axes{1, 0, 2} : Axes{0};
  const int64_t directions = n.flag("is_bidirec") ? 2 : 1;
  const int64_t units = checked_mul(n.integer("num_layers", 1), directions);
  const Values weights = n.list("WeightList");
  const Values first = n.list("PreState");
  expect(units > 0 && std::ssize(weights) == checked_mul(units, 4) && first.size() == (op.gates() == 4 ? 2 : 1),
         "{} weights and {} states do not suit the layers", weights.size(), first.size());
  Value x = n.input("Input");
  Values outputs;
  std::vector<Values> last(first.size());
  for (int64_t unit = 0; unit < units; ++unit) {
    const auto weight = [&](int64_t i) { return reorder_gates(weights[2 * unit + i], order); };
    const auto state = [&](size_t i) {
      return i < first.size() ? squeeze(narrow(first[i], 0, unit, 1), {0}) : Value();
    };
    op.reverse = unit % directions == 1;
    const Values results = recurrent({x,
                                      weight(0),
                                      weight(1),
                                      weight(2 * units),
                                      weight(2 * units + 1),
                                      state(0),
                                      state(1),
                                      {},
                                      n.optional("SequenceLength")},
                                     op);
    outputs.push_back(results[0]);
    for (size_t i = 0; i < last.size(); ++i) last[i].push_back(results[1 + i]);
    if (std::ssize(outputs) == directions) x = concat(std::exchange(outputs, {}), -1);
  }
  Values states;
  for (const Values& parts : last) states.push_back(stack(parts, 0));
  n.set("State", states);
  if (n.wants("DropoutState")) n.set("DropoutState", full(n.b, DType::u8, {0}, 0));
  return x;
}

constexpr Row kRows[] = {
    {"affine_channel", kSame, "X Scale Bias > Out", affine_channel},
    {"batch_norm sync_batch_norm", "batch_norm",
     "X Mean Variance Scale Bias > Y MeanOut VarianceOut SavedMean SavedVariance ReserveSpace", batch_norm_row},
    {"data_norm", "", "X > Y", data_norm},
    {"group_norm", kSame, "X Scale Bias > Y Mean Variance", group_norm_row},
    {"instance_norm", kSame, "X Scale Bias > Y SavedMean SavedVariance", instance_norm_row},
    {"layer_norm", kSame, "X Scale Bias > Y Mean Variance", layer_norm_row},
    {"log_softmax", kSame, "X > Out", [](NodeReader& n) { return log_softmax(n.input(), n.integer("axis", -1)); }},
    {"lrn", kSame, "X > Out MidOut", lrn},
    {"maxout", kSame, "X > Out", maxout},
    {"rnn", kSame, "Input PreState WeightList SequenceLength DropoutStateIn > Out DropoutState State Reserve", rnn},
    {"softmax", kSame, "X > Out", softmax_row},
    {"softmax_with_cross_entropy", "cross_entropy_with_softmax", "Logits Label > Softmax Loss", cross_entropy},
};

}  // namespace

std::span<const Row> layer_rows() { return kRows; }

}  // namespace ferrule::paddle
