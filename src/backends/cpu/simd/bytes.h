#pragma once

#include "backends/cpu/simd/kernels.h"
#include "backends/cpu/simd/processor.h"

// The vectorised code of quantised layers. Sums wrap in 32 bits and never saturate, so every instruction set gives the
// reference's answer exactly.
namespace ferrule::cpu::simd {

/// Whether products read their input as int8, as Arm's dot product does. Otherwise they read uint8.
inline bool multiplies_signed_bytes() { return processor().has_arm_dot; }

/// The bytes that each number takes in a product. With no dot product of bytes, both sides are widened beforehand.
inline int64_t product_width() { return processor().has_vnni || processor().has_arm_dot ? 1 : 2; }

/// Copies bytes to that width. A `flip` of 0x80 makes int8 into uint8 that is 128 more, or the reverse.
void prepare_bytes(const std::byte* from, int64_t count, std::byte flip, std::byte* to);

/// How sums of products become a layer's result. Lists are by column, and padded to whole vectors.
struct Completion {
  const int32_t* offsets;
  /// With none, the result is int32. Otherwise it is bytes.
  const Rescaling* rescaling;
  std::byte* out;
  int64_t pitch;  ///< In bytes.
};

/// Some rows of A·B for one group of a layer's columns. B is panels of words of signed numbers. Offsets and pitches in
/// A count bytes, and the lengths of runs count words.
struct ByteProduct {
  const std::byte* a;
  int64_t a_pitch = 0;
  const int64_t* row_starts = nullptr;
  std::span<const Run> runs;
  int64_t rows;
  const float* b = nullptr;
  int64_t depth = 0;  ///< In words.
  int64_t first_column = 0;
  /// If set, each row's sum of inputs, which the panel of `ones` gives, is multiplied by these and added too.
  const int32_t* weight_shifts = nullptr;
  const float* ones = nullptr;
};
void multiply_bytes(const ByteProduct& product, Range columns, const Completion& completion);

/// A `Sweep` whose input is bytes. Its output and epilogue are not used.
struct ByteSweep {
  Sweep sweep;
  std::byte padding;
  std::byte flip;  ///< 0x80 if the bytes' top bits must be flipped as they are read, else 0.
  Completion completion;
};

/// Takes dense pixels, and makes all channels. A word of weights has four rows of the filter, and they lie as
/// [terms][words of a column][columns][channels padded to whole vectors]. The filter is the sum of its terms.
void depthwise_bytes(const ByteSweep& sweep, int64_t terms);
int64_t depthwise_bytes_scratch_bytes(const Axis& y, const Axis& x, int64_t channels);

/// Winograd's F(4,3) in whole numbers, for channels that fill vectors of int16. It reads its input as int8.
/// The weights are panels of `whole_int16` with the
/// 36 points for taps. It is exact if each weight and each output's sum of their magnitudes are within these limits.
constexpr int64_t kLargestWinogradWeight = 227;
constexpr int64_t kLargestWinogradNorm = (1 << 18) - 1;
void winograd_bytes(const ByteSweep& sweep, int64_t tiles_at_once);
int64_t winograd_bytes_scratch_bytes(int64_t in_channels, int64_t tiles_at_once);
/// The weights at the 36 points, from nine taps. Each of those is `count` numbers, a multiple of 32.
void winograd_byte_weights(const int16_t* taps, int64_t count, int16_t* points);

/// A `QuantizedBinary` that adds or multiplies bytes.
struct ByteBinary {
  bool multiplies;
  bool are_signed;
  std::array<int32_t, 2> zero_points;
  std::array<float, 3> scales;  ///< For a sum in floats, which takes only its limits from `last`.
  /// For a sum in fixed point. The first side has the larger scale, so its own step is exactly a half.
  Rescaling second;
  Rescaling last;
};
void combine_bytes(const ByteBinary& op, std::array<const std::byte*, 2> sides, int64_t count, std::byte* out);

void look_up(const std::array<std::byte, 256>& table, const std::byte* from, int64_t count, std::byte* to);

}  // namespace ferrule::cpu::simd
