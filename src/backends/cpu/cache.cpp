#include <unistd.h>

#include <algorithm>

#include "backends/cpu/kernels.h"

namespace ferrule::cpu {

int64_t cache_bytes() {
  // The lower bound also serves where the size is unknown, and where the next level is nearly as quick.
  static const int64_t bytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10, 2 << 20);
  return bytes;
}

}  // namespace ferrule::cpu
