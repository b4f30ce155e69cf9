#include "core/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <utility>

#include "core/allowance.h"
#include "core/check.h"
#include "core/clock.h"
#include "core/control_group.h"

namespace ferrule {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

thread_local const std::shared_ptr<MemoryBudget>* current_budget = nullptr;
thread_local size_t refusal_count = 0;
thread_local std::optional<double> step_scratch;

std::byte* align_up(void* address, size_t alignment) {
  return static_cast<std::byte*>(address) + (-reinterpret_cast<uintptr_t>(address) & (alignment - 1));
}

const std::shared_ptr<MemoryBudget>& thread_budget() {
  static const auto whole_machine = std::make_shared<MemoryBudget>();
  return current_budget != nullptr ? *current_budget : whole_machine;
}

size_t machine_memory() {
  static const size_t bytes = [] {
    size_t least = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    const auto limit = [&](const std::string& path) {
      if (size_t most = 0; std::ifstream(path) >> most) least = std::min(least, most);
    };
    limit("/sys/fs/cgroup/memory/memory.limit_in_bytes");
    for (const std::string& group : control_groups()) limit(group + "memory.max");
    return least;
  }();
  return bytes;
}

/// With the padding and the bookkeeping, which are most of a tiny tensor.
size_t footprint(size_t bytes) { return bytes + 4 * kAlignment; }

[[noreturn]] void out_of_memory(MemoryBudget& budget, size_t bytes) {
  budget.refund(bytes);
  ++refusal_count;
  fail("out of memory: the system refused {} bytes", bytes);
}

}  // namespace

MemoryBudget::Scope::Scope(const std::shared_ptr<MemoryBudget>& budget)
    : outer_(std::exchange(current_budget, &budget)) {}

MemoryBudget::Scope::~Scope() { current_budget = outer_; }

MemoryBudget::Step::Step(bool adds_up)
    : outer_(std::exchange(step_scratch, adds_up ? std::optional(0.0) : std::nullopt)) {}

MemoryBudget::Step::~Step() { step_scratch = outer_; }

void MemoryBudget::expect_room(double bytes, double used, double held) const {
  constexpr double kOnAnyMachine = 32 << 20;  // Asking for the machine's memory takes as long as loading a small model.
  const double total = bytes + used;
  if (limit_ == 0 && total + held < kOnAnyMachine) return;
  const size_t limit = limit_ != 0 ? limit_ : machine_memory();
  if (total > static_cast<double>(limit)) {
    ++refusal_count;
    fail("{:.0f} more bytes, with {:.0f} in use, would pass the memory limit of {}", bytes, used, limit);
  }
  if (const Allowance* allowance = Allowance::current(); limit_ == 0 && allowance && bytes + held > allowance->size()) {
    ++refusal_count;
    fail(
        "{:.0f} more bytes would pass the memory limit of {:.0f} for a model and inputs of this size; if that is "
        "meant, allow it with --max-memory, or max_memory= in Python",
        bytes, allowance->size());
  }
}

void MemoryBudget::expect_room(double bytes, size_t used) const {
  const Allowance* allowance = Allowance::current();
  const double scratch = step_scratch.value_or(0);
  expect_room(bytes, static_cast<double>(used) + scratch, (allowance != nullptr ? allowance->held : 0) + scratch);
}

std::shared_ptr<MemoryBudget> MemoryBudget::charge(size_t bytes) {
  const std::shared_ptr<MemoryBudget>& budget = thread_budget();
  size_t used = budget->used_;
  do {
    budget->expect_room(static_cast<double>(bytes), used);
  } while (!budget->used_.compare_exchange_weak(used, used + footprint(bytes)));
  if (Allowance* allowance = Allowance::current()) allowance->held += static_cast<double>(footprint(bytes));
  return budget;
}

void MemoryBudget::refund(size_t bytes) {
  used_ -= footprint(bytes);
  if (Allowance* allowance = Allowance::current()) allowance->held -= static_cast<double>(footprint(bytes));
}

void MemoryBudget::expect_within(double bytes) { thread_budget()->expect_room(bytes, 0, 0); }

void MemoryBudget::add_scratch(double bytes) {
  if (!step_scratch) return expect_within(bytes);
  const MemoryBudget& budget = *thread_budget();
  budget.expect_room(bytes, budget.used_);
  *step_scratch += bytes;
}

size_t MemoryBudget::refusals() { return refusal_count; }

std::shared_ptr<std::byte> allocate(size_t bytes) {
  auto budget = MemoryBudget::charge(bytes);
  void* block = std::malloc(bytes + 2 * kAlignment);  // Aligning by hand is several times quicker than aligned_alloc.
  if (block == nullptr) out_of_memory(*budget, bytes);
  return {align_up(block, kAlignment), [budget = std::move(budget), block, bytes](std::byte*) {
            std::free(block);
            budget->refund(bytes);
          }};
}

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  auto budget = MemoryBudget::charge(bytes);
  const size_t length = bytes + 2 * kHugePage;
  void* block = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) out_of_memory(*budget, bytes);
  std::byte* start = align_up(block, kHugePage);
  // A last huge page that would be less than half used is left in small pages.
  madvise(start, (bytes + kHugePage / 2) / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {start, [budget = std::move(budget), block, length, bytes](std::byte*) {
            munmap(block, length);
            budget->refund(bytes);
          }};
}

// A huge page usually comes several times sooner than as many small ones. But it can take six times as long, when the
// kernel has to compact memory or a hypervisor has taken the free blocks back. Small pages then serve for a while, and
// are left for the kernel to merge later.
size_t commit_pages(std::byte* block, size_t size, size_t ready, size_t wanted) {
  constexpr double kSlowSeconds = 1.5e-3;
  constexpr int kSmallTurns = 24;
  thread_local int small_turns = 0;
  if (ready == 0) small_turns = 0;
  for (; ready < std::min(wanted, size); ready += kHugePage) {
    const size_t length = std::min(kHugePage, size - ready);
    const bool is_small = small_turns > 0;
    const double start = now();
    if (is_small) madvise(block + ready, kHugePage, MADV_NOHUGEPAGE);
    madvise(block + ready, length, MADV_POPULATE_WRITE);
    if (is_small && length >= kHugePage / 2) madvise(block + ready, kHugePage, MADV_HUGEPAGE);
    small_turns = is_small ? small_turns - 1 : now() - start > kSlowSeconds ? kSmallTurns : 0;
  }
  return ready;
}

}  // namespace ferrule
