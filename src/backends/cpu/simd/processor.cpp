// The choice is made here and not by Highway's library, whose start-up alone takes as long as loading a small model.
#include "backends/cpu/simd/processor.h"

#include <hwy/base.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#include "core/check.h"

namespace ferrule::cpu::simd {

Processor detect_processor() {
  using enum Processor::Level;
  // The lower bound also serves where the size is unknown, and where the next level is nearly as quick.
  const int64_t cache = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10, 2 << 20);
  std::array<Processor, 5> ladder = {{{"baseline", baseline, false, cache},
                                      {"avx2", avx2, false, cache},
                                      {"avx2-vnni", avx2, true, cache},
                                      {"avx512", avx512, false, cache},
                                      {"avx512-vnni", avx512, true, cache}}};
  std::array<bool, ladder.size()> usable = {true};
#ifdef __x86_64__
  std::array<unsigned, 4> leaf = {};
  __get_cpuid_count(7, 1, leaf.data(), &leaf[1], &leaf[2], &leaf[3]);
  usable[1] = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  usable[2] = usable[1] && (leaf[0] & bit_AVXVNNI) != 0;
  usable[3] =
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  usable[4] = usable[3] && __builtin_cpu_supports("avx512vnni");
  ladder[4].permutes_bytes = __builtin_cpu_supports("avx512vbmi");
#endif
  const char* variable = std::getenv("FERRULE_ISA");
  const std::string_view cap = variable != nullptr && *variable != 0 ? variable : ladder.back().name;
  size_t best = std::ranges::find(ladder, cap, &Processor::name) - ladder.begin();
  expect(best < ladder.size(), R"(FERRULE_ISA is "{}"; expected baseline, avx2, avx2-vnni, avx512 or avx512-vnni)",
         cap);
#if defined(__aarch64__) && defined(__linux__)
  if (best > 0 && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) return {"neon-dot", baseline, false, cache, true};
#endif
  while (!usable[best]) --best;
  return ladder[best];
}

}  // namespace ferrule::cpu::simd

#if HWY_IS_DEBUG_BUILD
/// Under a sanitizer Highway checks its arguments, and this is all that it then needs of its library.
void hwy::Abort(const char* file, int line, const char* format, ...) {
  std::fprintf(stderr, "%s:%d: %s\n", file, line, format);
  std::abort();
}
#endif
