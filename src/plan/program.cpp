#include "plan/program.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "core/clock.h"
#include "core/memory.h"
#include "ir/builtins.h"
#include "ir/interpreter.h"
#include "plan/plan_cache.h"
#include "plan/recycler.h"

namespace ferrule::plan {
namespace {

constexpr size_t kPlansKept = 8;
// A loop's body may have other sizes on each trip, so a segment of one keeps plans of this many nodes in all.
constexpr size_t kBodyNodesKept = 2048;
constexpr int64_t kSmallArena = 512 << 10;
constexpr size_t kSmallTensor = 4 << 10;

bool is_barrier(const Node& node) {
  return !node.bodies.empty() || !node.op->defines().empty() ||
         !std::ranges::all_of(node.inputs, is_numeric, &Value::dtype) ||
         !std::ranges::all_of(node.results, [](const Result& result) { return is_numeric(result.type.dtype); });
}

/// What one call has to itself. It is kept for later calls, so that they allocate nothing but their results.
struct Workspace {
  Tensors slots;
  /// For each slot, small tensors to use again once nothing else has them. A loop holds one while it makes the next.
  std::vector<std::array<Tensor, 2>> spares;
  std::vector<PlanCache> plans;  ///< For each segment.
  Tensors barrier_inputs;
  Tensors barrier_results;
  std::shared_ptr<std::byte> arena;
  int64_t arena_bytes = 0;
  size_t made_bytes = 0;  ///< Of the tensors that this call has made.
};

/// Unlike assigning a temporary, this leaves the tensor the memory of its shape for the next that is copied into it.
void release(Tensor& tensor) {
  static const Tensor none;
  tensor = none;
}

bool has_type(const Tensor& tensor, const Product& product) {
  return tensor && tensor.dtype() == product.dtype && tensor.shape() == product.shape;
}

bool has_fixed_shapes(const Node* node) {
  const auto is_fixed = [](const Type& type) { return is_constant(type.shape); };
  return !node->results.empty() && !node->op->uses_symbols() &&
         std::ranges::all_of(node->inputs, is_fixed, &Value::type) &&
         std::ranges::all_of(node->results, is_fixed, &Result::type);
}

class Program final : public Executable {
 public:
  Program(std::shared_ptr<const Graph> graph, Target& target, bool is_body)
      : graph_(std::move(graph)), target_(target), is_body_(is_body), analysis_(*graph_), segments_(1) {
    for (const Value input : graph_->inputs) slot_of(input);
    std::vector<size_t> segment_of(graph_->nodes.size());
    for (const auto& node : graph_->nodes) {
      if (node->is_constant || node->op.as<Input>()) continue;
      with_context([&] { return node->describe(); }, [&] { add(*node, segment_of); });
    }
    for (const Value output : graph_->outputs) last_segment_[slot_of(output)] = segments_.size();
    output_of_.resize(constants_.size());
    for (size_t i = 0; i < graph_->outputs.size(); ++i) output_of_[*analysis_.slots[graph_->outputs[i]]] = i;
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
      if (segments_[i].barrier != nullptr) run_barrier(segments_[i], *space, context);
      for (const size_t slot : expiring_[i]) release(slots[slot]);
    }
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = slots[*analysis_.slots[graph_->outputs[i]]];
    recycler_->set_limit(2 * std::exchange(space->made_bytes, 0));
    for (const size_t slot : expiring_.back()) release(slots[slot]);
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
    for (const Body& body : node.bodies)
      segments_.back().bodies.push_back(std::make_unique<Program>(body.graph, target_, true));
    segments_.emplace_back();
  }

  std::unique_ptr<Workspace> take_workspace() const {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) {
      auto space = std::make_unique<Workspace>();
      space->slots = constants_;
      space->spares.resize(constants_.size());
      for (const Segment& segment : segments_)
        space->plans.emplace_back(std::max(kPlansKept, is_body_ ? kBodyNodesKept / (segment.nodes.size() + 1) : 0));
      return space;
    }
    std::unique_ptr<Workspace> space = std::move(idle_.back());
    idle_.pop_back();
    return space;
  }

  const Plan& plan_for(size_t segment, Workspace& space, Context& context) const {
    if (const Plan* plan = space.plans[segment].find(context.sizes)) return *plan;
    const std::vector<Node*>& nodes = segments_[segment].nodes;
    for (const Node* node : nodes) {
      if (Tensors none; node->results.empty()) Eval::run(*node, {}, none, context);  // The conditions on sizes.
    }
    const bool may_be_fixed = std::ranges::all_of(nodes, has_fixed_shapes);
    return space.plans[segment].add(context.sizes, may_be_fixed, [&](Plan& plan, Bindings& sizes) {
      place_steps(plan, *graph_, segments_[segment], analysis_, target_, sizes);
      group_steps(plan, target_);
      assign_memory(plan);
      for (Step& step : plan.steps) step.views = std::vector<View>();  // Freeing them costs least while in cache.
    });
  }

  void make_product(const Product& product, Workspace& space, const Tensors& offered) const {
    Tensor& tensor = space.slots[product.slot];
    const bool is_result = last_segment_[product.slot] == segments_.size();
    if (is_result && has_type(offered[output_of_[product.slot]], product)) tensor = offered[output_of_[product.slot]];
    std::array<Tensor, 2>& spares = space.spares[product.slot];
    for (const Tensor& spare : spares) {
      if (!tensor && spare.owners() == 1 && has_type(spare, product)) tensor = spare;
    }
    if (tensor) return;
    tensor = recycler_->make(product.dtype, product.shape);
    // A caller is given results that nothing else shares.
    if (tensor.bytes() <= kSmallTensor && (is_body_ || !is_result)) spares[1] = std::exchange(spares[0], tensor);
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
    for (const Product& product : plan.products) {
      make_product(product, space, offered);
      space.made_bytes += space.slots[product.slot].bytes();
    }
    execute(plan, space.slots, space.arena.get(), target_.pool(), context);
  }

  void run_barrier(const Segment& segment, Workspace& space, Context& context) const {
    Node& node = *segment.barrier;
    if (space.barrier_inputs.size() < node.inputs.size()) space.barrier_inputs.resize(node.inputs.size());
    const std::span inputs = std::span(space.barrier_inputs).first(node.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = space.slots[*analysis_.slots[node.inputs[i]]];
    Tensors& results = space.barrier_results;
    const bool is_timed = context.profile != nullptr && node.bodies.empty();  // A body's steps report themselves.
    const double start = is_timed ? now() : 0;
    Eval::run(node, inputs, results, context, segment.bodies);
    if (is_timed) context.profile->push_back({std::string(node.op->name), node.sources, start, now() - start});
    for (Value output = {&node}; output.index < std::ssize(results); ++output.index)
      space.slots[*analysis_.slots[output]] = std::move(results[output.index]);
    results.clear();
    std::ranges::for_each(inputs, release);
  }

  std::shared_ptr<const Graph> graph_;
  Target& target_;
  bool is_body_;
  Analysis analysis_;
  std::vector<Segment> segments_;
  Tensors constants_;                          ///< By slot.
  std::vector<size_t> last_segment_;           ///< By slot.
  std::vector<size_t> output_of_;              ///< By slot, for those that hold results.
  std::vector<std::vector<size_t>> expiring_;  ///< The slots to empty after each segment, and at the end.

  std::shared_ptr<Recycler> recycler_ = std::make_shared<Recycler>();
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_;
  mutable std::atomic<size_t> largest_arena_ = 0;
};

}  // namespace

std::unique_ptr<Executable> compile(std::shared_ptr<const Graph> graph, Target& target) {
  return std::make_unique<Program>(std::move(graph), target, false);
}

}  // namespace ferrule::plan
