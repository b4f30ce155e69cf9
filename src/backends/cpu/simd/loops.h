#pragma once

#include <array>

#include "backends/cpu/simd/kernels.h"

// Elementwise work on elements of any type, as they lie in memory. A loop knows nothing of broadcasting, strides or
// tails, which keeps it to a few instructions, so that there can be one for each operator and type.
namespace ferrule::cpu::simd {

struct Loop {
  using Inputs = std::array<const std::byte*, 3>;
  static constexpr int64_t kBlock = 64;

  /// Takes a multiple of `kBlock` adjacent elements. The output may be one of the inputs.
  void (*on_blocks)(Inputs in, std::byte* out, int64_t count);
  std::array<uint8_t, 3> input_widths;  ///< In bytes, and 0 beyond the last input.
  uint8_t output_width;
  uint8_t cost = 1;  ///< Roughly, in additions.
  /// If set, the same for a block in which all inputs but the first repeat along the rows.
  void (*on_rows)(const Source* in, const Block& out) = nullptr;

  /// Takes any number of adjacent elements, and touches no others.
  void operator()(const Inputs& in, std::byte* out, int64_t count) const;
};

// Each gives the loop for an operator on inputs of a type, or null if there is none.

/// The exact operators, but for those on float32 that `apply` has.
const Loop* unary_loop(Unary::Kind kind, DType type);
const Loop* binary_loop(Binary::Kind kind, DType type);
const Loop* select_loop(DType values);

/// The transcendental functions that `apply` lacks.
const Loop* function_loop(Unary::Kind kind, DType type);
const Loop* power_loop(DType type);

const Loop* cast_loop(DType from, DType to);
/// Makes float64 into float32 in such a way that rounding it further gives what rounding it once would.
const Loop* round_to_odd_loop();

/// These take x, a float32 scale and a zero point. The real numbers are float32.
const Loop* quantize_loop(DType to, bool ties_away);
const Loop* dequantize_loop(DType from);

}  // namespace ferrule::cpu::simd
