#pragma once

#include "cli/common/command.h"
#include "runtime/network.h"

namespace ferrule::cli {

using Feeds = std::map<std::string, Tensor>;

/// The inputs of a run, as the command line gives them.
struct FeedOptions {
  std::vector<std::string> files;
  int seed = 0;

  Parameter input();
  Parameter seeding();

  /// Reads the files that -i names.
  Feeds read(const Network& network) const;

  /// The same, with seeded values for each required input that no file gives.
  Feeds read_or_invent(const Network& network) const;

  /// Refuses an output path that is the model or one of the inputs.
  void expect_unread(const std::string& output, const Network& network) const;
};

}  // namespace ferrule::cli
