#pragma once

#include "backends/c/backend.h"
#include "backends/c/stack.h"
#include "firmware/convert.h"
#include "ops/quantize.h"

namespace ferrule {

/// The two files of a network: the public functions and macros, around the static function that runs the graph.
class Interface {
 public:
  /// `graph` is the network's portable graph, and public names start with the prefix.
  Interface(const Network& network, const Graph& graph, std::string prefix);

  std::string header() const;
  std::string source() const;

  /// The public functions.
  c::Names entries() const;
  /// The most stack that a run takes, from the frames that a compiler reports or else for any compiler.
  int64_t stack(const c::Frames* frames = nullptr) const;

  c::Routine routine;
  Footprint needs;

 private:
  int64_t add_tensor(bool is_input, size_t number, const std::string& name, const Type& type, c::Routine::Output size,
                     const std::optional<Quantization>& quantization);
  void add_state(const Tensor& initial);
  std::string run_signature() const;
  std::string prototypes() const;
  bool has_state() const { return !resets_.empty(); }

  std::string prefix_;
  std::string macro_;
  c::Unit unit_;
  c::Names parameters_ = {"void *arena"};
  c::Names arguments_ = {"(uint8_t *)arena"};
  int64_t carried_bytes_ = 0;  ///< The part of the state that a run reads while it makes the next.
  std::string tensors_;
  std::string resets_;
};

}  // namespace ferrule
