#include <array>
#include <cstring>

#include "core/clock.h"
#include "plan/plan.h"

namespace ferrule::plan {
namespace {

class Execution final : public ThreadPool::Job {
 public:
  Execution(const Plan& plan, std::span<const Tensor> slots, std::byte* arena, Context& context)
      : plan_(plan), slots_(slots), arena_(arena), context_(context) {}

  int parts(size_t stage) const override { return static_cast<int>(group_at(stage).parts.size()); }
  void run(size_t stage, int part, int thread) override { run_part(stage, part, thread); }

  void run_groups(size_t first, size_t last, ThreadPool& pool) {
    for (size_t group = first; group < last; ++group) {
      if (plan_.threads == 1) {
        run(group, 0, 0);
      } else if (const Task& task = *plan_.steps[plan_.groups[group].first].task; task.is_stepwise) {
        if (first < group) pool.run(*this, first, group);
        stepwise_ = &plan_.groups[group];
        pool.run(*this, 0, task.rows);
        stepwise_ = nullptr;
        first = group + 1;
      }
    }
    if (plan_.threads > 1 && first < last) pool.run(*this, first, last);
  }

  void profile(size_t index, ThreadPool& pool) {
    const Group& group = plan_.groups[index];
    busy_.assign(group.last - group.first + 1, 0);
    const double start = now();
    run_groups(index, index + 1, pool);
    report(group, start, now() - start);
  }

 private:
  static constexpr size_t kUsualOperands = 16;

  const Group& group_at(size_t stage) const { return stepwise_ != nullptr ? *stepwise_ : plan_.groups[stage]; }

  void run_part(size_t turn, int part, int thread) {
    const Group& group = group_at(turn);
    const Range one_row = {static_cast<int64_t>(turn), static_cast<int64_t>(turn) + 1};
    std::byte* own = arena_ + thread * plan_.thread_bytes;
    std::array<std::byte*, kUsualOperands> usual;           // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::array<std::byte*, kMostGroupedSteps> strips = {};  // Where row 0 would be, if the strip went back that far.
    std::vector<std::byte*> many;
    for (const Call& call : group.parts[part]) {
      const Step& step = plan_.steps[call.step];
      const size_t stage = call.step - group.first;
      if (step.operands.size() > kUsualOperands) many.resize(step.operands.size());
      const std::span addresses(many.empty() ? usual.data() : many.data(), step.operands.size());
      for (size_t i = 0; i < addresses.size(); ++i) {
        const Buffer& buffer = plan_.buffers[step.operands[i].buffer];
        addresses[i] = (buffer.slot ? slots_[*buffer.slot].data() : arena_ + buffer.offset) + step.operands[i].offset;
      }
      if (call.step > group.first) addresses[step.task->streamed_input] = strips[stage - 1];
      if (call.step < group.last) {
        std::byte* strip = own + plan_.buffers[step.operands.back().buffer].offset;
        const int64_t row = step.row_bytes;
        if (call.dropped > 0) std::memmove(strip, strip + call.dropped * row, call.kept * row);
        addresses.back() = strips[stage] = strip - call.first_held * row;
      }
      const bool is_timed = context_.profile != nullptr && part == 0;
      if (is_timed) busy_[stage] -= now();
      try {
        step.task->run({addresses, own, context_}, stepwise_ != nullptr ? one_row : call.rows, call.columns);
      } catch (const Error& error) {
        const std::string node = step.node->describe();
        if (std::string_view(error.what()).starts_with(node)) throw;  // Reference code names its node itself.
        fail("{}: {}", node, error.what());
      }
      if (is_timed) busy_[stage] += now();
    }
  }

  /// A group's time is shared among its steps as it was in its first part.
  void report(const Group& group, double start, double seconds) {
    double total = 1e-12;
    for (const double busy : busy_) total += busy;
    for (size_t i = group.first; i <= group.last; ++i) {
      const Step& step = plan_.steps[i];
      StepTime time{std::string(step.task->name), step.node->sources, start, seconds * busy_[i - group.first] / total};
      if (group.last > group.first) time.kernel += " (strips)";
      if (!step.moves_only) time.work = static_cast<double>(context_.sizes(step.node->op->work(*step.node)));
      time.bytes = static_cast<double>(step.task->weight_bytes) + static_cast<double>(step.bytes);
      start += time.seconds;
      context_.profile->push_back(std::move(time));
    }
  }

  const Plan& plan_;
  std::span<const Tensor> slots_;
  std::byte* arena_;
  Context& context_;
  std::vector<double> busy_;
  const Group* stepwise_ = nullptr;  ///< While it is set, the stages are the rows of its task and not the groups.
};

}  // namespace

void execute(const Plan& plan, std::span<const Tensor> slots, std::byte* arena, ThreadPool& pool, Context& context) {
  Execution execution(plan, slots, arena, context);
  if (context.profile == nullptr) return execution.run_groups(0, plan.groups.size(), pool);
  for (size_t group = 0; group < plan.groups.size(); ++group) execution.profile(group, pool);
}

}  // namespace ferrule::plan
