#pragma once

#include "formats/attributes.h"
#include "formats/tflite/frame.h"
#include "ops/quantized.h"

namespace ferrule::tflite {

/// What a row of the table sees of one operator. Reading an option marks it, and one that was never read is an error.
class Reader {
 public:
  /// Options with another tag than `options_tag` count as absent, as they do in the format's runtime.
  Reader(Frame& frame, const Operator& op, int options_tag, int part);

  Frame& frame;
  Builder& b;
  const Operator& op;
  const int part;  ///< Of complex tensors. An operator that makes one is translated once for each part.

  bool has(size_t i) const { return i < op.inputs.size() && op.inputs[i] >= 0; }
  const TensorInfo& info(size_t i) const;
  const TensorInfo& output_info(size_t i = 0) const;

  /// An input as it is stored.
  Value input(size_t i) const;
  Value optional(size_t i) const { return has(i) ? input(i) : Value(); }
  Values inputs() const;
  /// Part 0 or 1 of a complex input.
  Value complex_part(size_t i, int which) const;

  /// An input as the numbers that it stands for. A float result is quantised again if the file declares it so.
  Value real(size_t i) const;
  Value optional_real(size_t i) const { return has(i) ? real(i) : Value(); }
  /// An input in the quantisation of the output, for operators that only choose among elements.
  Value rescaled(size_t i) const;
  /// The integer weights of a float operator. The first such files call their int8 weights uint8.
  Value signed_weights(size_t i) const;
  /// The weights of a float operator, dequantised if need be, with their axes permuted.
  Value real_weights(size_t i, const Axes& permutation, DType to) const;
  /// The scalar that stands for 0 in an input.
  Value zero_point(size_t i) const;

  Shape sizes(size_t i) const { return b.read_sizes(input(i)); }
  Dim size(size_t i) const;
  /// Integers that must be known while building.
  Sizes known(size_t i) const;
  int64_t axis(size_t i) const;

  /// Whether an input is quantised to at most 16 bits, so that the operator computes in integers.
  bool is_quantized(size_t i) const;
  /// The quantisation of an input whose axes are permuted so.
  Quantization quantization(size_t i, const Axes& permutation = {}) const;
  /// The first output, under the fused activation with this code.
  QuantizedResult quantized_result(int activation = 0) const;
  QuantizedResult quantized_between(double low, double high) const;

  int64_t integer(int slot, int32_t fallback = 0) { return options(slot).scalar<int32_t>(slot, fallback); }
  int code(int slot) { return options(slot).scalar<uint8_t>(slot); }
  bool flag(int slot, bool fallback = false) { return options(slot).scalar<uint8_t>(slot, fallback ? 1 : 0) != 0; }
  double number(int slot) { return options(slot).scalar<float>(slot); }
  /// The table of options, with one slot marked.
  const FlatTable& options(int slot);
  /// Marks options that cannot change the result.
  void dismiss(std::initializer_list<int> slots);
  void expect_all_read() const;
  /// The FlexBuffers map of a custom operator.
  Attributes custom_options() const;
  /// An aligned copy of any FlexBuffers options, which are safe to read.
  std::vector<uint8_t> verified_custom_options() const;

 private:
  FlatTable options_;
  uint32_t read_ = 0;
};

/// The code of the one fused activation that is not a clamp.
constexpr int kTanh = 4;

/// Applies the fused activation with this code.
Value activated(Value x, int activation);

}  // namespace ferrule::tflite
