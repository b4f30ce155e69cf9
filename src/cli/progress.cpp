#include "cli/progress.h"

#include <unistd.h>

#include <cstdio>

#include "core/check.h"

namespace ferrule::cli {

void show_progress(std::string_view pass, size_t done, size_t total) {
  constexpr size_t kWidth = 30;
  if (isatty(STDERR_FILENO) == 0 && done < total) return;
  const std::string bar =
      fmt::format("{:<20} [{:<{}}] {}/{}", pass, std::string(kWidth * done / total, '#'), kWidth, done, total);
  std::fputs((bar + (done < total ? "\r" : "\n")).c_str(), stderr);
}

void clear_progress() {
  if (isatty(STDERR_FILENO) != 0) std::fputs("\x1b[K", stderr);
}

}  // namespace ferrule::cli
