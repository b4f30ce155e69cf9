#pragma once

#include "runtime/programs.h"

namespace ferrule {

/// A network on a back end: what `Model`, the command and the Python module all run.
class Session {
 public:
  /// Compiles the network by those options that choose how to run: threads, precision, device, backend.
  Session(Network network, const Options& options);

  const Network& network() const { return network_; }
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& optional_inputs() const { return optional_inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  int threads() const { return programs_->threads(); }
  cuda::Backend* gpu() const { return programs_->gpu(); }
  size_t arena_bytes() const { return programs_->arena_bytes(); }

  State new_state() const;

  /// Puts named inputs in the order that `run` takes.
  Tensors arrange(const std::map<std::string, Tensor>& inputs) const;

  /// As `Model::run`. With `profile`, each step appends its time.
  void run(std::span<const Tensor> inputs, Tensors& outputs, const RunOptions& options = {},
           std::vector<StepTime>* profile = nullptr) const;

  /// The portable graph that serves a call, with the tensors that it takes. This runs the call to find out.
  std::pair<Graph, Tensors> graph_for(std::span<const Tensor> inputs) const;

 private:
  /// Two sizes of the inputs that have one name.
  struct Tie {
    size_t input, axis, other_input, other_axis;
  };
  struct Call;

  void find_ties();
  Tensors complete(std::span<const Tensor> inputs, const Tensors* state) const;
  bool check(std::span<const Tensor> arguments) const;
  void check_buffers(const Tensors& buffers) const;
  Tensors compute(Call& call) const;
  Tensors attempt(Call& call, Specialization level) const;
  void deliver(Tensors& results, Tensors& outputs, Tensors* state) const;

  Network network_;
  std::unique_ptr<Programs> programs_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> optional_inputs_;
  std::vector<TensorInfo> outputs_;
  std::vector<Tie> ties_;
};

}  // namespace ferrule
