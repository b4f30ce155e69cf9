#pragma once

#include <unordered_map>

#include "backends/cuda/card.h"
#include "backends/cuda/writer.h"

namespace ferrule::cuda {

/// Generated kernels in the card's machine code, which is kept on disk by the content of its source.
class KernelCache {
 public:
  explicit KernelCache(Card& card) : card_(card) {}

  /// What starts a kernel as a numbered step. It may be called once `compile` has been.
  Work add(Launch launch, int64_t step);

  /// Compiles all the new kernels together.
  void compile();

 private:
  Card& card_;
  std::unordered_map<std::string, CUfunction> functions_;  ///< By their text.
  std::vector<std::pair<const std::string, CUfunction>*> pending_;
  std::vector<std::shared_ptr<CUmod_st>> modules_;
};

/// A hash of 128 bits, as text.
std::string digest(std::string_view bytes);

}  // namespace ferrule::cuda
