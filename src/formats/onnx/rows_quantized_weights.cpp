#include "formats/onnx/attention.h"
#include "formats/onnx/quantized.h"
#include "formats/onnx/table.h"
#include "ops/gather.h"
#include "ops/ggml.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantize.h"
#include "ops/range.h"

// Operators that give floats from quantised weights.
namespace ferrule::onnx {
namespace {

Value dynamic_quantize_matmul(NodeReader& n) {
  return plus(real_product(quantize_dynamically(n.input(0)), Scaled::at(n, 1)), n.optional(4));
}

Value matmul_integer_to_float(NodeReader& n) {
  const Value y = real_product({n.input(0), n.input(2), n.optional(4)}, {n.input(1), n.input(3), n.optional(5)});
  return plus(y, n.optional(6));
}

Values qattention(NodeReader& n) {
  const Value projected =
      real_product({n.input(0), n.input(3), n.optional(6)}, {n.input(1), n.input(4), n.optional(7)});
  return packed_attention(n, projected + n.input(2), n.optional(5), n.optional(8), {});
}

/// The first `count` numbers that are packed along the last axis of some bytes, low bits first.
Value unpacked(Value bytes, int64_t bits, const Dim& count) {
  expect(bytes.dtype() == DType::u8 && (bits == 2 || bits == 4 || bits == 8), "cannot unpack {} bits from {}", bits,
         bytes.type());
  if (bits < 8) {
    const Value shifts = iota(bytes.builder(), 8 / bits, DType::u8) * static_cast<double>(bits);
    const Value fields = binary(Binary::Kind::shift_right, unsqueeze(bytes, {-1}), shifts) & ((1 << bits) - 1);
    bytes = cast(flatten(fields, bytes.rank() - 1, bytes.rank() + 1), bits == 4 ? DType::u4 : DType::u2);
  }
  return narrow(bytes, -1, 0, count);
}

/// The zero point of packed numbers that have none is the middle of their range.
Value middle(Value integers) { return scalar_like(integers, 1 << (bits_of(integers.dtype()) - 1)); }

Value matmul_nbits(NodeReader& n) {
  const int64_t bits = n.integer("bits", 4);
  const int64_t block = n.integer("block_size");
  const int64_t depth = n.integer("K");
  expect(block > 0, "the block size {} is not positive", block);
  n.dismiss({"accuracy_level"});  // It allows less precision, and does not ask for it.
  n.expect_default("weight_prepacked", 0);
  const auto by_column = [&](Value x) { return reshape_with_rest(x, {n.integer("N"), -1}); };
  const Value integers = transpose_matrices(unpacked(by_column(n.input(1)), bits, depth));
  const Value scales = transpose_matrices(by_column(n.input(2)));
  const Dequantize op = {scales.dtype(), {0, block}};
  const Value zeros = n.has_input(3) ? by_column(n.input(3)) : Value();
  Value weights;
  if (zeros && is_float(zeros.dtype())) {
    weights = dequantize(cast(integers, zeros.dtype()), scales, transpose_matrices(zeros), op);
  } else {
    weights = dequantize(integers, scales,
                         zeros ? transpose_matrices(unpacked(zeros, bits, scales.dim(0))) : middle(integers), op);
  }
  return plus(matmul(n.input(0), weights), n.optional(5));
}

/// Only the gathered rows are dequantised, so that the table stays small.
Value gather_block_quantized(NodeReader& n) {
  const Value data = n.input(0);
  const Value indices = n.input(1);
  const Value scales = n.input(2);
  const int64_t bits = n.integer("bits", 4);
  const int gather_axis = normalize_axis(n.integer("gather_axis", 0), data.rank());
  const int axis = normalize_axis(n.integer("quantize_axis", 1), data.rank());
  const int64_t block = n.integer("block_size", 128);
  expect(bits > 0 && block > 0, "the block size and the bits must be positive");
  Scaled table = {data, scales, n.optional(3)};
  if (data.dtype() == DType::u8) {
    table.integers = unpacked(data, bits, data.dim(-1) * (8 / bits));
    table.zero_point = table.zero_point ? unpacked(table.zero_point, bits, scales.dim(-1)) : middle(table.integers);
  }
  if (axis == gather_axis) {
    return gather(dequantize(table.integers, scales, table.zero_point, {scales.dtype(), {axis, block}}), indices, axis);
  }
  const auto rows = [&](Value x) { return x && x.rank() > 0 ? gather(x, indices, gather_axis) : x; };
  const Granularity moved = {axis < gather_axis ? axis : axis + indices.rank() - 1, block};
  return dequantize(rows(table.integers), rows(scales), rows(table.zero_point), {scales.dtype(), moved});
}

Value dequantize_packed(NodeReader& n) {
  const std::string format = n.text("format");
  expect(format.starts_with("gguf:"), "the format \"{}\" is not supported", format);
  return cast(decode_ggml(n.input(0), format.substr(5), to_shape(n.integers("shape"))),
              n.dtype("output_dtype", DType::f32));
}

constexpr Row kRows[] = {
    {"DequantizePacked", 29, dequantize_packed},
    {"com.microsoft.DynamicQuantizeMatMul", 1, dynamic_quantize_matmul},
    {"com.microsoft.GatherBlockQuantized", 1, gather_block_quantized},
    {"com.microsoft.MatMulIntegerToFloat", 1, matmul_integer_to_float},
    {"com.microsoft.MatMulNBits", 1, matmul_nbits},
    {"com.microsoft.QAttention", 1, qattention},
};

}  // namespace

Rows quantized_weights_rows() { return kRows; }

}  // namespace ferrule::onnx
