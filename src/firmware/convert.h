#pragma once

#include "runtime/network.h"

namespace ferrule {

/// What a network takes as C, in bytes. Code and stack come on top, and depend on the compiler.
struct Footprint {
  int64_t arena = 0;
  int64_t state = 0;
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t constants = 0;
  bool uses_floats = false;

  int64_t ram() const { return arena + state + inputs + outputs; }
};

/// Whether a path ends in ".c".
bool names_c_file(const std::string& path);

/// Saves a network as C99, with a header beside it. Fails and writes nothing if it needs more RAM than `max_ram`.
Footprint convert_to_c(const Network& network, const std::string& path, int64_t max_ram = INT64_MAX);

/// Where the header goes.
std::string header_path(const std::string& path);

}  // namespace ferrule
