#pragma once

#include "backends/cpu/simd/kernels.h"
#include "ops/sample.h"

// The vectorised code of recurrences, resampling and products of any type, in the manner of kernels.h.
namespace ferrule::cpu::simd {

/// What a recurrent cell makes of its sums, for some units of some items. But for the sums, each pointer is to the
/// first of those units in a matrix whose rows, and whose gates, are `width` apart.
struct Gating {
  enum class Stage : uint8_t {
    tanh,
    relu,
    lstm,
    gru,            ///< Its reset gate applies after the hidden weights.
    gru_gates,      ///< Puts the update gate into `out`, and the state that has been reset into `kept`.
    gru_candidate,  ///< Finds the update gate in `out`.
  };
  Stage stage;
  Block sums;  ///< Its columns are the units of one gate, and those of the next gate follow at once.
  int64_t width;
  const float* projected;
  int64_t projected_pitch;
  const float* hidden;
  float* kept;  ///< An LSTM's cell state.
  float* out;
  const float* factors;  ///< An LSTM's peepholes or null, or a GRU's hidden bias.
  float clip;
  float cell_clip;
  float hard_slope;  ///< If it is not 0, the gates are hard sigmoids.
  float hard_offset;
};
void apply_gates(const Gating& gating);

/// One slice of the input that counts toward a slice of the result.
struct Tap {
  int64_t offset;
  float weight;
};

/// One tap of each of some points.
struct TapOfPoints {
  static constexpr int64_t kPoints = 64;
  std::array<int64_t, kPoints> offsets;
  std::array<float, kPoints> weights;
};

struct SampledAxis {
  Filter filter;
  std::optional<Border> border;
  int64_t size;
  int64_t stride;
};

/// Turns each of the taps that have been `made` into those at a coordinate along one more axis. Returns their number.
int64_t extend_taps(const SampledAxis& axis, const float* coordinates, int64_t made, TapOfPoints* taps);

/// Makes one slice after another, each the weighted sum of the next `count` taps.
void mix(const float* in, std::span<const Tap> taps, int64_t count, int64_t slice, float* out);
/// Makes one slice, of the largest weighted taps. A NaN never wins.
void largest_tap(const float* in, std::span<const Tap> taps, float least, int64_t slice, float* out);

/// Makes each element of a block from those at some offsets from the same element of the input, of which it reads
/// whole vectors.
struct Stencil {
  Source in;
  std::span<const int64_t> offsets;
  Block out = {};
  /// So many blocks are made, `out_stride` apart, each with the next weights and the next bias.
  int64_t outputs = 1;
  int64_t out_stride = 0;
  const std::byte* weights = nullptr;  ///< Floats that may be unaligned. With none, the result is the maximum.
  const std::byte* biases = nullptr;
  std::array<const float*, 2> factors = {};  ///< If set, they scale each row and each column.
};
void apply_stencil(const Stencil& stencil);

/// Copies the even columns of a block to one place and the odd ones to another, whose rows are `pitch` apart.
void deal_columns(const Block& in, float* even, float* odd, int64_t pitch);

/// Adds row i of the block to `out` from `start + i·step` on, as far as it falls inside.
void add_runs(const Block& runs, int64_t start, int64_t step, std::span<float> out);
/// Adds a block to every `step`th column of a matrix.
void add_block(const Block& in, float* out, int64_t pitch, int64_t step);

/// C = A·B in float32, float64, or integers of 32 or 64 bits.
struct PlainProduct {
  enum class Method : uint8_t {
    dots,   ///< For a B whose columns lie in one piece each.
    rows,   ///< For a B whose rows do, and are at least a vector long.
    tiles,  ///< For one panel of B, whose rows may be read as far as one of float32 is wide. That type is not served.
  };
  DType dtype;
  Method method;
  int64_t rows, depth, columns;
  const void* a;
  int64_t a_pitch;
  const void* b;
  int64_t b_row_stride, b_column_stride;
  void* c;
  int64_t c_pitch;
};
void multiply_plainly(const PlainProduct& product);

}  // namespace ferrule::cpu::simd
