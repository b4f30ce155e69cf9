#include "core/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "core/check.h"

namespace ferrule {
namespace {

constexpr const char* kDescriptors = "/proc/self/fd";

/// Makes signals to this thread wait while it lives.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_ = {};
};

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)), target_(path_) {
  expect(!path_.empty(), "cannot write a file that has no name");
  struct stat status = {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    check(descriptor_ >= 0);
    target_.clear();
    return;
  }
  if (exists) {
    check(access(path_.c_str(), W_OK) == 0);
    std::error_code error;
    target_ = std::filesystem::canonical(path_, error);
    expect(!error, "cannot write {}: {}", path_, error.message());
  }
  // A rename is atomic only within one file system, so the temporary file lies beside the target.
  if (access(kDescriptors, X_OK) == 0) {
    descriptor_ =
        open(std::filesystem::path(target_).replace_filename(".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) {  // Some file systems have no files without names.
    name_temporary([&] {
      descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      return descriptor_ >= 0;
    });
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
  const HeldSignals held;
  stage();
  publish();
}

void OutputFile::commit_with(OutputFile& partner) {
  // A rename would otherwise wait for the new file to be written out and for the old one to be freed.
  for (const OutputFile* file : {&partner, this})
    file->check(file->target_.empty() || fdatasync(file->descriptor_) == 0);
  const HeldSignals held;
  partner.stage();
  stage();
  partner.descriptor_ = open(partner.target_.c_str(), O_PATH | O_CLOEXEC);
  partner.publish();
  publish();
}

void OutputFile::name_temporary(const std::function<bool()>& create) {
  for (int attempt = 0;; ++attempt) {
    temporary_ = std::filesystem::path(target_).replace_filename(fmt::format(".ferrule-{}-{}", getpid(), attempt));
    if (create()) return;
    temporary_.clear();
    check(errno == EEXIST);
  }
}

void OutputFile::stage() {
  if (!target_.empty() && temporary_.empty()) {
    const std::string link = fmt::format("{}/{}", kDescriptors, descriptor_);
    name_temporary(
        [&] { return linkat(AT_FDCWD, link.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0; });
  }
  check(close(std::exchange(descriptor_, -1)) == 0);
}

void OutputFile::publish() {
  if (!target_.empty()) check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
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
