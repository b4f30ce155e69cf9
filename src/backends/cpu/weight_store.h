#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>

#include "core/thread_pool.h"
#include "ir/graph.h"
#include "plan/layout.h"

namespace ferrule::cpu {

using Fingerprint = std::pair<uint64_t, uint64_t>;
Fingerprint fingerprint(std::initializer_list<std::span<const std::byte>> parts);

template <class List>
std::span<const std::byte> bytes_of(const List& list) {
  return std::as_bytes(std::span(list));
}

/// A constant as it lies in the file, with the transposes on top of it left as strides that suit its shape.
std::pair<Tensor, plan::Layout> locate(Value constant);

/// Holds packed weights one after another in the order of their use, so that prefetching runs on from one layer to the
/// next.
class WeightStore {
 public:
  explicit WeightStore(ThreadPool& pool) : pool_(pool) {}

  ThreadPool& pool() const { return pool_; }

  /// Makes ready for a graph's weights, which take so many bytes once each is `aligned`. With `share`, those that were
  /// packed so before are used again.
  void begin(int64_t bytes, bool share);

  /// Has `pack` fill zeroed memory, unless weights of this content are there already.
  std::shared_ptr<const float> find_or_pack(int64_t bytes, const std::function<Fingerprint()>& content,
                                            const std::function<void(float*)>& pack);

 private:
  ThreadPool& pool_;
  bool share_ = false;
  std::map<Fingerprint, std::weak_ptr<const float>> by_content_;
  std::shared_ptr<std::byte> block_;
  size_t used_ = 0;
  size_t committed_ = 0;
  size_t expected_ = 0;
};

}  // namespace ferrule::cpu
