#include <cmath>

#include "formats/tflite/int16_curves.h"
#include "formats/tflite/table.h"
#include "ops/activation.h"
#include "ops/bitcast.h"
#include "ops/movement.h"
#include "ops/random.h"
#include "ops/range.h"
#include "ops/rearrange.h"
#include "ops/reduce.h"
#include "ops/scan.h"
#include "ops/signal.h"
#include "ops/softmax.h"

namespace ferrule::tflite {
namespace {

using U = Unary::Kind;
using B = Binary::Kind;
using A = Activation::Kind;
using R = Reduce::Kind;

template <U kKind>
Value unary_row(Reader& n) {
  return unary(kKind, n.real(0));
}

Value binary_of(Reader& n, B kind, size_t first = 0) {
  const Value x = n.real(first);
  return binary(kind, x, n.real(1 - first));
}

template <B kKind, size_t kFirst = 0>
Value binary_row(Reader& n) {
  return binary_of(n, kKind, kFirst);
}

Value arithmetic(Reader& n, B kind) {
  n.dismiss({1});  // A shortcut for int16 scales that are powers of two, which TFLite Micro does not take.
  if (!n.is_quantized(0)) return activated(binary_of(n, kind), n.code(0));
  return n.b.add(QuantizedBinary{kind, n.quantization(0), n.quantization(1), n.quantized_result(n.code(0))},
                 {n.input(0), n.input(1)});
}

Value extremum(Reader& n, B kind) {
  const Value x = n.rescaled(0);
  return binary(kind, x, n.rescaled(1));
}

Value add_n(Reader& n) {
  Value total = n.real(0);
  for (size_t i = 1; i < n.op.inputs.size(); ++i) total = total + n.real(i);
  return total;
}

Value square(Value x) { return x * x; }

Value clamp_row(Reader& n, double low, double high) {
  if (!n.is_quantized(0) || n.info(0).quantization != n.output_info().quantization) return clamp(n.real(0), low, high);
  const QuantizedResult result = n.quantized_between(low, high);
  return clamp(n.input(0), static_cast<double>(result.low), static_cast<double>(result.high));
}

bool is_int16_curve(Reader& n) {
  return n.is_quantized(0) && n.input(0).dtype() == DType::i16 && n.quantization(0).zero_points == Sizes{0} &&
         n.output_info().quantization == Quantization{{0x1p-15}};
}

Value logistic(Reader& n) {
  return is_int16_curve(n) ? logistic_int16(n.input(0), n.quantization(0).scales[0]) : sigmoid(n.real(0));
}
Value tanh_row(Reader& n) {
  return is_int16_curve(n) ? tanh_int16(n.input(0), n.quantization(0).scales[0]) : tanh(n.real(0));
}

Value softmax_row(Reader& n) {
  if (is_int16_curve(n)) return softmax_int16(n.input(0), n.quantization(0).scales[0] * n.number(0));
  return softmax(n.real(0) * n.number(0), -1);
}

Value prelu_row(Reader& n) { return prelu(n.real(0), n.real(1)); }

Value reduced(Reader& n, R kind, Value x) { return reduce(kind, x, x.rank() == 0 ? Sizes() : n.known(1), n.flag(0)); }

template <R kKind>
Value reduce_row(Reader& n) {
  return reduced(n, kKind, kKind == R::min || kKind == R::max ? n.rescaled(0) : n.real(0));
}

/// The mean of normalised numbers gets so fine a scale that float32's errors would show. There the steps are added up
/// as whole numbers.
Value sum_or_mean(Reader& n, R kind) {
  const std::optional<Quantization>& out = n.output_info().quantization;
  const float factor = n.is_quantized(0) && out ? n.quantization(0).scales[0] / out->scales[0] : 1;
  if (factor < 1024) return reduced(n, kind, n.real(0));
  const Value steps = reduced(n, kind, dequantize(n.input(0), {{1}, n.quantization(0).zero_points}));
  return quantize(steps, n.output_info().dtype(), {{1 / factor}, out->zero_points}, true);
}

Value cast_row(Reader& n) {
  n.dismiss({0, 1});  // The types, which the tensors also state.
  const bool makes_imaginary = n.part == 1 && n.info(0).storage != Storage::complex64;
  return makes_imaginary ? full(n.b, DType::f32, n.input(0).shape(), 0) : cast(n.input(0), n.output_info().dtype());
}

Value quantize_row(Reader& n) {
  if (is_float(n.input(0).dtype())) return n.input(0);
  const Quantization from = n.quantization(0);
  const QuantizedResult to = n.quantized_result();
  from.validate(n.b, n.input(0).type());
  expect(from.is_per_tensor() && to.quantization.is_per_tensor(), "only one scale can be changed to another");
  return requantize(centered(n.input(0), from, DType::i32),
                    to.from_sums({static_cast<double>(from.scales[0]) / to.quantization.scales[0]}));
}

Value dequantize_row(Reader& n) {
  if (is_float(n.input(0).dtype()) || n.info(0).blocks) return cast(n.real(0), n.output_info().dtype());
  return dequantize(n.input(0), n.quantization(0));
}

Value fake_quant(Reader& n) {
  const Value x = n.input(0);
  return fake_quantize(x, scalar_like(x, n.number(0)), scalar_like(x, n.number(1)), n.integer(2), n.flag(3));
}

/// Two zeros ask for no seed.
Seed seed_of(Reader& n) {
  const auto first = n.options(0).scalar<uint64_t>(0);
  const auto second = n.options(1).scalar<uint64_t>(1);
  return first == 0 && second == 0 ? Seed() : Seed(first * 0x9E3779B97F4A7C15 + second);
}

Values rfft_2d(Reader& n) {
  const Shape lengths = n.sizes(1);
  expect(lengths.size() == 2 && n.input(0).rank() >= 2, "the lengths {} do not suit {}", lengths, n.input(0).type());
  const int rank = n.input(0).rank();
  const Value rows = dft(unsqueeze(n.input(0), {-1}), rank - 1, lengths[1], false, true);
  return unstack(lengths[0] == 1 ? narrow(rows, rank - 2, 0, 1) : dft(rows, rank - 2, lengths[0], false, false), -1, 2);
}

Value multiply(Reader& n) {
  if (n.info(0).storage != Storage::complex64) return arithmetic(n, B::mul);
  const Value first = n.complex_part(0, 0) * n.complex_part(1, n.part);
  const Value second = n.complex_part(0, 1) * n.complex_part(1, 1 - n.part);
  return n.part == 0 ? first - second : first + second;
}

constexpr Row kRows[] = {
    {"ABS", 0, unary_row<U::abs>},
    {"ADD", 11, [](Reader& n) { return arithmetic(n, B::add); }},
    {"ADD_N", 0, add_n},
    {"ATAN2", 0, binary_row<B::atan2>},
    {"BITCAST", 0, [](Reader& n) { return bitcast(n.input(0), n.output_info().dtype()); }},
    {"BITWISE_XOR", 0, binary_row<B::bit_xor>},
    {"BUCKETIZE", 115, [](Reader& n) { return bucketize(n.input(0), n.options(0).list<float, double>(0)); }},
    {"CAST", 37, cast_row, kComplexToo},
    {"CEIL", 0, unary_row<U::ceil>},
    {"COMPLEX_ABS", 0, [](Reader& n) { return sqrt(square(n.complex_part(0, 0)) + square(n.complex_part(0, 1))); },
     kComplexToo},
    {"COS", 0, unary_row<U::cos>},
    {"CUMSUM", 102, [](Reader& n) { return cumulate(R::sum, n.real(0), n.axis(1), {n.flag(0), n.flag(1)}); }},
    {"DEQUANTIZE", 0, dequantize_row},
    {"DIV", 29, [](Reader& n) { return activated(binary_of(n, B::div), n.code(0)); }},
    {"ELU", 0, [](Reader& n) { return activate(n.real(0), {A::elu, 1}); }},
    {"EQUAL", 0, binary_row<B::equal>},
    {"EXP", 0, unary_row<U::exp>},
    {"FAKE_QUANT", 58, fake_quant},
    {"FLOOR", 0, unary_row<U::floor>},
    {"FLOOR_DIV", 0, binary_row<B::floor_div>},
    {"FLOOR_MOD", 0, binary_row<B::mod>},
    {"GELU", 116, [](Reader& n) { return activate(n.real(0), {n.flag(0) ? A::gelu_tanh : A::gelu}); }},
    {"GREATER", 0, binary_row<B::less, 1>},
    {"GREATER_EQUAL", 0, binary_row<B::less_equal, 1>},
    {"HARD_SWISH", 0, [](Reader& n) { return activate(n.real(0), {A::hard_swish, 1.0 / 6, 0.5}); }},
    {"IMAG", 0, [](Reader& n) { return n.complex_part(0, 1); }, kComplexToo},
    {"LEAKY_RELU", 75, [](Reader& n) { return activate(n.real(0), {A::leaky_relu, n.number(0)}); }},
    {"LESS", 0, binary_row<B::less>},
    {"LESS_EQUAL", 0, binary_row<B::less_equal>},
    {"LOG", 0, unary_row<U::log>},
    {"LOGICAL_AND", 0, binary_row<B::bit_and>},
    {"LOGICAL_NOT", 0, unary_row<U::bit_not>},
    {"LOGICAL_OR", 0, binary_row<B::bit_or>},
    {"LOGISTIC", 0, logistic},
    {"LOG_SOFTMAX", 0, [](Reader& n) { return log_softmax(n.real(0), -1); }},
    {"MAXIMUM", 0, [](Reader& n) { return extremum(n, B::max); }},
    {"MEAN", 27, [](Reader& n) { return sum_or_mean(n, R::mean); }},
    {"MINIMUM", 0, [](Reader& n) { return extremum(n, B::min); }},
    {"MUL", 21, multiply, kComplexToo},
    {"MULTINOMIAL", 114, [](Reader& n) { return multinomial(n.input(0), n.size(1), seed_of(n)); }},
    {"NEG", 0, unary_row<U::neg>},
    {"NOT_EQUAL", 0, [](Reader& n) { return ~binary_of(n, B::equal); }},
    {"POW", 0, binary_row<B::pow>},
    {"PRELU", 0, prelu_row},
    {"QUANTIZE", 0, quantize_row},
    {"RANDOM_STANDARD_NORMAL", 114,
     [](Reader& n) { return random_normal(n.b, {DType::f32, n.sizes(0)}, 0, 1, seed_of(n)); }},
    {"RANDOM_UNIFORM", 114, [](Reader& n) { return random_uniform(n.b, {DType::f32, n.sizes(0)}, 0, 1, seed_of(n)); }},
    {"REAL", 0, [](Reader& n) { return n.complex_part(0, 0); }, kComplexToo},
    {"REDUCE_ALL", 27, reduce_row<R::min>},
    {"REDUCE_ANY", 27, reduce_row<R::max>},
    {"REDUCE_MAX", 27, reduce_row<R::max>},
    {"REDUCE_MIN", 27, reduce_row<R::min>},
    {"REDUCE_PROD", 27, reduce_row<R::product>},
    {"RELU", 0, [](Reader& n) { return clamp_row(n, 0, HUGE_VAL); }},
    {"RELU6", 0, [](Reader& n) { return clamp_row(n, 0, 6); }},
    {"RELU_0_TO_1", 0, [](Reader& n) { return clamp_row(n, 0, 1); }},
    {"RELU_N1_TO_1", 0, [](Reader& n) { return clamp_row(n, -1, 1); }},
    {"RFFT2D", 0, rfft_2d, kComplexToo},
    {"RIGHT_SHIFT", 0, binary_row<B::shift_right>},
    {"ROUND", 0, unary_row<U::round>},
    {"RSQRT", 0, [](Reader& n) { return unary(U::reciprocal, sqrt(n.real(0))); }},
    {"SIGN", 0, unary_row<U::sign>},
    {"SIN", 0, unary_row<U::sin>},
    {"SOFTMAX", 9, softmax_row},
    {"SQRT", 0, unary_row<U::sqrt>},
    {"SQUARE", 0, [](Reader& n) { return square(n.real(0)); }},
    {"SQUARED_DIFFERENCE", 0, [](Reader& n) { return square(binary_of(n, B::sub)); }},
    {"SUB", 28, [](Reader& n) { return arithmetic(n, B::sub); }},
    {"SUM", 27, [](Reader& n) { return sum_or_mean(n, R::sum); }},
    {"TANH", 0, tanh_row},
};

}  // namespace

Rows math_rows() { return kRows; }

}  // namespace ferrule::tflite
