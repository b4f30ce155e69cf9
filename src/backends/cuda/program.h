#pragma once

#include <list>

#include "backends/cuda/replay.h"

namespace ferrule::cuda {

/// An optimised graph as segments on the card, with the host's steps between them. Its user holds the resources' lock.
class Program final : public Executable {
 public:
  struct Choices {
    bool watches;  ///< Whether a half that is not finite throws `Overflow`.
    bool shares_weights;
  };

  Program(std::shared_ptr<const Graph> graph, Resources& resources, Choices choices);

  /// Inputs may lie on the card. Those of the first `kept` outputs that are numbers will, each in memory of its own.
  Tensors run(std::span<const Tensor> inputs, size_t kept, Context& context) const;
  void run(std::span<const Tensor> inputs, Tensors& outputs, Context& context) const override {
    outputs = run(inputs, 0, context);
  }

 private:
  struct Stage {
    plan::Segment segment;
    std::vector<size_t> expiring;                                     ///< The slots that nothing later reads.
    mutable std::list<std::pair<Bindings::Symbols, Replay>> replays;  ///< The most recently used first.
  };

  void assign_slots();
  const Replay& replay_for(const Stage& stage, Context& context) const;
  void run_on_host(const plan::Segment& segment, Tensors& slots, Context& context) const;
  Tensor alone_on_card(Tensor tensor) const;

  std::shared_ptr<const Graph> graph_;
  Resources& resources_;
  Choices choices_;
  Target target_;
  plan::Analysis analysis_;
  std::list<Stage> stages_;
  // By slot.
  Tensors host_constants_;
  Weights weights_;
  std::vector<bool> is_read_on_host_;
};

}  // namespace ferrule::cuda
