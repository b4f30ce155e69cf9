#include "formats/tflite/constant.h"

#include <algorithm>
#include <array>

#include "core/elements.h"
#include "ops/ggml.h"
#include "ops/movement.h"

namespace ferrule::tflite {
namespace {

/// A count, the offset of each string and of the end, and then the letters.
Tensor strings(const File& file, const TensorInfo& info) {
  const int64_t count = product(info.shape);
  expect(count < std::ssize(info.data) / 4 - 1, "its strings are cut short");
  const Sizes header = widen<int64_t>(file.bytes.tensor(DType::i32, {count + 2}, info.data.substr(0, 4 * (count + 2))));
  expect(header[0] == count && header[1] >= 0 && std::is_sorted(header.begin() + 1, header.end()) &&
             header.back() <= std::ssize(info.data),
         "its strings are damaged");
  Tensor tensor(DType::string, info.shape);
  for (int64_t i = 0; i < count; ++i) {
    tensor.elements<std::string>()[i] = info.data.substr(header[i + 1], header[i + 2] - header[i + 1]);
  }
  return tensor;
}

Tensor numbers(const File& file, DType dtype, const Sizes& shape, std::string_view data) {
  const int bits = bits_of(dtype);
  if (bits >= 8 || dtype == DType::boolean) return file.bytes.tensor(dtype, shape, data);
  const int per_byte = 8 / bits;
  expect(ceil_div(product(shape), per_byte) <= std::ssize(data), "{} bytes do not fill {}{}", data.size(), dtype,
         shape);
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.elements<uint8_t>()[i] =
        static_cast<uint8_t>(data[i / per_byte]) >> (i % per_byte * bits) & ((1 << bits) - 1);
  }
  return tensor;
}

Sizes sparse_indices(const FlatTable& level, int tag_slot) {
  const FlatTable list = level.table(tag_slot + 1);
  const auto tag = level.scalar<uint8_t>(tag_slot);
  return tag == 1 ? list.list<int32_t>(0) : tag == 2 ? list.list<uint16_t>(0) : list.list<uint8_t>(0);
}

/// Where the stored elements of a sparse tensor lie in the dense one. Its levels are the axes and then the insides of
/// blocks, in some order; each is dense, or lists the children of every parent.
Sizes sparse_offsets(const TensorInfo& info) {
  const Sizes order = info.sparsity.list<int32_t>(0);
  const Sizes block_axes = info.sparsity.list<int32_t>(1);
  const std::vector<FlatTable> levels = info.sparsity.tables(2);
  const auto check = [](bool is_valid) { expect(is_valid, "its sparse layout is damaged"); };
  check(levels.size() == order.size() && order.size() == info.shape.size() + block_axes.size() &&
        std::ssize(order) <= kMaxRank && std::ranges::is_permutation(order, axis_range(0, std::ssize(order))));
  Sizes sizes = info.shape;
  Sizes strides = dense_strides(sizes);
  for (const int64_t axis : block_axes) {
    const auto block = levels[std::ranges::find(order, std::ssize(sizes)) - order.begin()].scalar<int32_t>(1);
    check(axis >= 0 && axis < std::ssize(info.shape) && block > 0 && sizes[axis] % block == 0);
    sizes.push_back(block);
    strides.push_back(strides[axis]);
    sizes[axis] /= block;
    strides[axis] *= block;
  }
  Sizes parents = {0};
  for (size_t level = 0; level < levels.size(); ++level) {
    const bool is_dense = levels[level].scalar<int8_t>(0) == 0;
    const int64_t size = sizes[order[level]];
    const Sizes segments = sparse_indices(levels[level], 2);
    const Sizes indices = sparse_indices(levels[level], 4);
    check(is_dense ? checked_mul(std::ssize(parents), size) <= std::ssize(info.data) * 8 + (1 << 20)
                   : segments.size() > parents.size() && segments[0] >= 0 && std::ranges::is_sorted(segments) &&
                         segments.back() <= std::ssize(indices));
    Sizes children;
    for (size_t parent = 0; parent < parents.size(); ++parent) {
      for (int64_t i = is_dense ? 0 : segments[parent]; i < (is_dense ? size : segments[parent + 1]); ++i) {
        const int64_t index = is_dense ? i : indices[i];
        check(index >= 0 && index < size);
        children.push_back(parents[parent] + index * strides[order[level]]);
      }
    }
    parents = std::move(children);
  }
  return parents;
}

Tensor densified(const File& file, const TensorInfo& info) {
  expect(is_numeric(info.dtype()), "{} cannot be sparse", info.dtype());
  Tensor dense(info.dtype(), info.shape);
  const Sizes places = sparse_offsets(info);
  const Tensor stored = numbers(file, info.dtype(), {std::ssize(places)}, info.data);
  std::fill_n(dense.data(), dense.bytes(), std::byte{0});
  for (int64_t i = 0; i < stored.size(); ++i) copy_elements(stored, i, dense, places[i]);
  return dense;
}

Value ggml_blocks(Builder& b, const File& file, const TensorInfo& info) {
  constexpr std::array kLayouts = {"q8_1", "q8_0", "q4_1", "q4_0"};
  return decode_ggml(b.constant(file.bytes.tensor(DType::u8, {std::ssize(info.data)}, info.data)),
                     kLayouts[static_cast<int>(info.storage) - static_cast<int>(Storage::ggml_q8_1)],
                     to_shape(info.shape));
}

}  // namespace

Value stored_constant(Builder& b, const File& file, const TensorInfo& info, int part) {
  const DType dtype = info.dtype();
  expect(info.storage != Storage::variant, "the tensor \"{}\" is a stored list, which is not supported", info.name);
  return with_context([&] { return fmt::format("tensor \"{}\"", info.name); },
                      [&] {
                        if (info.storage <= Storage::ggml_q4_0) return ggml_blocks(b, file, info);
                        if (info.sparsity) return b.constant(densified(file, info));
                        if (dtype == DType::string) return b.constant(strings(file, info));
                        if (info.storage != Storage::complex64)
                          return b.constant(numbers(file, dtype, info.shape, info.data));
                        const Value pairs = b.constant(numbers(file, dtype, {product(info.shape), 2}, info.data));
                        return reshape(narrow(pairs, 1, part, 1), to_shape(info.shape));
                      });
}

}  // namespace ferrule::tflite
