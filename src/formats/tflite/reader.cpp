#include "formats/tflite/reader.h"

#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/activation.h"
#include "ops/movement.h"

namespace ferrule::tflite {
namespace {

std::pair<double, double> bounds_of(int activation) {
  constexpr auto kBounds =
      std::to_array<std::pair<double, double>>({{-HUGE_VAL, HUGE_VAL}, {0, HUGE_VAL}, {-1, 1}, {0, 6}});
  expect(activation < std::ssize(kBounds), "the fused activation {} is not supported here", activation);
  return kBounds[activation];
}

const Quantization& quantization_of(const TensorInfo& info) {
  if (!info.quantization) fail("the tensor \"{}\" has no scale", info.name);
  return *info.quantization;
}

/// Blocks run along the last axis, and their scales and zero points are tensors of the subgraph.
Value dequantize_blocks(Frame& frame, Value x, const FlatTable& blocks) {
  const int64_t block = blocks.scalar<int32_t>(2);
  expect(block > 0 && x.rank() > 0 && !blocks.has(3), "only blocks along the last axis are supported");
  Shape shape = x.shape();
  shape.back() = ceil_div(shape.back(), block);
  const auto parameter = [&](int slot, DType dtype) {
    const auto tensor = blocks.scalar<int32_t>(slot);
    expect(tensor < std::ssize(frame.graph.tensors), "the file is damaged: it has no tensor {}", tensor);
    return tensor < 0 ? Value() : reshape(cast(frame.get(tensor), dtype), shape);
  };
  const Value scales = parameter(0, DType::f32);
  expect(static_cast<bool>(scales), "the blocks have no scales");
  return dequantize(x, scales, blocks.has(1) ? parameter(1, x.dtype()) : Value(), {DType::f32, {-1, block}});
}

}  // namespace

Reader::Reader(Frame& frame, const Operator& op, int options_tag, int part)
    : frame(frame),
      b(frame.b),
      op(op),
      part(part),
      options_(op.options_tag == options_tag ? op.options : FlatTable()) {}

const TensorInfo& Reader::info(size_t i) const {
  expect(has(i), "input {} is missing", i);
  return frame.graph.tensors[op.inputs[i]];
}

const TensorInfo& Reader::output_info(size_t i) const {
  expect(i < op.outputs.size(), "output {} is missing", i);
  return frame.graph.tensors[op.outputs[i]];
}

Value Reader::input(size_t i) const {
  info(i);
  return frame.get(op.inputs[i], part);
}

Values Reader::inputs() const {
  Values all;
  for (size_t i = 0; i < op.inputs.size(); ++i) all.push_back(input(i));
  return all;
}

Value Reader::complex_part(size_t i, int which) const {
  expect(info(i).storage == Storage::complex64, "expected complex numbers");
  return frame.get(op.inputs[i], which);
}

Value Reader::real(size_t i) const {
  if (info(i).blocks) return dequantize_blocks(frame, input(i), info(i).blocks);
  return is_quantized(i) ? dequantize(input(i), quantization(i)) : input(i);
}

Value Reader::rescaled(size_t i) const {
  const TensorInfo& out = output_info();
  if (!is_quantized(i) || out.quantization == info(i).quantization) return input(i);
  if (is_float(out.dtype())) return real(i);
  if (!out.quantization) return input(i);
  return quantize(real(i), out.dtype(), *out.quantization, true);
}

Value Reader::signed_weights(size_t i) const {
  const bool is_signed =
      info(i).dtype() == DType::u8 && quantization(i).zero_points == Sizes{0} && !frame.file.is_circle;
  return is_signed ? cast(input(i), DType::i8) : input(i);
}

Value Reader::real_weights(size_t i, const Axes& permutation, DType to) const {
  if (!is_quantized(i)) return transpose(cast(real(i), to), permutation);
  return cast(dequantize(transpose(signed_weights(i), permutation), quantization(i, permutation)), to);
}

Value Reader::zero_point(size_t i) const {
  return scalar_like(input(i), is_quantized(i) ? static_cast<double>(quantization(i).zero_points[0]) : 0);
}

Dim Reader::size(size_t i) const {
  const Shape list = sizes(i);
  expect(list.size() == 1, "input {} must be one integer, got {}", i, input(i).type());
  return list[0];
}

Sizes Reader::known(size_t i) const {
  expect(is_integer(input(i).dtype()), "input {} must be integers, got {}", i, input(i).type());
  return widen<int64_t>(evaluate(input(i)));
}

int64_t Reader::axis(size_t i) const {
  const Sizes list = known(i);
  expect(list.size() == 1, "input {} must be one axis, got {}", i, list);
  return list[0];
}

bool Reader::is_quantized(size_t i) const {
  return info(i).quantization && is_integer(info(i).dtype()) && bits_of(info(i).dtype()) <= 16;
}

Quantization Reader::quantization(size_t i, const Axes& permutation) const {
  Quantization moved = quantization_of(info(i));
  if (!permutation.empty() && !moved.is_per_tensor()) {
    moved.axis = static_cast<int>(std::ranges::find(permutation, moved.axis) - permutation.begin());
  }
  return moved;
}

QuantizedResult Reader::quantized_result(int activation) const {
  return quantized_between(bounds_of(activation).first, bounds_of(activation).second);
}

QuantizedResult Reader::quantized_between(double low, double high) const {
  QuantizedResult result = {output_info().dtype(), quantization_of(output_info()), Rounding::fixed_point};
  result.quantization.validate(b, {result.dtype, to_shape(output_info().shape)});
  const auto level = [&](double bound) {
    const float steps = bound == 0 ? 0 : static_cast<float>(bound) / result.quantization.scales[0];
    return std::clamp<int64_t>(result.quantization.zero_points[0] + std::llround(std::clamp(steps, -0x1p40F, 0x1p40F)),
                               INT32_MIN, INT32_MAX);
  };
  result.low = level(low);
  result.high = level(high);
  return result;
}

const FlatTable& Reader::options(int slot) {
  read_ |= 1U << slot;
  return options_;
}

void Reader::dismiss(std::initializer_list<int> slots) {
  for (const int slot : slots) options(slot);
}

void Reader::expect_all_read() const {
  for (int slot = 0; slot < options_.slots(); ++slot) {
    expect(!options_.has(slot) || (slot < 32 && (read_ >> slot & 1) != 0), "the option in slot {} is not supported",
           slot);
  }
}

std::vector<uint8_t> Reader::verified_custom_options() const {
  std::vector<uint8_t> aligned(op.custom_options.begin(), op.custom_options.end());
  std::vector<uint8_t> seen;
  expect(
      aligned.size() < FLATBUFFERS_MAX_BUFFER_SIZE && flexbuffers::VerifyBuffer(aligned.data(), aligned.size(), &seen),
      "the options are damaged");
  return aligned;
}

Attributes Reader::custom_options() const {
  Attributes options;
  if (op.custom_options.empty()) return options;
  const std::vector<uint8_t> aligned = verified_custom_options();
  const flexbuffers::Map map = flexbuffers::GetRoot(aligned).AsMap();
  expect(map.Keys().size() == map.size(), "the options are damaged");
  for (size_t i = 0; i < map.size(); ++i) {
    const flexbuffers::Reference value = map.Values()[i];
    options.add(map.Keys()[i].AsKey(), value.IsFloat()                       ? Attributes::Content(value.AsDouble())
                                       : value.IsNumeric() || value.IsBool() ? Attributes::Content(value.AsInt64())
                                                                             : Attributes::Content(std::any()));
  }
  return options;
}

Value activated(Value x, int activation) {
  if (activation == 0) return x;
  return activation == kTanh ? tanh(x) : clamp(x, bounds_of(activation).first, bounds_of(activation).second);
}

}  // namespace ferrule::tflite
