#include "formats/onnx_writer/encode.h"

#include <array>
#include <iterator>
#include <protozero/pbf_writer.hpp>

namespace ferrule::onnx_writer {
namespace {

struct TypeFacts {
  int8_t code;
  int8_t since;  ///< The first opset in which operators take the type.
};

// In the order of `DType`.
constexpr std::array<TypeFacts, static_cast<size_t>(DType::optional) + 1> kTypes = {{
    {1, 1},   {11, 1},  {10, 1},  {16, 13}, {17, 19}, {18, 19}, {19, 19}, {20, 19}, {24, 24}, {27, 28},
    {28, 28}, {23, 23}, {7, 1},   {6, 1},   {5, 1},   {3, 1},   {22, 21}, {26, 25}, {13, 1},  {12, 1},
    {4, 1},   {2, 1},   {21, 21}, {25, 25}, {9, 1},   {8, 1},   {0, 11},  {0, 15},
}};

enum AttributeType : uint8_t { kFloat = 1, kInt, kString, kTensor, kGraph, kFloats, kInts, kStrings, kType = 13 };

Encoder attribute_head(std::string_view name, AttributeType type) { return Encoder().text(1, name).integer(20, type); }

}  // namespace

Encoder& Encoder::integer(int field, int64_t value) {
  protozero::pbf_writer(bytes).add_int64(field, value);
  return *this;
}

Encoder& Encoder::float32(int field, double value) {
  protozero::pbf_writer(bytes).add_float(field, static_cast<float>(value));
  return *this;
}

Encoder& Encoder::text(int field, std::string_view value) {
  header(field, value.size()).bytes += value;
  return *this;
}

Encoder& Encoder::header(int field, size_t size) {
  protozero::add_varint_to_buffer(&bytes, protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&bytes, size);
  return *this;
}

Attribute::Attribute(std::string_view name, int64_t value) : encoded(attribute_head(name, kInt).integer(3, value)) {}
Attribute::Attribute(std::string_view name, double value) : encoded(attribute_head(name, kFloat).float32(2, value)) {}

Attribute::Attribute(std::string_view name, std::string_view value)
    : encoded(attribute_head(name, kString).text(4, value)) {}

Attribute::Attribute(std::string_view name, const Encoder& graph)
    : encoded(attribute_head(name, kGraph).message(6, graph)) {}

Attribute::Attribute(std::string_view name, const Sizes& values) : encoded(attribute_head(name, kInts)) {
  for (const int64_t value : values) encoded.integer(8, value);
}

Attribute::Attribute(std::string_view name, const std::vector<double>& values)
    : encoded(attribute_head(name, kFloats)) {
  for (const double value : values) encoded.float32(7, value);
}

Attribute::Attribute(std::string_view name, const std::vector<std::string>& values)
    : encoded(attribute_head(name, kStrings)) {
  for (const std::string& value : values) encoded.text(9, value);
}

Attribute::Attribute(std::string_view name, const Type& type)
    : encoded(attribute_head(name, kType).message(14, type_proto(type, {}))) {}

int64_t type_code(DType dtype) { return kTypes[static_cast<size_t>(dtype)].code; }

void expect_type(const Type& type, int opset) {
  expect(opset >= kTypes[static_cast<size_t>(type.dtype)].since, "there is no type {}", type.dtype);
  if (type.item) expect_type(*type.item, opset);
}

Encoder type_proto(const Type& type, const SizeNamer& name_size) {
  if (is_container(type.dtype)) {
    expect(type.item != nullptr, "the type of what a {} holds is not known", type.dtype);
    return Encoder().message(type.dtype == DType::sequence ? 4 : 9,
                             Encoder().message(1, type_proto(*type.item, name_size)));
  }
  Encoder shape;
  for (const Dim& dim : type.shape) {
    Encoder size;
    if (dim.is_constant()) {
      if (dim.value() >= 0) size.integer(1, dim.value());
    } else if (const std::string name = name_size ? name_size(dim) : ""; !name.empty()) {
      size.text(2, name);
    }
    shape.message(1, size);
  }
  return Encoder().message(1, Encoder().integer(1, type_code(type.dtype)).message(2, shape));
}

Encoder value_info(std::string_view name, const Type& type, const SizeNamer& name_size) {
  return Encoder().text(1, name).message(2, type_proto(type, name_size));
}

Encoder tensor_head(std::string_view name, const Tensor& tensor) {
  Encoder head;
  for (const int64_t size : tensor.shape()) head.integer(1, size);
  head.integer(2, type_code(tensor.dtype())).text(8, name);
  if (tensor.dtype() == DType::string) {
    for (const std::string& text : tensor.elements<std::string>()) head.text(6, text);
  }
  return head;
}

Tensor raw_data(const Tensor& tensor) {
  const int bits = bits_of(tensor.dtype());
  if (bits >= 8 || tensor.dtype() == DType::boolean) return tensor;
  Tensor packed(DType::u8, {ceil_div(tensor.size() * bits, 8)});
  uint8_t* next = packed.elements<uint8_t>().data();
  unsigned pending = 0;
  int count = 0;
  for (const uint8_t element : tensor.elements<uint8_t>()) {
    pending |= (element & ((1U << bits) - 1)) << count;
    for (count += bits; count >= 8; count -= 8, pending >>= 8) *next++ = pending;
  }
  if (count > 0) *next = pending;
  return packed;
}

}  // namespace ferrule::onnx_writer
