#include "core/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "core/check.h"

namespace ferrule {

OutputFile::OutputFile(std::string path) : path_(std::move(path)), target_(path_) {
  struct stat status = {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    check(descriptor_ >= 0);
    return;
  }
  if (exists) {
    check(access(path_.c_str(), W_OK) == 0);
    std::error_code error;
    target_ = std::filesystem::canonical(path_, error);
    expect(!error, "cannot write {}: {}", path_, error.message());
  }
  // A rename is atomic only within one file system, so the temporary file lies beside the target.
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_ = std::filesystem::path(target_).replace_filename(fmt::format(".ferrule-{}-{}", getpid(), attempt));
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    check(descriptor_ >= 0 || errno == EEXIST);
  }
  if (exists) fchmod(descriptor_, status.st_mode & 0777);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    check(written >= 0 || errno == EINTR);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void OutputFile::commit() {
  check(close(std::exchange(descriptor_, -1)) == 0);
  if (!temporary_.empty()) check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
}

void OutputFile::check(bool succeeded) const {
  if (!succeeded) fail("cannot write {}: {}", path_, std::generic_category().message(errno));
}

void write_file(const std::string& path, const std::vector<std::string_view>& pieces) {
  OutputFile file(path);
  for (const std::string_view piece : pieces) file.write(piece);
  file.commit();
}

}  // namespace ferrule
