#include "core/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <fstream>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "core/sizes.h"

namespace ferrule {
namespace {

// Long enough to bridge the serial steps of a run, and short enough to cost nothing when the model is idle.
constexpr std::chrono::microseconds kSpinTime(500);

std::atomic<int> fork_count = 0;

/// Spins until the condition holds, or returns false after `kSpinTime`.
template <class Condition>
bool spin_until(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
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
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    for (std::string group = line.substr(3) + "/"; !group.empty(); group.pop_back()) {
      if (group.ends_with('/')) limit("/sys/fs/cgroup" + group + "cpu.max", "");
    }
  }
  return cores;
}

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return static_cast<int>(apply_quota(known ? CPU_COUNT(&allowed) : std::max(std::thread::hardware_concurrency(), 1U)));
}

/// Each thread owns an equal run of a job's parts, so that it meets the same data from one step to the next, and takes
/// from the others' runs when it is done. So a worker that is asleep or slow delays nobody.
class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : shares_(threads) {
    static const int registered = pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
    (void)registered;
    for (int thread = 1; thread < threads; ++thread) threads_.emplace_back([this, thread] { serve(thread); });
  }
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    stopping_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  bool lost_in_fork() const { return forks_at_start_ != fork_count; }

  void run(const Job& job) {
    job_ = job;
    unfinished_.store(job.parts, std::memory_order_relaxed);
    const auto count = static_cast<int64_t>(shares_.size());
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t first = ceil_div(i * job.parts, count);
      const uint64_t last = ceil_div((i + 1) * job.parts, count);
      shares_[i].range.store(last << 32 | first, std::memory_order_release);
    }
    announce();
    take_parts(0);
    while (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
    }
  }

 private:
  /// The next part in the low half, and the end in the high half. While a thread holds a part, `job_` cannot change.
  struct alignas(64) Share {
    std::atomic<uint64_t> range = 0;

    int take() {
      uint64_t seen = range.load(std::memory_order_relaxed);
      while (static_cast<uint32_t>(seen) < seen >> 32) {
        if (range.compare_exchange_weak(seen, seen + 1, std::memory_order_acquire)) return static_cast<int>(seen);
      }
      return -1;
    }
  };

  void announce() {
    ++generation_;
    if (sleepers_ > 0) generation_.notify_all();
  }

  void take_parts(int thread) {
    int done = 0;
    for (size_t i = 0; i < shares_.size(); ++i) {
      Share& share = shares_[(thread + i) % shares_.size()];
      for (int part = share.take(); part >= 0; part = share.take(), ++done) job_.call(job_.closure, part, thread);
    }
    if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
  }

  void serve(int thread) {
    for (uint32_t seen = 0; !stopping_;) {
      if (!spin_until([&] { return generation_ != seen; })) {
        ++sleepers_;
        generation_.wait(seen);
        --sleepers_;
      }
      seen = generation_;
      take_parts(thread);
    }
  }

  alignas(64) std::atomic<uint32_t> generation_ = 0;
  Job job_ = {};
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  int forks_at_start_ = fork_count;
  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  alignas(64) std::atomic<int> unfinished_ = 0;
};

ThreadPool::ThreadPool(int threads) : threads_(threads > 0 ? threads : available_cores()) {}

ThreadPool::~ThreadPool() { abandon_if_forked(); }

void ThreadPool::abandon_if_forked() {
  // The threads exist only in the parent, so the child can neither use nor join them.
  if (workers_ && workers_->lost_in_fork()) std::ignore = workers_.release();
}

void ThreadPool::run(const Job& job) {
  const std::unique_lock lock(in_use_, std::try_to_lock);
  if (threads_ == 1 || !lock.owns_lock()) {
    for (int part = 0; part < job.parts; ++part) job.call(job.closure, part, 0);
    return;
  }
  abandon_if_forked();
  if (!workers_) workers_ = std::make_unique<Workers>(threads_);
  workers_->run(job);
}

}  // namespace ferrule
