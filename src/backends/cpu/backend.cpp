#include "backends/cpu/backend.h"

#include <algorithm>
#include <mutex>

#include "backends/cpu/expanding_linear.h"
#include "backends/cpu/integer_weights.h"
#include "backends/cpu/layers.h"
#include "core/clock.h"
#include "core/memory.h"
#include "ir/rewriter.h"
#include "plan/program.h"

namespace ferrule::cpu {

namespace {

bool expands(const Node& node) {
  return node.op.as<Linear>() && node.op.as<Linear>()->method == Linear::Method::expanding;
}

int64_t weight_bytes(const Node& node) {
  if (node.op.as<Linear>()) return expands(node) ? expanding_weight_bytes(node) : describe_weights(node).bytes();
  return node.op.as<IntegerLinear>() ? integer_weight_bytes(node) : recurrence_weight_bytes(node);
}

}  // namespace

class Backend::Target final : public plan::Target {
 public:
  Target(int threads, Precision precision) : precision_(precision), pool_(threads), weights_(pool_) {}

  std::unique_ptr<Executable> compile(const Graph& portable, bool share_weights) {
    auto graph = std::make_shared<const Graph>(optimize(portable, precision_));
    const std::scoped_lock lock(compiling_);
    int64_t bytes = 0;
    all_nodes(*graph, [&](const Node& node) {
      bytes = checked_add(bytes, round_up(weight_bytes(node), kAlignment));
      return true;
    });
    weights_.begin(bytes, share_weights);
    return plan::compile(std::move(graph), *this);
  }

  std::unique_ptr<Kernel> kernel_for(const Node& node) override {
    if (node.op.as<Linear>()) return (expands(node) ? expanding_kernel : linear_kernel)(node, weights_);
    if (node.op.as<IntegerLinear>()) return integer_linear_kernel(node, weights_);
    if (auto kernel = recurrence_kernel(node, weights_)) return kernel;
    const bool rounds = precision_ == Precision::fast && simd::processor().gains_from_int16();
    if (auto kernel = product_kernel(node, rounds ? simd::Arithmetic::int16 : simd::Arithmetic::float32)) return kernel;
    for (const auto make :
         {elementwise_kernel, byte_binary_kernel, lookup_kernel, pool_kernel, softmax_kernel, layer_norm_kernel,
          reduce_kernel, gather_kernel, indexing_kernel, resampling_kernel, patch_kernel, planar_kernel, sort_kernel}) {
      if (auto kernel = make(node)) return kernel;
    }
    return nullptr;
  }

  std::unique_ptr<Task> copy(const View& from, const View& to) const override { return copy_task(from, to); }
  ThreadPool& pool() const override { return pool_; }
  int64_t strip_bytes() const override { return cache_bytes() / 2; }

 private:
  Precision precision_;
  mutable ThreadPool pool_;
  std::mutex compiling_;
  WeightStore weights_;
};

Backend::Backend(int threads, Precision precision) : target_(std::make_unique<Target>(threads, precision)) {}
Backend::~Backend() = default;

std::unique_ptr<Executable> Backend::compile(const Graph& graph, bool share_weights) {
  return target_->compile(graph, share_weights);
}

int Backend::threads() const { return target_->pool().threads(); }

double peak_flops() {
  double best = 0;
  for (int trial = 0; trial < 20; ++trial) {
    const double start = now();
    const double operations = simd::spin(1 << 19);
    best = std::max(best, operations / (now() - start));
  }
  return best;
}

std::string_view instruction_set() { return simd::processor().name; }

}  // namespace ferrule::cpu
