#include "plan/recycler.h"

#include <algorithm>

#include "core/memory.h"
#include "core/sizes.h"

namespace ferrule::plan {

Tensor Recycler::make(DType dtype, const Sizes& shape) {
  constexpr size_t kSmallest = 64 << 10;
  const auto bytes = static_cast<size_t>(checked_mul(product(shape), static_cast<int64_t>(size_of(dtype))));
  if (bytes < kSmallest) return {dtype, shape};
  const Block block = take(bytes);
  const std::shared_ptr<const void> owner(block.memory.get(), [block, home = weak_from_this()](const void*) mutable {
    if (const auto recycler = home.lock()) recycler->keep(std::move(block));
  });
  return Tensor::borrow(dtype, shape, block.memory.get(), owner);
}

Recycler::Block Recycler::take(size_t bytes) {
  {
    const std::scoped_lock lock(mutex_);
    for (auto i = std::ssize(idle_); i-- > 0;) {
      if (idle_[i].bytes < bytes || idle_[i].bytes > 2 * bytes) continue;
      Block found = std::move(idle_[i]);
      idle_.erase(idle_.begin() + i);
      idle_bytes_ -= found.bytes;
      return found;
    }
    drop_oldest(idle_bytes_ - std::min(idle_bytes_, bytes));
  }
  // A little to spare serves a result that grows from call to call, as a cache of keys does.
  const size_t roomy = bytes + std::min<size_t>(bytes / 8, 256 << 10);
  return {allocate(roomy), roomy};
}

void Recycler::keep(Block block) {
  const std::scoped_lock lock(mutex_);
  idle_bytes_ += block.bytes;
  idle_.push_back(std::move(block));
  drop_oldest(limit_);
}

void Recycler::drop_oldest(size_t idle_wanted) {
  auto end = idle_.begin();
  while (idle_bytes_ > idle_wanted) idle_bytes_ -= end++->bytes;
  idle_.erase(idle_.begin(), end);
}

}  // namespace ferrule::plan
