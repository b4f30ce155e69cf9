// Every quantised product lowers to the same primitives: bytes less their zero point, times constant int32 weights,
// plus a bias, and perhaps requantised. These rules put that together again for the kernel, whatever format it came
// from.
#include "backends/cpu/fusion.h"
#include "backends/cpu/integer_weights.h"
#include "backends/cpu/simd/processor.h"
#include "core/elements.h"
#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "rewrite/rules.h"

namespace ferrule::cpu {
namespace {

/// The bytes and the zero point that int32 numbers were made from. Others may read those numbers too.
std::optional<std::pair<Value, Value>> uncenter(Value centered, int most_moves = 8) {
  if (most_moves > 0 && (centered.as<Transpose>() || centered.as<Reshape>())) {
    auto inner = uncenter(centered.operand(0), most_moves - 1);
    if (inner) inner->first = centered.builder().add(centered.node->op, {inner->first});
    return inner;
  }
  const auto* binary = centered.as<Binary>();
  const bool subtracts =
      binary != nullptr && binary->kind == Binary::Kind::sub && product(centered.operand(1).shape()) == 1;
  const Value widened = subtracts ? centered.operand(0) : centered;
  if (!widened.as<Cast>() || widened.type() != centered.type() || centered.dtype() != DType::i32) return std::nullopt;
  const Value bytes = widened.operand(0);
  if (bytes.dtype() != DType::u8 && bytes.dtype() != DType::i8) return std::nullopt;
  const Value zero_point = subtracts ? reshape(centered.operand(1), {}) : scalar_like(centered, 0);
  // Padding is staged as bytes that hold the zero point, so it must be one of them.
  const std::optional<double> known = scalar_of(zero_point);
  const bool fits = known ? *known >= lowest_of(bytes.dtype()) && *known <= highest_of(bytes.dtype())
                          : centered.operand(1).as<Cast>() && centered.operand(1).operand(0).dtype() == bytes.dtype();
  return fits ? std::optional(std::pair(bytes, zero_point)) : std::nullopt;
}

/// Winograd's method does a quarter of the products, in int16. With VNNI that is half as fast as int8, and its weights
/// are eight times as large, so it needs enough channels to pay for the transforms and enough tiles to share the
/// weights.
bool suits_winograd(const Linear& op, Value weights) {
  const Window& window = op.window;
  if (!simd::processor().gains_from_int16() || op.groups != 1 || window.kernel != Sizes{3, 3} ||
      window.strides != Sizes{1, 1} || window.dilations != Sizes{1, 1})
    return false;
  const int64_t inputs = weights.dim(1).value();
  const bool has_vnni = simd::processor().has_vnni;
  return inputs % (2 * simd::geometry().lanes) == 0 && inputs <= 512 &&
         std::min(inputs, weights.dim(0).value()) >= (has_vnni ? 64 : 32) &&
         (op.type.shape[1] * op.type.shape[2]).highest() >= (has_vnni ? 400 : 144);
}

Value to_integer_linear(Value sums) {
  const Values& in = sums.node->inputs;
  const auto input = uncenter(in[0]);
  if (!input || product(in[1].shape()) == 0 || (in.size() > 2 && !in[2].node->is_constant)) return {};
  std::optional<Product> product = as_product(sums, input->first, false);
  if (!product || !are_byte_weights(product->weights)) return {};
  if (suits_winograd(product->op, product->weights)) product->op.method = Linear::Method::winograd;
  const Value bias = in.size() > 2 ? in[2] : full(sums.builder(), DType::i32, {product->weights.dim(0)}, 0);
  return sums.builder().add(IntegerLinear{product->op}, {product->x, product->weights, bias, input->second});
}

/// What a value was widened from, with the same moves applied to it, or no value.
Value narrow_source(Value value) {
  if (value.as<Cast>()) return value.operand(0);
  const Value inner = value.as<Transpose>() || value.as<Reshape>() ? narrow_source(value.operand(0)) : Value();
  return inner ? value.builder().add(value.node->op, {inner}) : inner;
}

/// A product of int16 with constant bytes, as two of bytes: x is 256 times its high byte, plus its low byte unsigned.
Value split_into_bytes(Value sums) {
  const Values& in = sums.node->inputs;
  if (!is_integer(sums.dtype()) || bits_of(sums.dtype()) < 32) return {};
  const Value x = narrow_source(in[0]);
  if (!x || x.dtype() != DType::i16) return {};
  if (product(in[1].shape()) == 0 || !are_byte_weights(in[1])) return {};
  const Value stored = narrow_source(in[1]);
  const Value weights = cast(stored && bits_of(stored.dtype()) == 8 ? stored : in[1], DType::i32);
  const Dim outputs = sums.as<Conv>() ? in[1].dim(0) : in[1].dim(-1);
  if (product(in[1].shape()).highest() > 0x1p15 * outputs.lowest()) return {};  // A sum could wrap.
  const auto times_weights = [&](Value bytes) {
    return to_integer_linear(sums.builder().add(sums.node->op, {cast(bytes, DType::i32), weights}));
  };
  const Value low_byte = cast(x, DType::u8);
  const Value low = times_weights(low_byte);
  const Value high = times_weights(cast((cast(x, DType::f32) - cast(low_byte, DType::f32)) * 0x1p-8, DType::i8));
  if (!low || !high) return {};
  const Value total = cast(high, sums.dtype()) * 256 + cast(low, sums.dtype());
  return in.size() > 2 ? total + in[2] : total;
}

/// A product of two tensors of bytes, in floats where those hold every sum exactly.
Value multiply_as_floats(Value sums) {
  const Values& in = sums.node->inputs;
  if (!uncenter(in[0]) || !uncenter(in[1]) || in[0].dim(-1).highest() > 256) return {};
  return cast(matmul(cast(in[0], DType::f32), cast(in[1], DType::f32)), DType::i32);
}

/// A rounding of floats that no other kernel takes, as elementwise operators.
Value requantize_as_floats(Value result) {
  const Requantize& op = *result.as<Requantize>();
  const auto zero_point = static_cast<double>(op.zero_point);
  if (op.rounding != Rounding::float_product || bits_of(op.to) > 16 || zero_point < lowest_of(op.to) ||
      zero_point > highest_of(op.to) || (op.factors.size() == 1 && simd::Rescaling::of(op, 1)))
    return {};
  const Value sums = cast(result.operand(0), DType::f32);
  const Value factors = result.builder().constant(make_tensor(DType::f32, {std::ssize(op.factors)}, op.factors));
  const Value steps = sums * (op.factors.size() == 1 ? reshape(factors, {})
                                                     : along(factors, sums, normalize_axis(op.axis, sums.rank())));
  const Value limited =
      clamp(steps, static_cast<double>(op.low) - zero_point, static_cast<double>(op.high) - zero_point);
  return quantize(limited, scalar_like(sums, 1), scalar_like(result, zero_point), {op.to});
}

}  // namespace

bool is_product_of_bytes(Value sums) { return uncenter(sums.operand(0)) && are_byte_weights(sums.operand(1)); }

Rules integer_rules() {
  using namespace patterns;
  const Pattern c = any_constant();
  const Pattern convolution = made_by<Conv>({Pattern(), c});
  const Pattern multiplied = made_by<MatMul>({Pattern(), c});
  const Pattern any_matmul = made_by<MatMul>({});
  const Pattern sums = made_by<IntegerLinear>({Pattern()}, [](const IntegerLinear& op) { return !op.requantize; });
  const Pattern any_requantized = made_by<Requantize>({});
  const Pattern requantized = made_by<Requantize>({sums});

  return {
      {"conv-to-integer-linear", convolution, [=](const Match& m) { return to_integer_linear(m[convolution]); }},
      {"matmul-to-integer-linear", multiplied, [=](const Match& m) { return to_integer_linear(m[multiplied]); }},
      {"conv-of-int16-as-bytes", convolution, [=](const Match& m) { return split_into_bytes(m[convolution]); }},
      {"matmul-of-int16-as-bytes", multiplied, [=](const Match& m) { return split_into_bytes(m[multiplied]); }},
      {"multiply-as-floats", any_matmul, [=](const Match& m) { return multiply_as_floats(m[any_matmul]); }},
      {"bias-into-integer-linear", sums + c,
       [=](const Match& m) {
         const Value bias = as_vector_along(m[c], m[sums], m[sums].rank() - 1);
         if (!bias) return bias;
         Values in = m[sums].node->inputs;
         in[2] = in[2] + bias;
         return bias.builder().add(m[sums].node->op, in);
       }},
      {"requantize-into-integer-linear", requantized,
       [=](const Match& m) {
         const Requantize& op = *m[requantized].as<Requantize>();
         const int rank = m[sums].rank();
         const bool is_by_column = op.factors.size() == 1 || normalize_axis(op.axis, rank) == rank - 1;
         if (!is_by_column || bits_of(op.to) != 8 || !simd::Rescaling::of(op, std::ssize(op.factors))) return Value();
         return m[sums].builder().add(IntegerLinear{m[sums].as<IntegerLinear>()->form, op}, m[sums].node->inputs);
       }},
      {"requantize-as-floats", any_requantized,
       [=](const Match& m) { return requantize_as_floats(m[any_requantized]); }},
  };
}

}  // namespace ferrule::cpu
