// The threads of a block are coroutines, which take turns wherever they wait for each other.
#include <immintrin.h>

#include <array>
#include <cstring>
#include <vector>

#include "double.h"

// Saves the caller's registers on its stack and that in *from, and goes on with another stack. The C library's way to
// do this makes a system call each time.
extern "C" void switch_stack(void** from, void* to);
asm(R"(.pushsection .text
.hidden switch_stack
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
.popsection)");

namespace ferrule::testing {
namespace {

constexpr unsigned kMostThreads = 1024;
constexpr size_t kStackWords = 8200;

struct Meeting {
  unsigned arrived = 0;
  unsigned round = 0;
  std::array<std::array<Machine::Parcel, 32>, 2> parcels = {};  ///< A lane may be one round ahead of another.
};

struct Block {
  const std::function<void()>* kernel = nullptr;
  unsigned threads = 0;
  unsigned running = 0;
  bool has_moved = false;
  void* scheduler = nullptr;
  std::array<void*, kMostThreads> paused = {};  ///< Null once a thread has ended.
  Meeting barrier;
  std::array<Meeting, kMostThreads / 32> warps;
} block;

void meet(Meeting& meeting, unsigned members) {
  const unsigned round = meeting.round;
  block.has_moved = true;
  if (++meeting.arrived == members) {
    meeting.arrived = 0;
    ++meeting.round;
  }
  while (meeting.round == round) switch_stack(&block.paused[machine().thread.x], block.scheduler);
}

const Machine::Parcel* exchange(const Machine::Parcel& mine) {
  const unsigned thread = machine().thread.x;
  Meeting& warp = block.warps[thread / 32];
  auto& parcels = warp.parcels[warp.round % 2];
  parcels[thread % 32] = mine;
  meet(warp, 32);
  return parcels.data();
}

/// mma.m16n8k16, by the tables in the PTX manual.
void multiply_tiles(float* sums, const unsigned* a, unsigned b0, unsigned b1) {
  const unsigned lane = machine().thread.x % 32;
  const Machine::Parcel* all = exchange({{a[0], a[1], a[2], a[3], b0, b1}});
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = lane / 4 + (i < 2 ? 0 : 8);
    const unsigned column = lane % 4 * 2 + i % 2;
    for (unsigned k = 0; k < 16; ++k) {
      const unsigned left = all[row % 8 * 4 + k % 8 / 2].words[row / 8 + k / 8 * 2];
      const unsigned right = all[column * 4 + k % 8 / 2].words[4 + k / 8];
      sums[i] += _cvtsh_ss(left >> k % 2 * 16) * _cvtsh_ss(right >> k % 2 * 16);
    }
  }
}

void run_thread() {
  (*block.kernel)();
  --block.running;
  block.has_moved = true;
  block.paused[machine().thread.x] = nullptr;
  void* ended = nullptr;
  switch_stack(&ended, block.scheduler);
}

}  // namespace

Machine& machine() {
  static Machine only = {{},
                         {},
                         [] { meet(block.barrier, block.threads); },
                         exchange,
                         multiply_tiles,
                         [](uint16_t bits) { return _cvtsh_ss(bits); },
                         [](float x) -> uint16_t { return _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }};
  return only;
}

void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel) {
  static std::vector<uintptr_t> stacks(kMostThreads * kStackWords);
  block.kernel = &kernel;
  block.threads = threads;
  for (machine().block.x = 0; machine().block.x < blocks; ++machine().block.x) {
    for (unsigned i = 0; i < threads; ++i) {
      uintptr_t* top = stacks.data() + (i + 1) * kStackWords - 2;
      *top = reinterpret_cast<uintptr_t>(run_thread);
      block.paused[i] = top - 6;
    }
    for (block.running = threads; block.running > 0;) {
      block.has_moved = false;
      for (unsigned i = 0; i < threads; ++i) {
        // Odd blocks go backward, so that a missing barrier shows whichever thread it favours.
        const unsigned thread = machine().thread.x = machine().block.x % 2 == 0 ? i : threads - 1 - i;
        if (block.paused[thread] != nullptr) switch_stack(&block.scheduler, block.paused[thread]);
      }
      require(block.has_moved, "some threads wait for others that never come");
    }
  }
}

}  // namespace ferrule::testing
