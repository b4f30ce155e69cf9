#include "formats/onnx/node_reader.h"

#include <algorithm>

#include "core/elements.h"
#include "formats/onnx/tensors.h"
#include "ir/interpreter.h"
#include "ops/pool.h"

namespace ferrule::onnx {

Value NodeReader::input(size_t i) {
  expect(has_input(i), "input {} is missing", i);
  return optional(i);
}

Value NodeReader::optional(size_t i) {
  if (!has_input(i)) return {};
  inputs_read_[i] = true;
  return inputs_[i];
}

Values NodeReader::inputs(size_t first) {
  Values values;
  for (size_t i = first; i < inputs_.size(); ++i) values.push_back(input(i));
  return values;
}

Dim NodeReader::size(size_t i) {
  const Shape elements = sizes(i);
  expect(elements.size() == 1, "input {} should be one integer, but is {}", i, input(i).type());
  return elements[0];
}

Sizes NodeReader::known_integers(size_t i) {
  expect(is_numeric(input(i).dtype()), "input {} should hold integers, but is {}", i, input(i).type());
  if (product(input(i).shape()) == 0) return {};
  return widen<int64_t>(evaluate(input(i)));
}

int64_t NodeReader::known_integer(size_t i) {
  const Sizes elements = known_integers(i);
  expect(elements.size() == 1, "input {} should be one integer, but is {}", i, input(i).type());
  return elements[0];
}

std::optional<Sizes> NodeReader::attribute_or_input(std::string_view name, size_t i) {
  if (has(name)) return integers(name);
  if (has_input(i)) return known_integers(i);
  return std::nullopt;
}

DType NodeReader::dtype(std::string_view name, std::optional<DType> fallback) {
  return fallback && !has(name) ? *fallback : dtype_of(integer(name));
}

Tensor NodeReader::list(std::string_view name) {
  const Content& given = content(name);
  if (const auto* whole = std::get_if<Sizes>(&given)) return make_tensor(DType::i64, {std::ssize(*whole)}, *whole);
  if (const auto* reals = std::get_if<Numbers>(&given)) return make_tensor(DType::f32, {std::ssize(*reals)}, *reals);
  const Texts words = texts(name);
  Tensor tensor(DType::string, {std::ssize(words)});
  std::ranges::copy(words, tensor.elements<std::string>().begin());
  return tensor;
}

Window NodeReader::window(Value x, Value weights, bool channels_last) {
  expect(!weights || weights.rank() == x.rank(), "the weights do not have the rank of the input {}", x.type());
  expect(x.rank() > 2, "expected an input with spatial axes, got {}", x.type());
  Window window =
      Window::of(weights && !has("kernel_shape") ? to_sizes(Shape(weights.shape().begin() + 2, weights.shape().end()))
                                                 : integers("kernel_shape"),
                 channels_last);
  for (const auto& [name, list] : {std::pair("strides", &window.strides), std::pair("dilations", &window.dilations)}) {
    if (Sizes given = integers(name, {}); !given.empty()) *list = std::move(given);
  }
  window.validate(x);
  enum AutoPad : uint8_t { kNotSet, kEmpty, kValid, kSameUpper, kSameLower };
  const int auto_pad = choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const Sizes pads = integers("pads", {});
  if (auto_pad >= kSameUpper) {
    window.pad_same(x, auto_pad == kSameLower);
  } else if (auto_pad != kValid && !pads.empty()) {
    expect(pads.size() == 2 * window.kernel.size(), "the pads {} do not suit the kernel {}", pads, window.kernel);
    window.before.assign(pads.begin(), pads.begin() + window.rank());
    window.after.assign(pads.begin() + window.rank(), pads.end());
  }
  return window;
}

Shape NodeReader::overhang(const Window& window, Value x) {
  const bool rounds_up = flag("ceil_mode") && !text("auto_pad", "").starts_with("SAME");
  return rounds_up ? ceil_overhang(window, x, true) : Shape();
}

void NodeReader::finish() const {
  expect_all_read();
  for (size_t i = 0; i < inputs_.size(); ++i) expect(!inputs_[i] || inputs_read_[i], "input {} is not supported", i);
}

}  // namespace ferrule::onnx
