#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "serve/batch.h"

namespace ferrule::serve {

/// The queue of one model, and the threads that work through it. While there are fewer requests than threads, runs take
/// turns on all the threads, for latency. Otherwise each thread has a run of its own, for throughput.
class Scheduler {
 public:
  struct Counts {
    size_t waiting = 0;
    size_t running = 0;    ///< Runs, each of which may serve several requests.
    uint64_t runs = 0;     ///< Finished ones.
    uint64_t batched = 0;  ///< Requests that were answered from a shared run.
    double run_seconds = 0;
  };

  Scheduler(const Session& session, Batching& batching, size_t most_waiting);
  /// No call of `run` may be under way.
  ~Scheduler();

  /// Throws a 503 `Refusal` if the queue is full.
  void expect_room() const;

  /// Waits for a turn, and returns what the session would for these inputs alone. A full queue refuses at once.
  Tensors run(Tensors inputs);

  Counts counts() const;

 private:
  struct Job;
  using Jobs = std::vector<Job*>;

  void refuse_if_full() const;
  bool is_crowded() const { return queue_.size() + counts_.running >= threads_; }
  bool can_start() const { return !queue_.empty() && (counts_.running == 0 || (is_crowded() && !is_pool_taken_)); }
  void work();
  Jobs take_batch();
  bool run_together(const Jobs& jobs) const;
  void run_alone(Job& job) const;

  const Session& session_;
  Batching& batching_;
  const size_t most_waiting_;
  const size_t threads_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job*> queue_;
  Counts counts_;
  bool is_pool_taken_ = false;
  bool is_stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace ferrule::serve
