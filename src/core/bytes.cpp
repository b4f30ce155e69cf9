#include "core/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <system_error>

#include "core/allowance.h"
#include "core/dtype.h"
#include "core/sizes.h"

namespace ferrule {
namespace {

constexpr size_t kLargestCopied = 16 << 10;

/// The live file mappings. Only their pages may be dropped: any other memory would lose its content.
class Mappings {
 public:
  static Mappings& all() {
    static auto* mappings = new Mappings;  // Never destroyed, since a static model may outlive it.
    return *mappings;
  }

  void add(char* start, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    starts_by_end_[start + bytes] = start;
  }

  void remove(char* start, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    starts_by_end_.erase(start + bytes);
    munmap(start, bytes);
  }

  /// Advises on the range, widened to multiples of `grain`.
  void advise(const char* data, size_t bytes, size_t grain, int advice) {
    std::unique_lock lock(mutex_);
    const auto found = starts_by_end_.upper_bound(data);
    if (found == starts_by_end_.end() || found->second > data) return;
    const auto [end, start] = *found;
    lock.unlock();
    const size_t first = (data - start) / grain * grain;
    const size_t last = std::min<size_t>((data - start + bytes + grain - 1) / grain * grain, end - start);
    madvise(start + first, last - first, advice);
  }

 private:
  std::mutex mutex_;
  std::map<const char*, char*> starts_by_end_;
};

// The system maps a file's pages in runs of this size when one of them is touched.
constexpr size_t kFaultAround = 64 << 10;

[[noreturn]] void fail_with_errno() { fail("cannot open the file: {}", std::generic_category().message(errno)); }

}  // namespace

Bytes Bytes::map(const std::string& path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail_with_errno();
  const std::unique_ptr<int, void (*)(const int*)> closer(&descriptor, [](const int* open) { close(*open); });
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) fail_with_errno();
  expect(S_ISREG(status.st_mode), "expected a file, got {}", S_ISDIR(status.st_mode) ? "a folder" : "a pipe or device");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  auto* start = static_cast<char*>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0));
  if (start == MAP_FAILED) fail_with_errno();
  Mappings::all().add(start, size);
  if (Allowance* allowance = Allowance::current()) allowance->add_file(size);
  return {{start, size}, std::shared_ptr<char>(start, [size](char* data) { Mappings::all().remove(data, size); })};
}

Bytes Bytes::own(std::string content) {
  auto owner = std::make_shared<const std::string>(std::move(content));
  return {*owner, owner};
}

Tensor Bytes::tensor(DType dtype, Sizes shape, std::string_view payload) const {
  expect(is_numeric(dtype), "a tensor of {} cannot be stored as raw bytes", dtype);
  const int64_t needed = checked_mul(product(shape), static_cast<int64_t>(size_of(dtype)));
  expect(needed == std::ssize(payload), "{}{} takes {} bytes, but {} are stored", dtype, shape, needed, payload.size());
  const Tensor borrowed = Tensor::borrow(dtype, std::move(shape), payload.data(), owner);
  return payload.size() <= kLargestCopied ? borrowed.clone() : borrowed;
}

void prefault(const void* data, size_t bytes) {
  Mappings::all().advise(static_cast<const char*>(data), bytes, kFaultAround, MADV_POPULATE_READ);
}

void release(const void* data, size_t bytes) {
  Mappings::all().advise(static_cast<const char*>(data), bytes, kFaultAround, MADV_DONTNEED);
}

}  // namespace ferrule
