#include "serve/scheduler.h"

#include "core/clock.h"
#include "core/solo.h"
#include "serve/refusal.h"

namespace ferrule::serve {

/// A request, which lives on the stack of the thread that waits for it.
struct Scheduler::Job {
  Tensors inputs;
  int64_t rows = 0;  ///< 0 if it must run alone.
  std::vector<Sizes> row_shapes;
  Tensors outputs;
  std::exception_ptr failure;
  bool is_done = false;
  std::condition_variable done;
};

Scheduler::Scheduler(const Session& session, Batching& batching, size_t most_waiting)
    : session_(session), batching_(batching), most_waiting_(most_waiting), threads_(session.threads()) {}

Scheduler::~Scheduler() {
  const std::lock_guard lock(mutex_);
  is_stopping_ = true;
  changed_.notify_all();
}

void Scheduler::refuse_if_full() const {
  if (queue_.size() >= most_waiting_) throw Refusal(503, fmt::format("the queue is full, at {}", most_waiting_));
}

void Scheduler::expect_room() const {
  const std::lock_guard lock(mutex_);
  refuse_if_full();
}

Scheduler::Counts Scheduler::counts() const {
  const std::lock_guard lock(mutex_);
  Counts counts = counts_;
  counts.waiting = queue_.size();
  return counts;
}

Tensors Scheduler::run(Tensors inputs) {
  Job job = {std::move(inputs)};
  job.rows = batching_.rows_of(job.inputs);
  if (job.rows > 0) job.row_shapes = row_shapes(job.inputs);

  std::unique_lock lock(mutex_);
  refuse_if_full();
  while (workers_.size() < threads_) workers_.emplace_back([this] { work(); });
  queue_.push_back(&job);
  if (can_start()) changed_.notify_one();
  job.done.wait(lock, [&] { return job.is_done; });
  if (job.failure) std::rethrow_exception(job.failure);
  return std::move(job.outputs);
}

void Scheduler::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return is_stopping_ || can_start(); });
    if (is_stopping_) return;
    is_pool_taken_ = !is_crowded();
    set_solo(!is_pool_taken_);
    const Jobs jobs = take_batch();
    ++counts_.running;
    if (can_start()) changed_.notify_one();
    lock.unlock();

    const double start = now();
    const bool is_shared = jobs.size() > 1 && run_together(jobs);
    if (!is_shared) {
      for (Job* job : jobs) run_alone(*job);
    }

    lock.lock();
    is_pool_taken_ = false;
    --counts_.running;
    counts_.runs += is_shared ? 1 : jobs.size();
    counts_.batched += is_shared ? jobs.size() : 0;
    counts_.run_seconds += now() - start;
    for (Job* job : jobs) {
      job->is_done = true;
      job->done.notify_one();
    }
  }
}

/// The oldest job, and those that may join it. It never waits for more, and leaves idle threads their share.
Scheduler::Jobs Scheduler::take_batch() {
  const auto takers = static_cast<int64_t>(is_pool_taken_ ? 1 : threads_ - counts_.running);
  const int64_t share = ceil_div(std::ssize(queue_), takers);
  Jobs jobs = {queue_.front()};
  queue_.pop_front();
  int64_t rows = jobs[0]->rows;
  for (auto next = queue_.begin(); rows > 0 && next != queue_.end() && std::ssize(jobs) < share;) {
    Job* job = *next;
    if (job->row_shapes == jobs[0]->row_shapes && rows + job->rows <= batching_.most_rows()) {
      rows += job->rows;
      jobs.push_back(job);
      next = queue_.erase(next);
    } else {
      ++next;
    }
  }
  return jobs;
}

/// Returns false on any failure. That may be one request's fault, or the batch's size, so each is then run alone.
bool Scheduler::run_together(const Jobs& jobs) const {
  try {
    Tensors inputs;
    for (size_t i = 0; i < session_.inputs().size(); ++i) {
      Tensors parts;
      for (const Job* job : jobs) parts.push_back(job->inputs[i]);
      inputs.push_back(join_rows(parts));
    }
    Tensors outputs;
    session_.run(inputs, outputs);
    int64_t first = 0;
    for (Job* job : jobs) {
      for (const Tensor& output : outputs) {
        job->outputs.push_back(take_rows(output, first, job->rows, inputs[0].shape()[0]));
      }
      first += job->rows;
    }
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void Scheduler::run_alone(Job& job) const {
  try {
    job.outputs.clear();
    session_.run(job.inputs, job.outputs);
  } catch (...) {
    job.failure = std::current_exception();
  }
}

}  // namespace ferrule::serve
