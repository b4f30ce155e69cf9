#pragma once

#include <memory>
#include <string_view>

#include "ir/eval.h"

namespace ferrule::cpu {

enum class Precision : uint8_t {
  exact,
  fast,  ///< Long sums of products are made in 16-bit integers, where the processor gains from that.
};

/// The threads and packed weights of one model. It must outlive what it compiles.
class Backend {
 public:
  /// With 0 threads, there is one for each core that the process may use.
  explicit Backend(int threads, Precision precision = Precision::exact);
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  ~Backend();

  /// Optimises a portable graph and packs its weights. With `share_weights`, equal weights are packed only once for
  /// all the graphs that are compiled so, at the cost of hashing them.
  std::unique_ptr<Executable> compile(const Graph& graph, bool share_weights = false);

  int threads() const;

 private:
  class Target;
  std::unique_ptr<Target> target_;
};

/// What a portable graph becomes for this back end.
Graph optimize(const Graph& graph, Precision precision = Precision::exact);

/// The float32 operations that one core can do in a second, measured now.
double peak_flops();

/// The instruction set that the kernels use. The environment variable FERRULE_ISA caps it.
std::string_view instruction_set();

}  // namespace ferrule::cpu
