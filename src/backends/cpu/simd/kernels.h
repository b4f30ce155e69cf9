#pragma once

#include <array>
#include <cmath>
#include <span>
#include <variant>

#include "ops/activation.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "plan/kernel.h"

// The vectorised code, seen from outside. It works on plain pointers, and each function here picks the best build of
// itself for the processor. Pitches and strides count elements.
namespace ferrule::cpu::simd {

using plan::Range;

/// The shape of the register tile.
struct Geometry {
  int64_t lanes;
  int64_t panel;  ///< The columns of a full panel of packed weights.
};
Geometry geometry();

/// Does multiply-adds on registers alone, and returns how many operations that was.
double spin(int64_t rounds);

// Elementwise work on float32, and the rescaling of int32, whose elements are passed around as floats.

/// A `Requantize` of int32, for factors under 1.
struct Rescaling {
  Rounding rounding;
  int32_t zero_point, low, high;
  /// Each factor is a float's bits, or a multiplier with a shift to the right.
  std::vector<int32_t> factors;
  std::vector<int32_t> shifts;
  /// Whether negative sums all end at `low` and no shift is under 2, which lets fixed point round in one step.
  bool rounds_once = false;

  /// With lists that are padded to whole vectors; none if there is no code for it.
  static std::optional<Rescaling> of(const Requantize& op, int64_t columns);
};

/// x·y + z, where the product is rounded as it would be by itself.
struct MultiplyAdd {};

/// A `Rescaling` has one factor.
using Operation = std::variant<Unary, Binary, MultiplyAdd, Activation, Rescaling>;

/// A matrix to read, or with `repeats` a column whose elements each stand for a whole row.
struct Source {
  const float* data = nullptr;
  int64_t pitch = 0;
  bool repeats = false;
};

struct Block {
  float* data;
  int64_t pitch;
  int64_t rows;
  int64_t columns;
};

/// Returns false if there is no code for the operation.
bool apply(const Operation& operation, const Block& out, const Source* sources);

/// Turns blocks of a panel of weights into floats. A block is a row of scales, a row of zero points, and rows of words
/// that hold the unsigned codes of `depth` inputs, lowest first.
void expand(const float* packed, int64_t blocks, int64_t depth, int64_t bits, int64_t width, float* out);

/// What is done to sums on their way to memory, in this order.
struct Epilogue {
  const float* bias = nullptr;  ///< Padded to whole vectors.
  const float* addend = nullptr;
  int64_t addend_pitch = 0;
  float low = -HUGE_VALF;
  float high = HUGE_VALF;
  const Operation* activation = nullptr;

  /// What falls to one of several blocks of the depth, which add up their sums in `c`.
  Epilogue of_block(const Block& c, bool is_first, bool is_last) const {
    Epilogue part = is_last ? *this : Epilogue{bias, addend, addend_pitch};
    if (!is_first) std::tie(part.bias, part.addend, part.addend_pitch) = std::tuple(nullptr, c.data, c.pitch);
    return part;
  }
};

// Matrix products.

/// Adjacent elements of a row of A, which meet the next rows of B.
struct Run {
  int64_t offset;
  int64_t length;
};

enum class Arithmetic : uint8_t {
  float32,
  /// Vectors run along the depth and not along the columns, which suits few columns, or a single row and a B that is
  /// stored by columns. B is then columns `b_pitch` apart, or adjacent if that is 0.
  float32_dots,
  /// Both sides are rounded: each run of up to `kRoundedRun` floats is held as words of two 16-bit integers, and then
  /// one float, the value of their unit. Lengths, offsets and pitches count those words.
  int16,
  /// One run of words of two int16. C gets their int32 sums, in whole vectors and with no epilogue.
  whole_int16,
};

constexpr int64_t kRoundedRun = 512;
constexpr int64_t rounded_length(int64_t depth) { return (depth + 1) / 2 + ceil_div(depth, kRoundedRun); }

/// Rounds the rows of A, and stores them one after another.
void round_rows(const Source& in, int64_t rows, int64_t depth, float* out);
/// Rounds a panel of B. It takes longer, and is more accurate, if it keeps the sum of each column.
void round_columns(const float* in, int64_t depth, int64_t width, bool keeps_sums, float* out);

/// C = A·B. A row of A is a list of runs from a starting point, so a convolution's taps need no copy.
struct Product {
  const float* a;
  int64_t a_pitch = 0;
  const int64_t* row_starts = nullptr;  ///< If set, these stand in for multiples of the pitch.
  std::span<const Run> runs;
  /// Panels [depth][panel], the last one only as many vectors wide as it must be; or rows `b_pitch` apart, if that is
  /// not 0, which must be whole vectors long.
  const float* b;
  int64_t b_pitch = 0;
  Block c;
  Epilogue epilogue = {};
  Arithmetic arithmetic = Arithmetic::float32;
  /// The rows of B before and after those that the runs meet.
  int64_t rows_before = 0;
  int64_t rows_after = 0;
  bool b_is_cached = false;
};

/// Computes some columns, starting on a panel.
void multiply(const Product& product, Range columns);

// Windows that slide over channels-last pictures.

struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;

  int64_t start(int64_t place) const { return place * stride - before; }
  /// The elements, padding included, that this many neighbouring places cover.
  int64_t span(int64_t places) const { return (places - 1) * stride + (kernel - 1) * dilation + 1; }
  /// The places at which a tap falls on one of these pixels.
  Range places_with(int64_t tap, Range pixels) const {
    const auto first_at = [&](int64_t pixel) {
      return std::clamp<int64_t>(ceil_div(pixel + before - tap * dilation, stride), 0, output);
    };
    return {first_at(pixels.begin), first_at(pixels.end)};
  }
};

/// One picture and some rows of its result. Pitches are from pixel to pixel.
struct Sweep {
  Axis y;
  Axis x;
  const float* in;
  int64_t in_pitch;
  int64_t in_channels;
  const float* padding;  ///< A pixel that stands for all those outside.
  const float* weights;
  float* out;
  int64_t out_pitch;
  int64_t out_channels;
  Epilogue epilogue;
  Range rows;
  Range channels;
  std::byte* scratch;
};

/// Weights are [taps][group][channels padded to whole vectors]. A group is one channel, or with vectors of over four
/// lanes a power of two that is less than those; then the filter has three adjacent columns, and a stride of 1 or 2
/// along them.
void depthwise(const Sweep& sweep, int32_t group);
void max_pool(const Sweep& sweep);
/// The same where each float stands for four bytes.
void max_pool_bytes(const Sweep& sweep, bool are_signed);
/// The "weights" are a factor for each output row, then one for each output column.
void scaled_sum_pool(const Sweep& sweep);
int64_t sweep_scratch_bytes(const Axis& y, const Axis& x);

/// A 3x3 convolution with strides of 1, by Winograd's F(4,3). In float32 its weights are [vector of outputs][inputs]
/// [taps][lanes]. In int16 they are rounded panels with the 36 points for taps, for one run of inputs at most.
void winograd(const Sweep& sweep, int64_t tiles_at_once, Arithmetic arithmetic);
int64_t winograd_scratch_bytes(int64_t in_channels, int64_t tiles_at_once, Arithmetic arithmetic);
/// The weights at one of the points, from nine taps of `count` floats each.
void winograd_weights(const float* taps, int64_t count, int point, float* out);

// Work along rows and columns.

/// out = softmax(scale · in + bias), for each row. The bias may be null.
struct Softmaxing {
  float scale = 1;
  Source bias = {};
  bool logarithm = false;
  bool zero_nan_rows = false;
  /// If set, the rows are not divided by their sums, and the factors that would do so go here.
  float* factors = nullptr;
};
void softmax(const Source& in, const Block& out, const Softmaxing& options);

/// The scale and the offset have an element for each column, or if `run` is not 0, one for each run of so many columns
/// of each row.
struct Normalizing {
  const std::byte* scale;
  const std::byte* offset;
  int64_t run;
  float epsilon;
  bool centered;
};
void layer_norm(const Source& in, const Block& out, const Normalizing& options);

// Movement.

constexpr bool is_element_width(int64_t bytes) { return bytes <= 4 || (bytes <= 16 && bytes % 4 == 0); }

/// An axis of a copy. Strides are in bytes here.
struct Repeat {
  int64_t count, from, to;
};

/// Copies a box of two or more axes, whose elements are `width` bytes each.
void copy(int64_t width, std::span<const Repeat> axes, const std::byte* from, std::byte* to);

}  // namespace ferrule::cpu::simd
