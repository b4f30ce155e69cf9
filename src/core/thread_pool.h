#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

namespace ferrule {

/// The cores that this process may use, by its CPU affinity and its container's quota.
int available_cores();

/// Runs jobs on the caller and on workers, which start when first needed, spin briefly between jobs and
/// then sleep. A pool may be shared between callers, and still works in the child of a `fork`.
class ThreadPool {
 public:
  /// `threads` counts the caller; 0 stands for `available_cores()`.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Stages that run one after another. Each has up to `threads()` parts that may run at once.
  class Job {
   public:
    virtual int parts(size_t stage) const = 0;
    /// Part 0 always runs on the caller. Calls that overlap in time get different thread numbers.
    virtual void run(size_t stage, int part, int thread) = 0;

   protected:
    ~Job() = default;
  };

  /// Runs the stages from `first` up to, not including, `last`, and passes on what any part throws. A caller that finds
  /// the workers busy with another's job does all the parts itself.
  void run(Job& job, size_t first, size_t last);

  /// Calls `work(item, thread)` once for each item, in any order.
  void for_each(int items, const std::function<void(int item, int thread)>& work);

 private:
  class Workers;

  void abandon_if_forked();

  int threads_;
  std::mutex in_use_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace ferrule
