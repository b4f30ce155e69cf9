#pragma once

#include <string>
#include <utility>
#include <vector>

#include "core/bytes.h"

// Each importer finds a model's other files in its own way. The log tells a caller which they were, so that it can
// take the whole model to another machine.
namespace ferrule {

/// Paths with their content, in the order of reading. A model's own file comes first.
using FileLog = std::vector<std::pair<std::string, Bytes>>;

/// While it lives, the model files that this thread maps are appended to a log.
class FileLogScope {
 public:
  explicit FileLogScope(FileLog& log);
  FileLogScope(const FileLogScope&) = delete;
  FileLogScope& operator=(const FileLogScope&) = delete;
  ~FileLogScope();

 private:
  FileLog* outer_;
};

/// Maps a file that is part of a model. If the caller has followed the links in `path`, `resolved` is where they lead.
Bytes map_model_file(const std::string& path, const std::string& resolved = {});

}  // namespace ferrule
