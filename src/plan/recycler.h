#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule::plan {

/// Makes tensors in the memory of those that it made before and that have been dropped. The C library hands large
/// blocks back to the system, and a run would then spend longer on their page faults than on filling them.
class Recycler : public std::enable_shared_from_this<Recycler> {
 public:
  Tensor make(DType dtype, const Sizes& shape);

  /// No more is kept idle than this many bytes.
  void set_limit(size_t bytes) { limit_ = bytes; }

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    size_t bytes;
  };

  Block take(size_t bytes);
  void keep(Block block);
  void drop_oldest(size_t idle_wanted);

  std::mutex mutex_;
  std::vector<Block> idle_;  ///< The oldest first.
  size_t idle_bytes_ = 0;
  std::atomic<size_t> limit_ = 0;
};

}  // namespace ferrule::plan
