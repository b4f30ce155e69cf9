#include "backends/cuda/resources.h"

#include <bit>
#include <cstring>

#include "ir/interpreter.h"

namespace ferrule::cuda {
namespace {

/// Rounds to nearest even. The reference code's way, through doubles, would take seconds for a large model.
uint16_t to_half(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fffffff;
  const uint32_t normal = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // A sum with one half has its last place where a subnormal half has.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - (126 << 23);
  const uint32_t is_small = -static_cast<uint32_t>(magnitude < (127 - 14) << 23);
  const uint32_t number = (subnormal & is_small) | (std::min(normal, 0x7c00U) & ~is_small);
  return (bits >> 16 & 0x8000) | number | (magnitude > 0x7f800000 ? 0x200 : 0);
}

Tensor elements_of(Value constant) {
  if (!constant.as<Cast>() || constant.dtype() != DType::f16 || constant.operand(0).dtype() != DType::f32) {
    return evaluate(constant);
  }
  const Tensor floats = evaluate(constant.operand(0));
  Tensor halves(DType::f16, floats.shape());
  const std::byte* next = floats.data();
  for (uint16_t& half : halves.elements<uint16_t>()) {
    uint32_t bits = 0;
    std::memcpy(&bits, std::exchange(next, next + sizeof bits), sizeof bits);
    half = to_half(bits);
  }
  return halves;
}

}  // namespace

Products& Resources::products(Layer::Kind kind) {
  if (!cublas_) cublas_ = open_cublas(*card_);  // cuDNN needs it too, and may not know where it lies.
  if (kind == Layer::Kind::matmul) return *cublas_;
  if (!cudnn_) cudnn_ = open_cudnn(*card_);
  return *cudnn_;
}

std::shared_ptr<std::byte> Resources::upload(Value constant, bool is_shared) {
  const Tensor tensor = elements_of(constant);
  std::weak_ptr<std::byte> unshared;
  auto& known = is_shared ? weights_[digest({reinterpret_cast<const char*>(tensor.data()), tensor.bytes()})] : unshared;
  if (auto memory = known.lock()) return memory;
  std::shared_ptr<std::byte> memory = card_->allocate(tensor.bytes());
  card_->copy(memory.get(), tensor.data(), tensor.bytes());
  card_->wait();
  known = memory;
  return memory;
}

const std::shared_ptr<std::byte>& Resources::arena(size_t bytes) {
  if (arena_ && bytes <= arena_bytes_) return arena_;
  // Every recorded graph is lost with the old arena, so one that has grown once leaves room to grow again.
  if (arena_) bytes += bytes / 4;
  arena_ = nullptr;
  arena_ = card_->allocate(bytes);
  arena_bytes_ = bytes;
  return arena_;
}

Tensor Resources::to_host(const Tensor& tensor) {
  if (!card_->holds(tensor.data())) return tensor;
  Tensor copy(tensor.dtype(), tensor.shape());
  card_->copy(copy.data(), tensor.data(), tensor.bytes());
  card_->wait();
  return copy;
}

}  // namespace ferrule::cuda
