#include "core/allowance.h"

#include <utility>

#include "core/check.h"

namespace ferrule {
namespace {

// The factor leaves room for a small network that enlarges a picture and gives it many channels.
constexpr double kFree = 0x1p31;
constexpr double kPerByte = 1024;

thread_local Allowance* innermost = nullptr;

}  // namespace

Allowance::Allowance(std::atomic<size_t>& file_bytes, size_t input_bytes)
    : file_bytes_(file_bytes), input_bytes_(input_bytes), outer_(std::exchange(innermost, this)) {}

Allowance::~Allowance() { innermost = outer_; }

Allowance* Allowance::current() { return innermost; }

double Allowance::size() const { return kFree + kPerByte * static_cast<double>(file_bytes_ + input_bytes_); }

void Allowance::spend(double operations) {
  if (innermost == nullptr) return;
  innermost->spent_ += operations;
  expect(innermost->spent_ <= innermost->size(),
         "the model takes more than {:.0f} operations to load, the limit for a file of this size", innermost->size());
}

void Allowance::spend_on_copy(size_t bytes) {
  constexpr size_t kPartOfANode = 256;
  constexpr double kByteCost = 8;
  if (bytes > kPartOfANode) spend(kByteCost * static_cast<double>(bytes));
}

}  // namespace ferrule
