#pragma once

#include <atomic>

#include "backends/cuda/kernel_cache.h"
#include "backends/cuda/products.h"

namespace ferrule::cuda {

/// What all the programs of one model share. One call at a time uses it.
class Resources {
 public:
  Card& card() { return *card_; }
  KernelCache& kernels() { return kernels_; }

  /// The library for a kind of layer, which is loaded when it is first needed.
  Products& products(Layer::Kind kind);

  /// Computes a constant, and puts it on the card. With `is_shared`, an equal one that is there already serves.
  std::shared_ptr<std::byte> upload(Value constant, bool is_shared);

  /// Working memory of at least this size. Nothing in it outlives a segment, so one arena serves them all, and growing
  /// it frees the old one.
  const std::shared_ptr<std::byte>& arena(size_t bytes);
  size_t arena_bytes() const { return arena_bytes_; }

  /// The tensor itself if it lies on the host, and else a copy.
  Tensor to_host(const Tensor& tensor);

 private:
  std::shared_ptr<Card> card_ = std::make_shared<Card>();
  KernelCache kernels_{*card_};
  std::unique_ptr<Products> cublas_;
  std::unique_ptr<Products> cudnn_;
  std::unordered_map<std::string, std::weak_ptr<std::byte>> weights_;  ///< By their digest.
  std::shared_ptr<std::byte> arena_;
  std::atomic<size_t> arena_bytes_ = 0;
};

}  // namespace ferrule::cuda
