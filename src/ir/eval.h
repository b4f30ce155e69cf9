#pragma once

#include <functional>
#include <memory>
#include <span>

#include "ir/graph.h"

namespace ferrule {

/// The time that one step of a run took.
struct StepTime {
  std::string kernel;
  Sources sources;
  double start = 0;  ///< In seconds, on the steady clock.
  double seconds = 0;
  double work = 0;   ///< Arithmetic operations.
  double bytes = 0;  ///< Of inputs, weights and outputs.
};

/// What belongs to one run of a model.
struct Context {
  Bindings sizes;
  /// Called now and then by whatever may run for long. It stops the run by throwing.
  std::function<void()> poll;
  /// If set, each step appends its time.
  std::vector<StepTime>* profile = nullptr;
};

/// A graph that a back end has made ready. Any number of threads may run it at once.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Runs on inputs of the graph's types, whose symbols it binds. An output may share its elements with an input, a
  /// constant or another output. Where `outputs` comes with a tensor of the right type, the result may be put into it.
  virtual void run(std::span<const Tensor> inputs, Tensors& outputs, Context& context) const = 0;

  /// The working memory that the largest run so far has needed, in bytes.
  virtual size_t arena_bytes() const { return 0; }
};

using Executables = std::vector<std::unique_ptr<Executable>>;

/// What the reference code of a primitive sees of a run.
class Eval {
 public:
  /// Runs a primitive node. Outputs that are not given are allocated, and errors name the node.
  static void run(const Node& node, std::span<const Tensor> inputs, Tensors& outputs, Context& context,
                  std::span<const std::unique_ptr<Executable>> bodies = {});

  const Node& node;
  std::span<const Tensor> inputs;
  Context& context;

  const Tensor& input(size_t i) const { return inputs[i]; }

  /// The tensor to fill. Any symbol in its shape must be defined first.
  const Tensor& output(size_t i = 0);

  /// Makes an existing tensor the result, and defines the node's symbols that are in its shape.
  void yield(size_t i, const Tensor& tensor);

  int64_t operator()(const Dim& dim) const { return context.sizes(dim); }
  Sizes operator()(const Shape& shape) const { return context.sizes(shape); }
  void define(const Dim& symbol, int64_t value) const { context.sizes.bind(symbol, value); }

  /// Runs one of the node's bodies. What it captured is passed after the arguments.
  Tensors call(size_t body, Tensors arguments) const;

 private:
  Eval(const Node& node, std::span<const Tensor> inputs, Tensors& outputs, Context& context,
       std::span<const std::unique_ptr<Executable>> bodies)
      : node(node), inputs(inputs), context(context), outputs_(outputs), bodies_(bodies) {}

  Tensors& outputs_;
  std::span<const std::unique_ptr<Executable>> bodies_;
};

}  // namespace ferrule
