#include "formats/tensorflow/constant.h"

#include <algorithm>

#include "core/elements.h"
#include "formats/tensorflow/complex.h"
#include "ops/movement.h"

namespace ferrule::tensorflow {
namespace {

/// The typed list of a TensorProto, as a vector.
Tensor listed_values(const Bytes& file, const Message& tensor, DType dtype) {
  const auto vector_of = [](DType type, const auto& values) { return make_tensor(type, {std::ssize(values)}, values); };
  switch (dtype) {
    case DType::f32: {
      if (const auto run = tensor.packed(5)) return file.tensor(dtype, {std::ssize(*run) / 4}, *run);
      const std::vector<float> floats = tensor.float32s(5);
      return vector_of(dtype, std::vector<double>(floats.begin(), floats.end()));
    }
    case DType::f64: return vector_of(dtype, tensor.float64s(6));
    case DType::f16:
    case DType::bf16: {
      const auto bits = std::make_shared<const Tensor>(vector_of(DType::u16, tensor.integers(13)));
      return Tensor::borrow(dtype, bits->shape(), bits->data(), bits);
    }
    case DType::string: {
      const std::vector<std::string_view> texts = tensor.texts(8);
      Tensor strings(dtype, {std::ssize(texts)});
      std::ranges::copy(texts, strings.elements<std::string>().begin());
      return strings;
    }
    case DType::i64: return vector_of(dtype, tensor.integers(10));
    case DType::boolean: return vector_of(dtype, tensor.integers(11));
    case DType::u32: return vector_of(dtype, tensor.integers(16));
    case DType::u64: return vector_of(dtype, tensor.integers(17));
    default: return vector_of(dtype, tensor.integers(7));
  }
}

/// Of complex64, with a last axis for the parts. One listed number stands for all.
Value complex_constant(Builder& b, const Bytes& file, const Message& tensor) {
  PartialShape shape = read_shape(tensor.message(2));
  if (!shape || tensor.integer(1) != kComplex64Type) fail("only complex64 constants with a shape are supported");
  shape->push_back(2);
  if (const std::string_view content = tensor.text(4); !content.empty())
    return b.constant(file.tensor(DType::f32, *shape, content));
  const std::vector<float> floats = tensor.float32s(9);
  if (floats.empty()) return full(b, DType::f32, to_shape(*shape), 0);
  const Value listed =
      b.constant(make_tensor(DType::f32, {std::ssize(floats)}, std::vector<double>(floats.begin(), floats.end())));
  return floats.size() == 2 ? broadcast_to(listed, to_shape(*shape)) : reshape(listed, to_shape(*shape));
}

}  // namespace

Value read_constant(Builder& b, const Bytes& file, const Message& tensor) {
  if (is_complex(tensor.integer(1))) return complex_constant(b, file, tensor);
  const DType dtype = dtype_of(tensor.integer(1));
  expect(!is_container(dtype), "a constant of the variant type is not supported");
  const PartialShape shape = read_shape(tensor.message(2));
  expect(shape.has_value(), "the constant has no shape");
  const int64_t count = product(*shape);
  if (const std::string_view content = tensor.text(4); !content.empty()) {
    expect(is_numeric(dtype), "strings in tensor_content are not supported");
    return b.constant(file.tensor(dtype, *shape, content));
  }
  const Tensor values = listed_values(file, tensor, dtype);
  const int64_t given = values.size();
  expect(given <= count || count == 0, "{} values are too many for the shape {}", given, *shape);
  if (given == count) return b.constant(values.reshaped(*shape));
  const Value zero = is_numeric(dtype) ? b.scalar(dtype, 0) : b.constant(Tensor(dtype, {}));
  if (given == 0 || count == 0) return broadcast_to(zero, to_shape(*shape));
  const Value head = b.constant(values);
  const Value last = reshape(narrow(head, 0, given - 1, 1), {});
  if (given == 1) return broadcast_to(last, to_shape(*shape));
  return reshape(concat({head, broadcast_to(last, {count - given})}, 0), to_shape(*shape));
}

}  // namespace ferrule::tensorflow
