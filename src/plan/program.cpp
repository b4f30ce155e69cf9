#include "plan/program.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "core/clock.h"
#include "core/memory.h"
#include "ir/builtins.h"
#include "ir/interpreter.h"
#include "plan/plan.h"
#include "plan/recycler.h"

namespace ferrule::plan {
namespace {

constexpr size_t kPlansKept = 8;
constexpr int64_t kSmallArena = 512 << 10;

bool is_barrier(const Node& node) {
  return !node.bodies.empty() || !node.op->defines().empty() ||
         !std::ranges::all_of(node.inputs, is_numeric, &Value::dtype) ||
         !std::ranges::all_of(node.results, [](const Result& result) { return is_numeric(result.type.dtype); });
}

/// What one call has to itself. It is kept for later calls, so that they allocate nothing but their results.
struct Workspace {
  struct Remembered {
    Bindings::Symbols symbols;
    Plan plan;
  };

  Tensors slots;
  std::vector<std::vector<Remembered>> plans;  ///< For each segment, the most recently used first.
  std::shared_ptr<std::byte> arena;
  int64_t arena_bytes = 0;
  size_t made_bytes = 0;  ///< Of the tensors that this call has made.
};

class Program final : public Executable {
 public:
  Program(std::shared_ptr<const Graph> graph, Target& target)
      : graph_(std::move(graph)), target_(target), analysis_(*graph_), segments_(1) {
    for (const Value input : graph_->inputs) slot_of(input);
    std::vector<size_t> segment_of(graph_->nodes.size());
    for (const auto& node : graph_->nodes) {
      if (node->is_constant || node->op.as<Input>()) continue;
      with_context([&] { return node->describe(); }, [&] { add(*node, segment_of); });
    }
    for (const Value output : graph_->outputs) last_segment_[slot_of(output)] = segments_.size();
    expiring_.resize(segments_.size() + 1);
    for (size_t slot = 0; slot < constants_.size(); ++slot) {
      if (!constants_[slot]) expiring_[last_segment_[slot]].push_back(slot);
    }
  }

  void run(std::span<const Tensor> inputs, Tensors& outputs, Context& context) const override {
    std::unique_ptr<Workspace> space = take_workspace();  // After an error it is dropped.
    Tensors& slots = space->slots;
    for (size_t i = 0; i < inputs.size(); ++i) {
      slots[i] = inputs[i];
      context.sizes.bind(graph_->inputs[i].shape(), inputs[i].shape());
    }
    outputs.resize(graph_->outputs.size());
    for (size_t i = 0; i < segments_.size(); ++i) {
      if (!segments_[i].nodes.empty()) run_plan(plan_for(i, *space, context), *space, outputs, context);
      if (segments_[i].barrier != nullptr) run_barrier(segments_[i], slots, context);
      for (const size_t slot : expiring_[i]) slots[slot] = {};
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = slots[*analysis_.slots[graph_->outputs[i]]];
    recycler_->set_limit(2 * std::exchange(space->made_bytes, 0));
    for (const size_t slot : expiring_.back()) slots[slot] = {};
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(space));
  }

  size_t arena_bytes() const override { return largest_arena_; }

 private:
  size_t slot_of(Value value) {
    std::optional<size_t>& slot = analysis_.slots[value];
    if (!slot) {
      slot = constants_.size();
      constants_.push_back(value.node->is_constant ? evaluate(value) : Tensor());
      last_segment_.push_back(0);
    }
    last_segment_[*slot] = segments_.size() - 1;
    return *slot;
  }

  void add(Node& node, std::vector<size_t>& segment_of) {
    const bool barrier = is_barrier(node);
    if (!barrier) analysis_.kernels[node.id] = target_.kernel_for(node);
    const Kernel* kernel = analysis_.kernels[node.id].get();
    segment_of[node.id] = segments_.size();  // Nodes outside all segments have 0.
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value input = node.inputs[i];
      const bool is_read = kernel == nullptr || kernel->reads(i);
      if (is_read && (barrier || segment_of[input.node->id] != segments_.size())) slot_of(input);
    }
    if (!barrier) return segments_.back().nodes.push_back(&node);
    for (const Value output : node.outputs()) slot_of(output);
    segments_.back().barrier = &node;
    for (const Body& body : node.bodies) segments_.back().bodies.push_back(compile(body.graph, target_));
    segments_.emplace_back();
  }

  std::unique_ptr<Workspace> take_workspace() const {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      auto space = std::make_unique<Workspace>();
      space->slots = constants_;
      space->plans.resize(segments_.size());
      return space;
    }
    std::unique_ptr<Workspace> space = std::move(idle_.back());
    idle_.pop_back();
    return space;
  }

  const Plan& plan_for(size_t segment, Workspace& space, Context& context) const {
    auto& plans = space.plans[segment];
    auto found = std::ranges::find(plans, context.sizes.symbols(), &Workspace::Remembered::symbols);
    if (found == plans.end()) {
      if (plans.size() == kPlansKept) plans.pop_back();  // First, so that the new plan gets memory that is in cache.
      Plan plan;
      for (const Node* node : segments_[segment].nodes) {
        if (Tensors none; node->results.empty()) Eval::run(*node, {}, none, context);  // The conditions on sizes.
      }
      place_steps(plan, *graph_, segments_[segment], analysis_, target_, context.sizes);
      group_steps(plan, target_);
      assign_memory(plan);
      for (Step& step : plan.steps) step.views = std::vector<View>();  // Freeing them costs least while in cache.
      found = plans.insert(plans.end(), {context.sizes.symbols(), std::move(plan)});
    }
    std::rotate(plans.begin(), found, found + 1);
    return plans.front().plan;
  }

  void run_plan(const Plan& plan, Workspace& space, const Tensors& offered, Context& context) const {
    if (plan.arena_bytes > space.arena_bytes) {
      space.arena = nullptr;
      space.arena_bytes = plan.arena_bytes;
      // Whole pages cost nothing until they are touched, and spare slightly larger shapes a new arena.
      if (plan.arena_bytes > kSmallArena) space.arena_bytes = round_up(plan.arena_bytes, 2 * kSmallArena);
      space.arena = (plan.arena_bytes > kSmallArena ? allocate_pages : allocate)(space.arena_bytes);
      if (static_cast<size_t>(plan.arena_bytes) > largest_arena_) largest_arena_ = plan.arena_bytes;
    }
    for (const auto& [slot, dtype, shape] : plan.products) {
      Tensor& tensor = space.slots[slot];
      for (size_t i = 0; i < offered.size(); ++i) {
        const bool suits = offered[i] && offered[i].dtype() == dtype && offered[i].shape() == shape;
        if (suits && analysis_.slots[graph_->outputs[i]] == slot) tensor = offered[i];
      }
      if (!tensor) tensor = recycler_->make(dtype, shape);
      space.made_bytes += tensor.bytes();
    }
    execute(plan, space.slots, space.arena.get(), target_.pool(), context);
  }

  void run_barrier(const Segment& segment, Tensors& slots, Context& context) const {
    Node& node = *segment.barrier;
    Tensors inputs;
    for (const Value input : node.inputs) inputs.push_back(slots[*analysis_.slots[input]]);
    Tensors results;
    const bool is_timed = context.profile != nullptr && node.bodies.empty();  // A body's steps report themselves.
    const double start = is_timed ? now() : 0;
    Eval::run(node, inputs, results, context, segment.bodies);
    if (is_timed) context.profile->push_back({std::string(node.op->name), node.sources, start, now() - start});
    for (const Value output : node.outputs()) slots[*analysis_.slots[output]] = std::move(results[output.index]);
  }

  std::shared_ptr<const Graph> graph_;
  Target& target_;
  Analysis analysis_;
  std::vector<Segment> segments_;
  Tensors constants_;                          ///< By slot.
  std::vector<size_t> last_segment_;           ///< By slot.
  std::vector<std::vector<size_t>> expiring_;  ///< The slots to empty after each segment, and at the end.

  std::shared_ptr<Recycler> recycler_ = std::make_shared<Recycler>();
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_;
  mutable std::atomic<size_t> largest_arena_ = 0;
};

}  // namespace

std::unique_ptr<Executable> compile(std::shared_ptr<const Graph> graph, Target& target) {
  return std::make_unique<Program>(std::move(graph), target);
}

}  // namespace ferrule::plan
