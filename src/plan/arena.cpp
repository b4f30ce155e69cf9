// Gives each buffer its offset in the arena, so that buffers whose lives do not overlap share memory.
#include <algorithm>
#include <map>

#include "core/memory.h"
#include "plan/plan.h"

namespace ferrule::plan {
namespace {

int64_t padded(int64_t bytes) { return checked_add(bytes, kAlignment - 1) / int64_t{kAlignment} * int64_t{kAlignment}; }

/// First fit over free ranges. It keeps coming back to the lowest addresses, which are the likeliest to be in cache.
class FreeList {
 public:
  explicit FreeList(int64_t start) : top_(start) {}

  int64_t take(int64_t bytes) {
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      const auto [begin, end] = *gap;
      if (end - begin < bytes && end != top_) continue;
      gaps_.erase(gap);
      if (end - begin > bytes) gaps_[begin + bytes] = end;
      top_ = std::max(top_, checked_add(begin, bytes));
      return begin;
    }
    return std::exchange(top_, checked_add(top_, bytes));
  }

  void give_back(int64_t begin, int64_t bytes) {
    if (bytes == 0) return;
    int64_t end = begin + bytes;
    if (auto next = gaps_.extract(end)) end = next.mapped();
    const auto after = gaps_.lower_bound(begin);
    const bool joins = after != gaps_.begin() && std::prev(after)->second == begin;
    gaps_[joins ? std::prev(after)->first : begin] = end;
  }

  int64_t top() const { return top_; }

 private:
  std::map<int64_t, int64_t> gaps_;
  int64_t top_;
};

template <class Visit>
void for_each_operand(const Plan& plan, const Group& group, const Visit& visit) {
  for (size_t i = group.first; i <= group.last; ++i) std::ranges::for_each(plan.steps[i].operands, visit);
}

/// The input buffer that a group's output can be written over, if nothing else in the group reads it.
std::optional<size_t> overwritable(const Plan& plan, const Group& group) {
  const Step& step = plan.steps[group.last];
  if (step.task->overwritable_input < 0) return std::nullopt;
  const auto input = static_cast<size_t>(step.task->overwritable_input);
  for (const size_t operand : {input, step.inputs}) {
    const Buffer& buffer = plan.buffers[step.operands[operand].buffer];
    const bool is_whole = step.views[operand].is_dense() && buffer.bytes == step.views[step.inputs].bytes() &&
                          buffer.bytes == step.views[operand].bytes();
    if (buffer.slot || buffer.is_strip || !is_whole) return std::nullopt;
  }
  int uses = 0;
  for_each_operand(plan, group, [&](const Operand& other) { uses += other.buffer == step.operands[input].buffer; });
  return uses == 1 ? std::optional(step.operands[input].buffer) : std::nullopt;
}

/// Lays out each thread's own part: the scratch of whichever task is running, then its group's strips.
void assign_thread_memory(Plan& plan) {
  for (const Group& group : plan.groups) {
    int64_t used = 0;
    for (size_t i = group.first; i <= group.last; ++i) used = std::max(used, padded(plan.steps[i].task->scratch_bytes));
    for (size_t i = group.first; i < group.last; ++i) {
      Buffer& strip = plan.buffers[plan.steps[i].operands.back().buffer];
      strip.offset = std::exchange(used, checked_add(used, padded(strip.bytes)));
    }
    plan.thread_bytes = std::max(plan.thread_bytes, used);
  }
}

}  // namespace

void assign_memory(Plan& plan) {
  assign_thread_memory(plan);
  std::vector<const Group*> last_user(plan.buffers.size());
  for (const Group& group : plan.groups) {
    for_each_operand(plan, group, [&](const Operand& operand) { last_user[operand.buffer] = &group; });
  }
  FreeList arena(checked_mul(plan.thread_bytes, plan.threads));
  for (const Group& group : plan.groups) {
    if (const auto input = overwritable(plan, group); input && last_user[*input] == &group) {
      plan.buffers[plan.steps[group.last].operands.back().buffer].offset = plan.buffers[*input].offset;
      last_user[*input] = nullptr;
    }
    for_each_operand(plan, group, [&](const Operand& operand) {
      Buffer& buffer = plan.buffers[operand.buffer];
      if (!buffer.slot && buffer.offset < 0) buffer.offset = arena.take(padded(buffer.bytes));
    });
    for_each_operand(plan, group, [&](const Operand& operand) {
      const Buffer& buffer = plan.buffers[operand.buffer];
      if (buffer.slot || buffer.is_strip || last_user[operand.buffer] != &group) return;
      arena.give_back(buffer.offset, padded(buffer.bytes));
      last_user[operand.buffer] = nullptr;
    });
  }
  plan.arena_bytes = arena.top();
}

}  // namespace ferrule::plan
