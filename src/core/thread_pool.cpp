#include "core/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <string>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "core/control_group.h"
#include "core/sizes.h"
#include "core/solo.h"

namespace ferrule {
namespace {

// Long enough to bridge the gap between calls in a loop, and short enough to cost nothing when the model is idle.
constexpr std::chrono::microseconds kSpinTime(500);

std::atomic<int> fork_count = 0;
thread_local bool is_solo_thread = false;

/// Spins until the condition holds, or returns false after some time.
template <class Condition>
bool spin_until(const Condition& condition, std::chrono::microseconds time = kSpinTime) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  for (int spins = 1; !condition(); ++spins) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    if (spins % 256 != 0) continue;
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();  // The thread that we wait for may need this very core.
  }
  return true;
}

/// Waits for another thread's part, which after a long spin is likely to take much longer still.
template <class Condition>
void wait_until(const Condition& condition) {
  if (condition() || spin_until(condition, 20 * kSpinTime)) return;
  while (!condition()) std::this_thread::sleep_for(kSpinTime / 5);
}

/// The cores' worth of time that the control group and its ancestors grant, or `cores` if that is less.
int64_t apply_quota(int64_t cores) {
  const auto limit = [&](const std::string& quota_path, const std::string& period_path) {
    int64_t quota = 0;
    int64_t period = 0;
    std::ifstream file(quota_path);
    if (file >> quota && !(file >> period)) std::ifstream(period_path) >> period;
    if (quota > 0 && period > 0) cores = std::min(cores, ceil_div(quota, period));
  };
  limit("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  for (const std::string& group : control_groups()) limit(group + "cpu.max", "");
  return cores;
}

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return static_cast<int>(apply_quota(known ? CPU_COUNT(&allowed) : std::max(std::thread::hardware_concurrency(), 1U)));
}

/// Part i of every stage belongs to thread i, which so meets the same data from one stage to the next. Threads tell
/// each other of their progress directly, which takes far fewer trips between cores than a leader's handing out of work
/// would. A part whose thread is asleep or has lost its core is taken by another.
class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : lanes_(threads) {
    static const int registered = pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
    (void)registered;
    try {
      for (int thread = 1; thread < threads; ++thread) threads_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others take a missing thread's parts.
    }
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  bool lost_in_fork() const { return forks_at_start_ != fork_count; }

  void run(Job& job, size_t first, size_t last) {
    std::tie(job_, first_, last_) = std::tuple(&job, first, last);
    is_open_ = true;
    announce();
    take_part(0);
    is_open_ = false;
    wait_until([&] { return std::ranges::none_of(lanes_, [](const Lane& lane) { return lane.is_present.load(); }); });
    stages_before_ += last - first;
    if (has_failed_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  struct alignas(128) Lane {
    /// Odd while the lane's part of a stage is being run, and the next number once it is done. It only ever rises.
    std::atomic<uint64_t> progress = 0;
    std::atomic<bool> is_present = false;
  };

  void announce() {
    ++generation_;
    if (sleepers_ > 0) generation_.notify_all();
  }

  void try_part(size_t stage, int part, int thread, uint64_t claimed) {
    std::atomic<uint64_t>& progress = lanes_[part].progress;
    uint64_t seen = progress.load(std::memory_order_relaxed);
    if (part > 0 && (seen >= claimed || !progress.compare_exchange_strong(seen, claimed))) return;
    try {
      if (!has_failed_.load(std::memory_order_relaxed)) job_->run(stage, part, thread);
    } catch (...) {
      if (!has_failed_.exchange(true)) error_ = std::current_exception();
    }
    progress.store(claimed + 1, std::memory_order_release);
  }

  void take_part(int thread) {
    constexpr int kPatience = 512;
    for (size_t stage = first_; stage < last_; ++stage) {
      const uint64_t claimed = 2 * (stages_before_ + stage - first_) + 1;
      const int parts = job_->parts(stage);
      if (thread < parts) try_part(stage, thread, thread, claimed);
      for (int part = parts; part-- > 0;) {
        const Lane& lane = lanes_[part];
        int spins = 0;
        wait_until([&] {
          if (lane.progress.load(std::memory_order_acquire) > claimed) return true;
          if (part > 0 && (!lane.is_present.load(std::memory_order_relaxed) || ++spins > kPatience))
            try_part(stage, part, thread, claimed);
          return false;
        });
      }
    }
  }

  void serve(int thread) {
    for (uint32_t seen = 0; !stopping_;) {
      if (!spin_until([&] { return generation_ != seen; })) {
        ++sleepers_;
        generation_.wait(seen);
        --sleepers_;
      }
      seen = generation_;
      // The caller closes the job before it looks at who is present, so one of us sees what the other did.
      lanes_[thread].is_present = true;
      if (is_open_) take_part(thread);
      lanes_[thread].is_present = false;
    }
  }

  alignas(128) std::atomic<uint32_t> generation_ = 0;
  std::atomic<bool> is_open_ = false;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  Job* job_ = nullptr;
  size_t first_ = 0;
  size_t last_ = 0;
  uint64_t stages_before_ = 0;
  std::vector<Lane> lanes_;
  std::exception_ptr error_;
  int forks_at_start_ = fork_count;
  std::vector<std::thread> threads_;
};

ThreadPool::ThreadPool(int threads) : threads_(threads > 0 ? threads : available_cores()) {}

ThreadPool::~ThreadPool() { abandon_if_forked(); }

void ThreadPool::abandon_if_forked() {
  // The threads exist only in the parent, so the child can neither use nor join them.
  if (workers_ && workers_->lost_in_fork()) std::ignore = workers_.release();
}

void set_solo(bool is_solo) { is_solo_thread = is_solo; }

void ThreadPool::run(Job& job, size_t first, size_t last) {
  std::unique_lock lock(in_use_, std::defer_lock);
  if (threads_ == 1 || is_solo_thread || !lock.try_lock()) {
    for (size_t stage = first; stage < last; ++stage) {
      for (int part = 0; part < job.parts(stage); ++part) job.run(stage, part, 0);
    }
    return;
  }
  abandon_if_forked();
  if (!workers_) workers_ = std::make_unique<Workers>(threads_);
  workers_->run(job, first, last);
}

void ThreadPool::for_each(int items, const std::function<void(int, int)>& work) {
  if (items == 1) return work(0, 0);
  struct Queue final : Job {
    Queue(int items, int threads, const std::function<void(int, int)>& work)
        : items(items), threads(threads), work(work) {}
    int parts(size_t /*stage*/) const override { return std::min(items, threads); }
    void run(size_t /*stage*/, int /*part*/, int thread) override {
      for (int item = next++; item < items; item = next++) work(item, thread);
    }
    int items;
    int threads;
    const std::function<void(int, int)>& work;
    std::atomic<int> next = 0;
  } queue(items, threads_, work);
  run(queue, 0, 1);
}

}  // namespace ferrule
