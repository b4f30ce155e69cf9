#pragma once

#include "runtime/network.h"

namespace ferrule {

/// What a network takes as C, in bytes.
struct Footprint {
  int64_t arena = 0;
  int64_t state = 0;
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t stack = 0;  ///< At most.
  int64_t constants = 0;
  std::optional<int64_t> flash;  ///< Constants, code and what it needs of the C library, if a compiler was given.
  bool uses_floats = false;
  bool has_integer_layers = false;  ///< Whether it quantises anything as it runs.
  std::string float_layer;          ///< A layer that needs floats, other than those before and after all integers.

  int64_t ram() const { return arena + state + inputs + outputs + stack; }
};

struct FirmwareOptions {
  int64_t max_ram = INT64_MAX;
  std::string compiler = {};  ///< A command with its options, which is run to measure the code and the stack.
};

/// Whether a path ends in ".c".
bool names_c_file(const std::string& path);

/// Saves a network as C99, with a header beside it. Fails and writes nothing if it needs too much RAM.
Footprint convert_to_c(const Network& network, const std::string& path, const FirmwareOptions& options = {});

/// Where the header goes.
std::string header_path(const std::string& path);

}  // namespace ferrule
