#pragma once

#include "cli/common/command.h"

namespace ferrule::cli {

/// The options that commands share.
struct SharedOptions {
  std::string model;
  bool json = false;

  /// MODEL, --json, the limits on threads and memory, and the options that choose what to read from the file.
  Parameters reading();
  /// The options that choose how to run it.
  Parameters running();

  /// All of them, for the runtime. Throws `UsageError` on a malformed one.
  Options options() const;

 private:
  Options options_;
  std::vector<std::string> shapes_;
  std::string max_memory_;
};

/// The value of an option that takes a size, such as 512M.
size_t parse_bytes(std::string_view option, std::string_view text);

/// Refuses a name that would mislead about the format.
void expect_onnx_output(const std::string& output);

/// Refuses to write a result over a file that the command reads.
void expect_distinct(const std::string& output, const std::string& input);

}  // namespace ferrule::cli
