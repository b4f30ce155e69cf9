#include "core/allowance.h"

#include <utility>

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

}  // namespace ferrule
