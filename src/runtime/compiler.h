#pragma once

#include "backends/cpu/backend.h"
#include "backends/cuda/host/plugin.h"
#include "ferrule/model.h"
#include "ir/eval.h"

namespace ferrule {

/// The back end that a model's options choose. It outlives what it compiles, and compiles one graph at a time.
class Compiler {
 public:
  /// Fails on options that no back end has.
  explicit Compiler(const Options& options);

  /// With `share_weights`, packed weights are kept for other graphs of the same model.
  std::unique_ptr<Executable> compile(const Graph& graph, bool share_weights);

  int threads() const;
  /// Null unless the device is "cuda".
  cuda::Backend* gpu() const { return gpu_.get(); }

 private:
  std::optional<cpu::Backend> cpu_;  ///< None for the other back ends.
  std::unique_ptr<cuda::Backend> gpu_;
};

}  // namespace ferrule
