#pragma once

#include "backends/cuda/steps.h"

namespace ferrule::cuda {

/// Thrown by a run in which a half was not finite.
struct Overflow {};

/// A table by slot of the constants that lie on the card.
using Weights = std::vector<std::shared_ptr<std::byte>>;

/// One segment on one set of shapes, as a CUDA graph over the arena.
class Replay {
 public:
  /// Takes a plan whose steps are placed.
  Replay(plan::Plan plan, const Weights& weights, Resources& resources, Bindings& sizes, bool watches);

  /// Whether the arena that it was recorded for is gone.
  bool is_stale() const { return arena_.expired(); }

  /// Reads and fills slots, and returns when they are complete. A result is left on the card unless it is wanted on
  /// the host.
  void run(Tensors& slots, const std::vector<bool>& is_wanted_on_host, Context& context) const;

 private:
  struct Port {
    size_t slot;
    std::byte* address;
  };

  void run_one_by_one(Context& context) const;
  void check_status() const;

  Card& card_;
  std::weak_ptr<std::byte> arena_;
  std::vector<Port> inputs_;
  std::vector<std::pair<plan::Product, std::byte*>> outputs_;
  std::vector<Step> steps_;
  Work launch_;
};

}  // namespace ferrule::cuda
