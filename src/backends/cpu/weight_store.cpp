#include "backends/cpu/weight_store.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/memory.h"
#include "ir/interpreter.h"
#include "ops/movement.h"

namespace ferrule::cpu {

Fingerprint fingerprint(std::initializer_list<std::span<const std::byte>> parts) {
  XXH3_state_t state;
  XXH3_128bits_reset(&state);
  for (const std::span part : parts) XXH3_128bits_update(&state, part.data(), part.size());
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.low64, hash.high64};
}

namespace {

std::pair<Tensor, plan::Layout> locate_through(Value constant, int most_moves) {
  const Sizes shape = to_sizes(constant.shape());
  const auto* op = constant.as<Transpose>();
  if (most_moves > 0 && (op != nullptr || constant.as<Reshape>())) {
    auto [tensor, inner] = locate_through(constant.operand(0), most_moves - 1);
    const Sizes strides = op != nullptr ? permute(dense_strides(to_sizes(constant.operand(0).shape())), op->permutation)
                                        : dense_strides(shape);
    const std::optional<plan::Layout> layout = compose(inner, {0, shape, strides});
    if (layout && strides_for(*layout, shape)) return {std::move(tensor), *layout};
  }
  return {evaluate(constant), plan::Layout::dense(product(shape))};
}

}  // namespace

std::pair<Tensor, plan::Layout> locate(Value constant) { return locate_through(constant, 8); }

void WeightStore::begin(int64_t bytes, bool share) {
  share_ = share;
  std::erase_if(by_content_, [](const auto& entry) { return entry.second.expired(); });
  block_ = nullptr;
  used_ = committed_ = 0;
  expected_ = bytes;
}

std::shared_ptr<const float> WeightStore::find_or_pack(int64_t bytes, const std::function<Fingerprint()>& content,
                                                       const std::function<void(float*)>& pack) {
  std::weak_ptr<const float>* shared = share_ ? &by_content_[content()] : nullptr;
  if (auto found = shared != nullptr ? shared->lock() : nullptr) {
    if (!block_) expected_ -= aligned(bytes);
    return found;
  }
  if (!block_) block_ = allocate_pages(expected_);
  const std::shared_ptr<float> data(
      block_, reinterpret_cast<float*>(block_.get() + std::exchange(used_, used_ + aligned(bytes))));
  committed_ = commit_pages(block_.get(), expected_, committed_, used_);
  pack(data.get());
  if (shared != nullptr) *shared = data;
  return data;
}

}  // namespace ferrule::cpu
