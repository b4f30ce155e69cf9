#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule {

/// A file that appears whole or not at all: until `commit`, whatever was at the path stays as it was. Errors name it.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  void commit();
  /// Commits two files that belong together. All that can fail or take time is done for both before either appears.
  void commit_with(OutputFile& partner);

 private:
  void check(bool succeeded) const;
  void name_temporary(const std::function<bool()>& create);
  void stage();
  void publish();

  std::string path_;
  std::string target_;  ///< The path with its links followed. Empty for a device or a pipe, which is written directly.
  std::string
      temporary_;  ///< Empty while the file has no name, so that a process that is killed leaves nothing behind.
  int descriptor_ = -1;
};

/// Writes the pieces, one after another, through an `OutputFile`.
void write_file(const std::string& path, const std::vector<std::string_view>& pieces);

}  // namespace ferrule
