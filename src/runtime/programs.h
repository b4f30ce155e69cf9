#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "runtime/compiler.h"
#include "runtime/network.h"

namespace ferrule {

/// How much of a call is built into a program, at the least.
enum class Specialization : uint8_t { none, shapes, small_integers };

/// A compiled graph, with the calls that it serves.
struct Program {
  Specialization level = Specialization::none;
  std::unique_ptr<Executable> executable;
  std::vector<size_t> parameters;  ///< Those that the graph takes as inputs, in its order.
  Types inputs;
  Types outputs;
  /// For a specialisation: what it assumes of each parameter, or nothing for one that the call left out.
  std::vector<std::optional<Argument>> assumed;
  /// A build over open sizes is optimistic, and may fail a call that this level would run or explain better.
  std::optional<Specialization> fallback;
};

/// The programs of one model: a general one over its open sizes where that can be built, and specialisations for the
/// latest calls that it does not serve. Any number of threads may use them at once.
class Programs {
 public:
  Programs(const Network& network, const Options& options);

  /// The program for the declared shapes, or null.
  const Program* general() const { return general_.executable ? &general_ : nullptr; }

  /// A specialisation that was built for such a call, or null. `call` has a tensor or none for each parameter.
  std::shared_ptr<const Program> find(std::span<const Tensor> call, Specialization level);

  /// The same, but built if need be.
  std::shared_ptr<const Program> specialize(std::span<const Tensor> call, Specialization level);

  /// Drops a specialisation from the cache, if it is there.
  void forget(const std::shared_ptr<const Program>& program);

  /// The portable graph of a program, built again for a call that it serves.
  Graph graph_of(const Program& program, std::span<const Tensor> call) const;

  int threads() const { return compiler_.threads(); }
  cuda::Backend* gpu() const { return compiler_.gpu(); }
  /// The most working memory that any of the programs has needed.
  size_t arena_bytes();

 private:
  Graph build(std::span<const Tensor> call, Specialization level, std::vector<Argument>& arguments) const;
  void compile(const Graph& graph, Program& program);

  const Network& network_;
  Compiler compiler_;
  Program general_;
  std::mutex building_;
  std::mutex cache_mutex_;
  std::list<std::shared_ptr<const Program>> cache_;  ///< The most recently used come first.
  std::atomic<bool> is_cache_empty_ = true;
};

}  // namespace ferrule
