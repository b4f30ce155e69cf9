#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <string_view>

#include "ir/type.h"

// The small messages of onnx.proto, as bytes.
namespace ferrule::onnx_writer {

/// A protobuf message in the making.
class Encoder {
 public:
  Encoder& integer(int field, int64_t value);
  Encoder& float32(int field, double value);
  /// A string, bytes, or an encoded message.
  Encoder& text(int field, std::string_view value);
  Encoder& message(int field, const Encoder& value) { return text(field, value.bytes); }
  /// The start of a field whose `size` bytes the caller will put after this message.
  Encoder& header(int field, size_t size);

  std::string bytes;
};

/// One attribute of a node.
struct Attribute {
  template <std::integral T>
  Attribute(std::string_view name, T value) : Attribute(name, static_cast<int64_t>(value)) {}
  Attribute(std::string_view name, int64_t value);
  Attribute(std::string_view name, double value);
  Attribute(std::string_view name, std::string_view value);
  Attribute(std::string_view name, const Sizes& values);
  Attribute(std::string_view name, const Axes& values) : Attribute(name, Sizes(values.begin(), values.end())) {}
  Attribute(std::string_view name, const std::vector<double>& values);
  Attribute(std::string_view name, const std::vector<std::string>& values);
  Attribute(std::string_view name, const Encoder& graph);
  Attribute(std::string_view name, const Type& type);

  Encoder encoded;
};
using AttributeList = std::vector<Attribute>;

/// The number of an element type in `TensorProto.DataType`.
int64_t type_code(DType dtype);

/// Fails unless the opset has the type.
void expect_type(const Type& type, int opset);

/// Names an open size, or returns nothing. It may be null.
using SizeNamer = std::function<std::string(const Dim&)>;

/// A `ValueInfoProto`, and the `TypeProto` in it.
Encoder value_info(std::string_view name, const Type& type, const SizeNamer& name_size);
Encoder type_proto(const Type& type, const SizeNamer& name_size);

/// A `TensorProto` that lacks only the `raw_data` of a numeric tensor.
Encoder tensor_head(std::string_view name, const Tensor& tensor);

/// A tensor whose bytes are that `raw_data`: types narrower than a byte are packed.
Tensor raw_data(const Tensor& tensor);

inline std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.bytes()};
}

}  // namespace ferrule::onnx_writer
