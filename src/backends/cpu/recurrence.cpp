// All the steps of a recurrent layer as one task. Each step takes the hidden units a block at a time: the sums of all
// of a block's gates are one product, and become its next state while they are in the first-level cache.
#include <algorithm>
#include <array>

#include "backends/cpu/layers.h"
#include "backends/cpu/simd/layers.h"
#include "ir/interpreter.h"
#include "ops/recurrent.h"

namespace ferrule::cpu {
namespace {

using Cell = Recurrent::Cell;
using Stage = simd::Gating::Stage;

constexpr int64_t kItemsAtOnce = 48;

/// A product of the state with the weights of some neighbouring gates. A step has one, or two for a GRU that resets
/// its state before the weights.
struct Phase {
  Stage stage;
  int64_t first_gate;
  int64_t gates;
  int64_t offset = 0;  ///< Of its packed weights.
};

struct Form {
  explicit Form(const Node& node) : op(*node.op.as<Recurrence>()), width(node.inputs[1].dim(1).value()) {
    const Recurrent& layer = op.layer;
    const Stage plain = layer.candidate.kind == GateFunction::Kind::relu ? Stage::relu : Stage::tanh;
    phases = {{layer.cell == Cell::lstm  ? Stage::lstm
               : layer.cell == Cell::gru ? Stage::gru
                                         : plain,
               0, layer.gates()}};
    if (layer.cell == Cell::gru && !layer.linear_before_reset)
      phases = {{Stage::gru_gates, 0, 2}, {Stage::gru_candidate, 2, 1}};
    for (Phase& phase : phases) {
      phase.offset = floats;
      floats += checked_mul(width, round_up(phase.gates * width, simd::geometry().lanes));
    }
  }

  const Recurrence& op;
  int64_t width;
  int64_t block = simd::geometry().panel;
  std::vector<Phase> phases;
  int64_t floats = 0;
};

/// The columns of a block are its units of one gate, then of the next. They lie in panels, as `simd::multiply` reads.
void pack(const Form& form, const Tensor& weights, float* out) {
  const auto [lanes, panel] = simd::geometry();
  const int64_t width = form.width;
  for (const Phase& phase : form.phases) {
    for (int64_t first = 0; first < width; first += form.block) {
      const int64_t units = std::min(form.block, width - first);
      for (int64_t start = 0; start < phase.gates * units; start += panel) {
        const Range columns = {start, std::min(start + panel, phase.gates * units)};
        const int64_t pitch = round_up(columns.size(), lanes);
        for_each_item(columns, units, [&](int64_t gate, Range part) {
          const int64_t row = (phase.first_gate + gate) * width + first + part.begin;
          copy_box(kFloat, std::array{part.size(), width}, weights.data() + row * width * kFloat,
                   std::array{width, int64_t{1}}, out + gate * units + part.begin - start,
                   std::array{int64_t{1}, pitch});
        });
        out += width * pitch;
      }
    }
  }
}

/// Its turns are the phases of each step, and then one that finishes the results. Threads share the items of the batch,
/// or the units of each turn where the weights would crowd one core's cache.
class RecurrenceTask final : public Task {
 public:
  RecurrenceTask(const Form& form, const float* weights, std::span<const View> operands)
      : form_(form),
        layer_(form.op.layer),
        weights_(weights),
        steps_(operands[0].shape[0]),
        batch_(operands[0].shape[1]),
        turns_(steps_ * std::ssize(form.phases) + 1),
        outputs_(operands.size() - (layer_.cell == Cell::lstm ? 3 : 2)) {
    name = "recurrence";
    weight_bytes = form.floats * kFloat;
    is_stepwise = weight_bytes >= cache_bytes() / 4 && (batch_ < kItemsAtOnce || weight_bytes > cache_bytes());
    rows = is_stepwise ? turns_ : batch_;
    columns = is_stepwise ? form.width : 1;
    column_grain = form.block;
    scratch_bytes = (std::min(batch_, kItemsAtOnce) * layer_.gates() + 1) * form.block * kFloat;
    cycles = multiply_cycles(static_cast<double>(form.floats) * static_cast<double>(steps_ * (batch_ + 2)));
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    if (is_stepwise) return run_turns(frame, range, {0, batch_}, wanted);
    for (int64_t item = range.begin; item < range.end; item += kItemsAtOnce)
      run_turns(frame, {0, turns_}, {item, std::min(item + kItemsAtOnce, range.end)}, {0, form_.width});
  }

 private:
  // The operands that are read start so, and may go on with the peepholes and the lengths.
  enum Input : uint8_t { kProjected, kBias, kHidden, kCell, kPeepholes };

  int64_t time_of(int64_t step) const { return layer_.reverse ? steps_ - 1 - step : step; }
  /// Until the last turn, an item that has ended has its state there rather than zeros.
  float* state_after(const Frame& frame, int64_t step) const {
    return step < 0 ? frame.at(kHidden) : frame.at(outputs_) + time_of(step) * batch_ * form_.width;
  }
  /// The last cell state, or the last hidden state, which until then is free for a GRU's use.
  float* kept(const Frame& frame) const { return frame.at(frame.operands.size() - 1); }
  bool is_running(const Frame& frame, int64_t item, int64_t step) const {
    return !layer_.has_lengths || time_of(step) < frame.at<int64_t>(outputs_ - 1)[item];
  }

  void copy_state(const float* from, float* to, Range items, Range units) const {
    for (int64_t at = items.begin * form_.width + units.begin; at < items.end * form_.width; at += form_.width)
      std::copy_n(from + at, units.size(), to + at);
  }

  void run_turns(const Frame& frame, Range turns, Range items, Range units) const {
    if (turns.begin == 0 && layer_.cell == Cell::lstm) copy_state(frame.at(kCell), kept(frame), items, units);
    const int64_t blocks = ceil_div(units.size(), form_.block);
    for_each_item(turns, std::ssize(form_.phases), [&](int64_t step, Range phases) {
      if (step == steps_) return finish(frame, items, units);
      for (const Phase& phase : std::span(form_.phases).subspan(phases.begin, phases.size())) {
        for (int64_t i = 0; i < blocks; ++i) {
          // Every other step goes backward, and so begins with the weights that are still in cache.
          const int64_t first = units.begin + (step % 2 == 0 ? i : blocks - 1 - i) * form_.block;
          run_block(frame, phase, step, items, {first, std::min(first + form_.block, units.end)});
        }
      }
    });
  }

  void run_block(const Frame& frame, const Phase& phase, int64_t step, Range items, Range units) const {
    for (int64_t item = items.begin, end = item; item < items.end; item = end) {
      const bool runs = is_running(frame, item, step);
      while (end < std::min(items.end, item + kItemsAtOnce) && is_running(frame, end, step) == runs) ++end;
      runs ? advance(frame, phase, step, {item, end}, units)
           : copy_state(state_after(frame, step - 1), state_after(frame, step), {item, end}, units);
    }
  }

  void advance(const Frame& frame, const Phase& phase, int64_t step, Range items, Range units) const {
    const int64_t width = form_.width;
    const int64_t at = items.begin * width + units.begin;
    const float* hidden = state_after(frame, step - 1);
    const simd::Run depth = {0, width};
    simd::Block sums = {reinterpret_cast<float*>(frame.scratch), phase.gates * form_.block, items.size(),
                        phase.gates * units.size()};
    const simd::Product product = {
        .a = (phase.stage == Stage::gru_candidate ? kept(frame) : hidden) + items.begin * width,
        .a_pitch = width,
        .runs = {&depth, 1},
        .b = weights_ + phase.offset + units.begin * phase.gates * width,
        .c = sums};
    for (Range left = {0, sums.columns}; left.size() > 0; left.end = std::exchange(left.begin, 0)) {
      if (is_stepwise && step % 2 != 0) left.begin = (left.end - 1) / form_.block * form_.block;
      simd::multiply(product, left);
    }
    sums.columns = units.size();
    const int64_t pitch = layer_.gates() * width;
    const float* projected = frame.at(kProjected) + (time_of(step) * batch_ + items.begin) * pitch + units.begin;
    const bool has_factors = layer_.has_peepholes || phase.stage == Stage::gru;
    const bool is_hard = layer_.gate.kind == GateFunction::Kind::hard_sigmoid;
    simd::apply_gates({phase.stage, sums, width, projected, pitch, hidden + at, kept(frame) + at,
                       state_after(frame, step) + at,
                       has_factors ? frame.at(layer_.cell == Cell::lstm ? kPeepholes : kBias) + units.begin : nullptr,
                       static_cast<float>(layer_.clip), static_cast<float>(form_.op.cell_clip),
                       is_hard ? static_cast<float>(layer_.gate.alpha) : 0, static_cast<float>(layer_.gate.beta)});
  }

  void finish(const Frame& frame, Range items, Range units) const {
    copy_state(state_after(frame, steps_ - 1), frame.at(outputs_ + 1), items, units);
    for (int64_t step = 0; step < steps_ && layer_.has_lengths; ++step) {
      for (int64_t item = items.begin; item < items.end; ++item) {
        if (is_running(frame, item, step)) continue;
        std::fill_n(state_after(frame, step) + item * form_.width + units.begin, units.size(), 0.0F);
      }
    }
  }

  const Form& form_;
  const Recurrent& layer_;
  const float* weights_;
  int64_t steps_;
  int64_t batch_;
  int64_t turns_;
  size_t outputs_;  ///< The first among the operands.
};

class RecurrenceKernel final : public Kernel {
 public:
  RecurrenceKernel(const Node& node, WeightStore& store) : form_(node) {
    const Tensor weights = evaluate(node.inputs[1]);
    const std::array<int64_t, 3> shape = {-1, form_.width, form_.phases[0].gates};  // Unlike any other layer's.
    weights_ = store.find_or_pack(
        form_.floats * kFloat, [&] { return fingerprint({bytes_of(shape), {weights.data(), weights.bytes()}}); },
        [&](float* out) { pack(form_, weights, out); });
  }

  bool reads(size_t input) const override { return input != 1; }

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& /*sizes*/) const override {
    return std::make_unique<RecurrenceTask>(form_, weights_.get(), operands);
  }

 private:
  Form form_;
  std::shared_ptr<const float> weights_;
};

}  // namespace

bool is_tuned_recurrence(const Node& node) {
  using enum GateFunction::Kind;
  const auto* op = node.op.as<Recurrence>();
  if (op == nullptr || node.type().dtype != DType::f32) return false;
  const Recurrent& layer = op->layer;
  const bool is_usual = (layer.gate.kind == sigmoid || (layer.gate.kind == hard_sigmoid && layer.gate.alpha > 0)) &&
                        (layer.candidate.kind == tanh || (layer.candidate.kind == relu && layer.cell == Cell::plain)) &&
                        layer.output.kind == tanh && !layer.couples_forget_gate;
  return is_usual && node.inputs[1].node->is_constant && node.inputs[1].dim(1) != 0;
}

int64_t recurrence_weight_bytes(const Node& node) { return is_tuned_recurrence(node) ? Form(node).floats * kFloat : 0; }

std::unique_ptr<Kernel> recurrence_kernel(const Node& node, WeightStore& store) {
  return is_tuned_recurrence(node) ? std::make_unique<RecurrenceKernel>(node, store) : nullptr;
}

}  // namespace ferrule::cpu
