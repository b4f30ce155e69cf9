#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>

namespace ferrule {

/// Allocations start on a cache line, and a vector load may run this far past their end.
constexpr size_t kAlignment = 64;

constexpr size_t aligned(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

/// A cap on the bytes that are allocated under it and still alive.
class MemoryBudget {
 public:
  /// A limit of 0 stands for the memory of the machine or container, and puts the thread's `Allowance` in force.
  explicit MemoryBudget(size_t limit = 0) : limit_(limit) {}

  /// While a scope lives, its budget pays for what the thread allocates.
  class Scope {
   public:
    explicit Scope(const std::shared_ptr<MemoryBudget>& budget);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const std::shared_ptr<MemoryBudget>* outer_;
  };

  /// One operator at work, whose blocks of scratch are alive together and so are added up. One that runs other
  /// operators, as a loop does, must not add up theirs.
  class Step {
   public:
    explicit Step(bool adds_up);
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;
    ~Step();

   private:
    std::optional<double> outer_;
  };

  /// Takes bytes from the thread's budget, or fails. Returns the budget to give them back to.
  static std::shared_ptr<MemoryBudget> charge(size_t bytes);
  void refund(size_t bytes);

  /// Fails if this many bytes alone would pass the thread's limit.
  static void expect_within(double bytes);

  /// Announces memory that is not charged, and fails unless it fits. Within a `Step` it counts until the step ends.
  static void add_scratch(double bytes);

  /// How many times this thread has been refused memory, which tells such an error from others.
  static size_t refusals();

 private:
  /// Fails unless `bytes` fit beside those in use, of which the thread's allowance holds `held`.
  void expect_room(double bytes, double used, double held) const;
  /// The same beside what the budget and the thread's step have.
  void expect_room(double bytes, size_t used) const;

  size_t limit_;
  std::atomic<size_t> used_ = 0;
};

/// Uninitialised memory, paid for by the thread's budget.
std::shared_ptr<std::byte> allocate(size_t bytes);

/// Like `allocate`, for large and long-lived blocks: zeroed, and in huge pages where the system has them.
std::shared_ptr<std::byte> allocate_pages(size_t bytes);

/// Has the system back a block from `allocate_pages` from byte `ready` to at least `wanted`, and returns how far that
/// went. Unlike first touching the pages, it does not wait long for huge ones.
size_t commit_pages(std::byte* block, size_t size, size_t ready, size_t wanted);

}  // namespace ferrule
