#pragma once

#include <variant>

#include "backends/cpu/fused.h"
#include "backends/cpu/simd/loops.h"

namespace ferrule::cpu {

/// One piece of vectorised code that a chain runs over a tile.
struct Pass {
  std::variant<const simd::Loop*, simd::Operation> code;
  DType result;
  std::vector<size_t> operands;  ///< The chain's inputs come first, then the result of each pass.

  /// Takes the values by operand number. For a loop they and the result must be single rows.
  void run(const simd::Source* values, const simd::Block& out) const;
};

/// The passes of a chain's links, of which the last makes its result; or none if a link has no code. Most links are
/// one pass, but a type that lacks the code for an operator is widened to one that has it.
std::vector<Pass> passes_of(std::span<const Chain::Link> links, const Values& inputs);

}  // namespace ferrule::cpu
