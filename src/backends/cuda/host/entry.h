#pragma once

#include <array>

#include "backends/cuda/host/plugin.h"
#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/bitcast.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/softmax.h"
#include "ops/sort.h"

// What the engine and the plug-in agree on.
namespace ferrule::cuda {

/// An operator's place in a list, and its struct. That is null if it is not in the list.
struct Identity {
  size_t index = 0;
  const void* attributes = nullptr;
};

/// Each copy of the code knows an operator's type by an address of its own. So the engine identifies the operators of
/// a graph, and the plug-in makes them again.
template <class... Types>
struct OperatorList {
  static Identity identify(const Op& op) {
    Identity found;
    (void)(... || ((found.attributes = op.as<Types>()) != nullptr || ++found.index == 0));
    return found;
  }

  static Op make(Identity identity) {
    static constexpr std::array kMakers = {+[](const void* op) { return Op(*static_cast<const Types*>(op)); }...};
    return kMakers.at(identity.index)(identity.attributes);
  }
};

/// The engine lowers all other composites. Other primitives stay its own, and run on the host.
using SharedOperators =
    OperatorList<Input, Constant, SizeValues, Check, Unary, Binary, Select, Cast, Bitcast, Activation, Reduce,
                 ArgReduce, Cumulate, Softmax, LayerNorm, Attention, Conv, Pool, MatMul, Copy, Reshape, Transpose,
                 Slice, Concat, Broadcast, Pad, Gather, Scatter, Iota, Quantize, Dequantize, Requantize>;

/// The engine's functions that the plug-in calls.
struct Engine {
  Graph (*lower)(const Graph& graph);
  Identity (*identify)(const Op& op);
};

/// The plug-in's one symbol, `ferrule_cuda_entry`.
struct Entry {
  const char* version;
  std::unique_ptr<Backend> (*open_backend)(const Engine& engine, const Settings& settings);
  std::vector<std::string> (*host_steps)(const Engine& engine, const Graph& graph, const Settings& settings);
};

}  // namespace ferrule::cuda
