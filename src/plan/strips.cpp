// Groups steps so that a large value between two of them exists only as a strip of rows that stays in cache, and cuts
// each group into parts for threads.
#include <algorithm>
#include <array>

#include "plan/plan.h"

namespace ferrule::plan {
namespace {

// Below these, waking the workers for a plan, or handing them a part, costs more than it saves.
// Threads also meet after each step, so a plan of few steps needs less.
constexpr double kLeastThreadedCycles = 150'000;
constexpr double kWakingCycles = 60'000;
constexpr double kMeetingCycles = 4'000;
constexpr double kLeastPartCycles = 500;

/// Whether all that `producer` writes goes to `consumer` alone, which can take it row by row.
bool feeds(const Step& producer, const Step& consumer, const Plan& plan, const std::vector<int>& uses) {
  const int input = consumer.task->streamed_input;
  if (!producer.task->makes_rows || !consumer.task->makes_rows || input < 0) return false;
  const size_t buffer = producer.operands.back().buffer;
  const View& written = producer.views.back();
  const View& read = consumer.views[input];
  return consumer.operands[input].buffer == buffer && uses[buffer] == 2 && !plan.buffers[buffer].slot &&
         written.bytes() == plan.buffers[buffer].bytes && read.bytes() == written.bytes() &&
         read.columns() == written.columns() && read.is_dense() && written.is_dense();
}

/// Splits one step by rows, so that each thread stays with the data that it made. It splits by columns where that is
/// much better balanced, or where a thread would have too few rows to hide the reading of all the weights.
void split_step(Group& group, const Step& step, int64_t parts) {
  const Task& task = *step.task;
  const auto balance = [&](int64_t length, int64_t grain) {
    return static_cast<double>(length) / static_cast<double>(share(length, grain, 0, parts).size() * parts);
  };
  const double bonus =
      task.rows / parts < task.rows_to_hide_weights && task.weight_bytes > step.views[0].bytes() ? 1.15 : 0.8;
  const bool by_columns =
      task.is_stepwise || balance(task.columns, task.column_grain) * bonus > balance(task.rows, task.row_grain);
  for (int64_t i = 0; i < parts; ++i) {
    Call call{group.first, {0, task.rows}, {0, task.columns}};
    Range& cut = by_columns ? call.columns : call.rows;
    cut = share(cut.end, by_columns ? task.column_grain : task.row_grain, i, parts);
    if (cut.size() > 0) group.parts.push_back({call});
  }
}

/// The calls that make some rows of a group's output, `strip` rows at a time. It grows the strips' buffers to suit.
std::vector<Call> schedule_strips(Plan& plan, const Group& group, Range rows, int64_t strip) {
  std::vector<Call> calls;
  calls.reserve(ceil_div(rows.size(), strip) * (group.last - group.first + 1));
  std::array<Range, kMostGroupedSteps> held;
  for (int64_t begin = rows.begin; begin < rows.end; begin += strip) {
    const auto strip_start = std::ssize(calls);
    Call call{group.last, {begin, std::min(begin + strip, rows.end)}, {0, plan.steps[group.last].task->columns}};
    calls.push_back(call);
    // Walk back through the steps, each making what the next needs and its strip does not yet hold.
    for (size_t i = group.last; i-- > group.first;) {
      const Step& step = plan.steps[i];
      const Task& task = *step.task;
      Range& has = held[i - group.first];
      const Range needed = plan.steps[i + 1].task->needs(call.rows);
      if (needed.size() <= 0 || (needed.begin >= has.begin && needed.end <= has.end)) break;
      const bool overlaps = needed.begin >= has.begin && needed.begin < has.end;
      const int64_t first = overlaps ? needed.begin : needed.begin / task.row_grain * task.row_grain;
      call = {i,
              {overlaps ? has.end : first, std::min(round_up(needed.end, task.row_grain), task.rows)},
              {0, task.columns},
              first};
      if (overlaps) std::tie(call.kept, call.dropped) = std::tuple(has.end - first, first - has.begin);
      has = {first, call.rows.end};
      int64_t& capacity = plan.buffers[step.operands.back().buffer].bytes;
      capacity = std::max(capacity, has.size() * step.row_bytes);
      calls.insert(calls.begin() + strip_start, call);
    }
  }
  return calls;
}

void split_group(Plan& plan, Group& group, int64_t parts, int64_t strip_bytes) {
  int64_t flowing = 0;
  int64_t weights = 0;
  for (size_t i = group.first; i <= group.last; ++i) {
    weights += plan.steps[i].task->weight_bytes;
    if (i == group.last) continue;
    Buffer& buffer = plan.buffers[plan.steps[i].operands.back().buffer];
    flowing += std::exchange(buffer.bytes, 0);
    buffer.is_strip = true;
  }
  // Every strip reads all the weights, so where they crowd the cache anyway, strips are made as large as they are.
  const int64_t budget = std::max(strip_bytes - weights, std::max(strip_bytes / 2, weights));
  const Task& last = *plan.steps[group.last].task;
  for (int64_t i = 0; i < parts; ++i) {
    const Range rows = share(last.rows, last.row_grain, i, parts);
    if (rows.size() <= 0) continue;
    const int64_t strips = ceil_div(flowing / parts + 1, budget);
    group.parts.push_back(schedule_strips(plan, group, rows, round_up(ceil_div(rows.size(), strips), last.row_grain)));
  }
}

}  // namespace

void group_steps(Plan& plan, const Target& target) {
  std::vector<int> uses(plan.buffers.size());
  double total_cycles = 0;
  for (const Step& step : plan.steps) {
    for (const Operand& operand : step.operands) ++uses[operand.buffer];
    total_cycles += step.task->cycles;
  }
  const double few_steps = kWakingCycles + kMeetingCycles * static_cast<double>(plan.steps.size());
  plan.threads = total_cycles < std::min(kLeastThreadedCycles, few_steps) ? 1 : target.pool().threads();

  plan.groups.reserve(plan.steps.size());
  for (size_t first = 0; first < plan.steps.size();) {
    Group group{first, first, {}};
    double cycles = plan.steps[first].task->cycles;
    int64_t weights = plan.steps[first].task->weight_bytes;
    while (group.last + 1 < std::min(plan.steps.size(), first + kMostGroupedSteps)) {
      const Step& producer = plan.steps[group.last];
      const Step& consumer = plan.steps[group.last + 1];
      if (!feeds(producer, consumer, plan, uses)) break;
      weights += consumer.task->weight_bytes;
      const int64_t bytes_per_thread = producer.views.back().bytes() / plan.threads;
      if (bytes_per_thread < std::max(target.strip_bytes() / 2, 2 * weights)) break;
      if (consumer.task->rows < 4 * plan.threads * consumer.task->row_grain) break;
      cycles += consumer.task->cycles;
      ++group.last;
    }
    const auto parts = static_cast<int64_t>(std::clamp<double>(cycles / kLeastPartCycles, 1, plan.threads));
    if (group.last == first) {
      split_step(group, plan.steps[first], parts);
    } else {
      split_group(plan, group, parts, target.strip_bytes());
    }
    first = group.last + 1;
    plan.groups.push_back(std::move(group));
  }
}

}  // namespace ferrule::plan
