#include "runtime/compiler.h"

#include "ir/interpreter.h"

namespace ferrule {

constexpr int kMostThreads = 1024;

Compiler::Compiler(const Options& options) {
  expect(options.backend == "reference" || options.backend == "tuned",
         R"(expected the back end "tuned" or "reference", got "{}")", options.backend);
  expect(options.precision == "exact" || options.precision == "fast",
         R"(expected the precision "exact" or "fast", got "{}")", options.precision);
  expect(options.device == "cpu" || options.device == "cuda", R"(expected the device "cpu" or "cuda", got "{}")",
         options.device);
  expect(options.threads >= 0 && options.threads <= kMostThreads, "expected 1 to {} threads, got {}", kMostThreads,
         options.threads);
  if (options.device == "cuda") {
    expect(options.backend == "tuned", R"(the reference back end runs only on the device "cpu")");
    gpu_ = cuda::open_backend({options.precision == "fast", options.max_memory});
  } else if (options.backend == "tuned") {
    cpu_.emplace(options.threads, options.precision == "fast" ? cpu::Precision::fast : cpu::Precision::exact);
  }
}

std::unique_ptr<Executable> Compiler::compile(const Graph& graph, bool share_weights) {
  if (gpu_) return gpu_->compile(graph, share_weights);
  return cpu_ ? cpu_->compile(graph, share_weights) : compile_reference(graph);
}

int Compiler::threads() const { return cpu_ ? cpu_->threads() : 1; }

}  // namespace ferrule
