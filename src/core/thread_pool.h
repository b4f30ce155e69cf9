#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

namespace ferrule {

/// The cores that this process may use, by its CPU affinity and its container's quota.
int available_cores();

/// Runs the parts of a job on the caller and on workers, which start when first needed, spin briefly between jobs and
/// then sleep. A pool may be shared between callers, and still works in the child of a `fork`.
class ThreadPool {
 public:
  /// `threads` counts the caller; 0 stands for `available_cores()`.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  /// Calls `work(part, thread)` once for each part; `work` must not throw. Calls that overlap in time get different
  /// thread numbers. A caller that finds the workers busy with another's job does all its parts itself.
  template <class Work>
  void run(int parts, const Work& work) {
    if (parts == 1) return work(0, 0);
    run({parts, &work,
         [](const void* closure, int part, int thread) { (*static_cast<const Work*>(closure))(part, thread); }});
  }

 private:
  struct Job {
    int parts;
    const void* closure;
    void (*call)(const void* closure, int part, int thread);
  };
  class Workers;

  void run(const Job& job);
  void abandon_if_forked();

  int threads_;
  std::mutex in_use_;
  std::unique_ptr<Workers> workers_;
};

}  // namespace ferrule
