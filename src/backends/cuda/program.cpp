#include "backends/cuda/program.h"

#include "core/clock.h"
#include "ir/interpreter.h"

namespace ferrule::cuda {

Program::Program(std::shared_ptr<const Graph> graph, Resources& resources, Choices choices)
    : graph_(std::move(graph)), resources_(resources), choices_(choices), analysis_(*graph_), stages_(1) {
  for (const auto& node : graph_->nodes) {
    if (node->is_constant || node->op.as<Input>()) continue;
    plan::Segment& segment = stages_.back().segment;
    if (runs_on_card(*node)) {
      analysis_.kernels[node->id] = target_.kernel_for(*node);
      segment.nodes.push_back(node.get());
      continue;
    }
    segment.barrier = node.get();
    for (const Body& body : node->bodies)
      segment.bodies.push_back(std::make_unique<Program>(body.graph, resources, choices));
    stages_.emplace_back();
  }
  assign_slots();
}

/// Gives a slot to each value that enters or leaves a segment, and computes the constants where they are read.
void Program::assign_slots() {
  std::vector<Stage*> last_readers;
  const auto use = [&](Value value, Stage* stage, bool is_on_host) {
    if (!analysis_.slots[value]) {
      analysis_.slots[value] = last_readers.size();
      last_readers.emplace_back();
      host_constants_.emplace_back();
      weights_.emplace_back();
      is_read_on_host_.push_back(false);
    }
    const size_t slot = *analysis_.slots[value];
    last_readers[slot] = stage;
    if (is_on_host && stage != nullptr) is_read_on_host_[slot] = true;
    if (!value.node->is_constant) return;
    if (is_on_host && !host_constants_[slot]) host_constants_[slot] = evaluate(value);
    if (!is_on_host && !weights_[slot]) weights_[slot] = resources_.upload(value, choices_.shares_weights);
  };
  for (const Value input : graph_->inputs) use(input, &stages_.front(), false);
  for (Stage& stage : stages_) {
    for (const Node* node : stage.segment.nodes) {
      for (const Value input : node->inputs) {
        const Node& maker = *input.node;
        if (maker.is_constant || maker.op.as<Input>() || maker.id < stage.segment.nodes.front()->id)
          use(input, &stage, false);
      }
    }
    if (stage.segment.barrier == nullptr) continue;
    for (const Value input : stage.segment.barrier->inputs) use(input, &stage, true);
    for (const Value output : stage.segment.barrier->outputs()) use(output, &stage, true);
  }
  for (const Value output : graph_->outputs) use(output, nullptr, true);
  for (size_t slot = 0; slot < last_readers.size(); ++slot) {
    if (last_readers[slot] != nullptr) last_readers[slot]->expiring.push_back(slot);
  }
}

Tensors Program::run(std::span<const Tensor> inputs, size_t kept, Context& context) const {
  const auto slot_of = [&](Value value) { return *analysis_.slots[value]; };
  Tensors slots = host_constants_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    slots[slot_of(graph_->inputs[i])] = inputs[i];
    context.sizes.bind(graph_->inputs[i].shape(), inputs[i].shape());
  }
  std::vector<bool> is_wanted_on_host = is_read_on_host_;
  for (size_t i = kept; i < graph_->outputs.size(); ++i) is_wanted_on_host[slot_of(graph_->outputs[i])] = true;

  for (const Stage& stage : stages_) {
    if (!stage.segment.nodes.empty()) replay_for(stage, context).run(slots, is_wanted_on_host, context);
    if (stage.segment.barrier != nullptr) run_on_host(stage.segment, slots, context);
    for (const size_t slot : stage.expiring) slots[slot] = {};
  }
  Tensors outputs;
  for (const Value output : graph_->outputs) outputs.push_back(slots[slot_of(output)]);
  slots.clear();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool is_kept = i < kept && is_numeric(outputs[i].dtype());
    outputs[i] = is_kept ? alone_on_card(std::move(outputs[i])) : resources_.to_host(outputs[i]);
  }
  return outputs;
}

const Replay& Program::replay_for(const Stage& stage, Context& context) const {
  constexpr size_t kMostKept = 32;
  auto& replays = stage.replays;
  if (!replays.empty() && replays.front().second.is_stale()) replays.clear();
  const auto found = std::ranges::find_if(
      replays, [&](const auto& entry) { return entry.first == context.sizes.symbols() && !entry.second.is_stale(); });
  if (found != replays.end()) {
    replays.splice(replays.begin(), replays, found);
    return replays.front().second;
  }
  for (const Node* node : stage.segment.nodes) {
    if (Tensors none; node->op.as<Check>()) Eval::run(*node, {}, none, context);
  }
  plan::Plan plan;
  plan::place_steps(plan, *graph_, stage.segment, analysis_, target_, context.sizes);
  plan::group_steps(plan, target_);
  if (replays.size() == kMostKept) replays.pop_back();
  return replays
      .emplace_front(context.sizes.symbols(),
                     Replay(std::move(plan), weights_, resources_, context.sizes, choices_.watches))
      .second;
}

void Program::run_on_host(const plan::Segment& segment, Tensors& slots, Context& context) const {
  Node& node = *segment.barrier;
  Tensors inputs;
  for (const Value input : node.inputs) inputs.push_back(resources_.to_host(slots[*analysis_.slots[input]]));
  Tensors results;
  const double start = now();
  Eval::run(node, inputs, results, context, segment.bodies);
  if (context.profile != nullptr && node.bodies.empty()) {
    context.profile->push_back({fmt::format("{} (host)", node.op->name), node.sources, start, now() - start});
  }
  for (const Value output : node.outputs()) slots[*analysis_.slots[output]] = std::move(results[output.index]);
}

Tensor Program::alone_on_card(Tensor tensor) const {
  Card& card = resources_.card();
  if (tensor.owners() == 1 && card.holds(tensor.data())) return tensor;
  Tensor copy = card.tensor(tensor.dtype(), tensor.shape());
  card.copy(copy.data(), tensor.data(), tensor.bytes());
  card.wait();
  return copy;
}

}  // namespace ferrule::cuda
