#include "core/thread_pool.h"

#include <atomic>
#include <thread>

#include "support/tensors.h"

namespace ferrule::testing {
namespace {

/// Counts, with no synchronisation of its own, whether each part runs once and after the whole stage before it.
class Ledger final : public ThreadPool::Job {
 public:
  static constexpr size_t kStages = 40;

  int parts(size_t stage) const override { return static_cast<int>(stage * 7 % 5); }

  void run(size_t stage, int part, int /*thread*/) override {
    if (part == 0 && std::this_thread::get_id() != caller_) is_sound = false;
    for (int earlier = 0; stage > 0 && earlier < parts(stage - 1); ++earlier) {
      if (runs_[stage - 1][earlier] != 1) is_sound = false;
    }
    ++runs_[stage][part];
    ++total;
  }

  std::atomic<bool> is_sound = true;
  std::atomic<int> total = 0;

 private:
  std::thread::id caller_ = std::this_thread::get_id();
  std::array<std::array<int, 4>, kStages> runs_ = {};
};

TEST(ThreadPool, RunsEachPartOnceAndInOrderForManyCallers) {
  ThreadPool pool(4);
  std::vector<std::jthread> callers(2);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int call = 0; call < 300; ++call) {
        Ledger ledger;
        pool.run(ledger, 0, Ledger::kStages);
        ASSERT_TRUE(ledger.is_sound);
        ASSERT_EQ(ledger.total, 80);
      }
    });
  }
}

TEST(ThreadPool, PassesOnAnErrorAndStaysUsable) {
  ThreadPool pool(3);
  EXPECT_THAT([&] { pool.for_each(100, [](int item, int) { expect(item != 70, "item {}", item); }); },
              fails_with("item 70"));
  std::atomic<int> total = 0;
  pool.for_each(100, [&](int item, int) { total += item; });
  EXPECT_EQ(total, 4950);
}

}  // namespace
}  // namespace ferrule::testing
