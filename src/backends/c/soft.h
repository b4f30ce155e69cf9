#pragma once

#include "ir/builder.h"

// The formats define some quantised layers by float32 arithmetic. Between integers, we do that in integers too.
namespace ferrule::c {

/// An operator whose float32 operands and result are their bits, as uint32.
struct Soft {
  static constexpr std::string_view name = "rescale";
  Op op;
  Type result;

  Type infer(Builder&, const Values&) const { return result; }
  static void eval(Eval&) { fail("only generated C computes with the bits of floats"); }
};

/// An operator, or the one that it stands for if it is `Soft`.
inline const Op& plain(const Op& op) { return op.as<Soft>() ? op.as<Soft>()->op : op; }

/// Whether a node rounds float32 to 8 or 16 bits with one scale, which `Soft` does whole.
bool is_simple_quantize(const Node& node);

/// Makes all floats between integers soft, unless the graph has layers that need real ones anyway.
Graph soften(const Graph& graph);

}  // namespace ferrule::c
