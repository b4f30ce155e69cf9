// libFuzzer's entry points. FERRULE_FUZZ_TARGET picks the target.
#include <cstdlib>
#include <cstring>

#include "ferrule/error.h"
#include "mutate.h"

namespace {

const ferrule::fuzz::Target& target() {
  static const char* name = std::getenv("FERRULE_FUZZ_TARGET");
  static const ferrule::fuzz::Target& chosen = ferrule::fuzz::find_target(name != nullptr ? name : "");
  return chosen;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t most);

extern "C" FERRULE_API int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto run = target().run;
  try {
    run({data, size});
  } catch (const ferrule::Error&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}

extern "C" FERRULE_API size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed) {
  if (seed % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string changed = ferrule::fuzz::mutate({data, size}, target().encoding, seed);
  return changed.copy(data, most);
}
// NOLINTEND(readability-identifier-naming)
