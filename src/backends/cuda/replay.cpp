#include "backends/cuda/replay.h"

#include "core/clock.h"
#include "ops/gather.h"

namespace ferrule::cuda {
namespace {

// The libraries' best kernels want this.
constexpr int64_t kBufferAlignment = 256;

/// A graph's addresses are fixed, so what enters and leaves a segment has a place in the arena too, after the rest.
void lay_out(plan::Plan& plan, const Weights& weights) {
  for (plan::Buffer& buffer : plan.buffers) {
    buffer.bytes = checked_add(buffer.bytes, kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
  }
  plan::assign_memory(plan);
  for (plan::Buffer& buffer : plan.buffers) {
    if (!buffer.slot || weights[*buffer.slot]) continue;
    buffer.offset = std::exchange(plan.arena_bytes, checked_add(plan.arena_bytes, buffer.bytes));
  }
}

}  // namespace

Replay::Replay(plan::Plan plan, const Weights& weights, Resources& resources, Bindings& sizes, bool watches)
    : card_(resources.card()) {
  lay_out(plan, weights);
  arena_ = resources.arena(plan.arena_bytes);
  std::byte* arena = arena_.lock().get();
  std::map<size_t, std::byte*> ports;
  for (const plan::Buffer& buffer : plan.buffers) {
    if (buffer.slot && !weights[*buffer.slot]) ports[*buffer.slot] = arena + buffer.offset;
  }
  for (const plan::Product& product : plan.products)
    outputs_.emplace_back(product, ports.extract(product.slot).mapped());
  for (const auto& [slot, address] : ports) inputs_.push_back({slot, address});

  for (const plan::Step& step : plan.steps) {
    Arrays operands;
    for (const auto& [index, offset] : step.operands) {
      const plan::Buffer& buffer = plan.buffers[index];
      std::byte* constant = buffer.slot ? weights[*buffer.slot].get() : nullptr;
      std::byte* start = constant != nullptr ? constant : arena + buffer.offset;
      operands.push_back({step.views[operands.size()], start + offset, constant != nullptr});
    }
    with_context([&] { return step.node->describe(); },
                 [&] { add_steps(steps_, step, operands, resources, sizes, watches); });
  }
  if (steps_.empty()) return;
  resources.kernels().compile();
  launch_ = card_.record([&] {
    for (const Step& step : steps_) step.work();
  });
}

void Replay::run(Tensors& slots, const std::vector<bool>& is_wanted_on_host, Context& context) const {
  for (const auto& [product, address] : outputs_) {
    const auto& [slot, dtype, shape] = product;
    slots[slot] = is_wanted_on_host[slot] ? Tensor(dtype, shape) : card_.tensor(dtype, shape);
  }
  card_.status() = {};
  for (const auto& [slot, address] : inputs_) card_.copy(address, slots[slot].data(), slots[slot].bytes());
  if (context.profile != nullptr) {
    run_one_by_one(context);
  } else if (launch_) {
    launch_();
  }
  for (const auto& [product, address] : outputs_)
    card_.copy(slots[product.slot].data(), address, slots[product.slot].bytes());
  card_.wait();
  check_status();
}

void Replay::run_one_by_one(Context& context) const {
  card_.wait();
  for (const Step& step : steps_) {
    const Node& node = *step.node;
    const double start = now();
    with_context([&] { return node.describe(); }, [&] { step.work(), card_.wait(); });
    const double seconds = now() - start;
    const int64_t work = step.does_the_work ? context.sizes(node.op->work(node)) : 0;
    context.profile->push_back({std::string(step.name), node.sources, start, seconds, static_cast<double>(work),
                                static_cast<double>(step.bytes)});
  }
}

void Replay::check_status() const {
  const Status status = card_.status();
  if (status.has_overflowed != 0) throw Overflow();
  if (status.failed_step == 0) return;
  with_context([&] { return steps_.at(status.failed_step - 1).node->describe(); },
               [&] {
                 expect(status.size >= 0, "an integer is divided by zero");
                 checked_index(status.index, status.size);
                 fail("an index is out of range for a size of {}", status.size);  // Two threads' reports got mixed.
               });
}

}  // namespace ferrule::cuda
