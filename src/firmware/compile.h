#pragma once

#include "backends/c/stack.h"

namespace ferrule {

/// What a compiler makes of a C file.
struct Compiled {
  int64_t flash_bytes;  ///< Code and constants, with what they need of the C library.
  c::Frames frames;
};

/// Compiles a source and links it by itself, keeping what the entries need. `compiler` is a command for the shell that
/// takes GCC's options.
Compiled compile(const std::string& compiler, const std::string& source, const c::Names& entries);

}  // namespace ferrule
