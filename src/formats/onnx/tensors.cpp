#include "formats/onnx/tensors.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>

#include "core/elements.h"
#include "core/memory.h"
#include "formats/file_log.h"

namespace ferrule::onnx {
namespace {

namespace fs = std::filesystem;
using enum DType;

enum TensorField : uint8_t {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};
enum SparseField : uint8_t { kValues = 1, kIndices = 2, kDenseDims = 3 };
enum EntryField : uint8_t { kKey = 1, kValue = 2 };

constexpr int kComplex64 = 14;
constexpr int kComplex128 = 15;
// clang-format off
constexpr auto kTypes = std::to_array<std::optional<DType>>({
    {}, f32, u8, i8, u16, i16, i32, i64, string, boolean, f16, f64, u32, u64, {}, {}, bf16,
    f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, u4, i4, f4e2m1, f8e8m0, u2, i2, f6e2m3, f6e3m2});
// clang-format on

/// Elements narrower than a byte are stored as one stream of bits, the lowest first.
int stored_bits(DType dtype) { return dtype == boolean ? 8 : bits_of(dtype); }
int64_t stored_bytes(DType dtype, const Sizes& shape) {
  return ceil_div(checked_mul(product(shape), stored_bits(dtype)), 8);
}

Tensor from_raw(const Bytes& file, DType dtype, Sizes shape, std::string_view payload) {
  const int bits = stored_bits(dtype);
  if (bits >= 8) return file.tensor(dtype, std::move(shape), payload);
  expect(stored_bytes(dtype, shape) == std::ssize(payload), "{}{} takes {} bytes, but {} are stored", dtype, shape,
         stored_bytes(dtype, shape), payload.size());
  Tensor tensor(dtype, std::move(shape));
  const char* next = payload.data();
  uint32_t stream = 0;
  int held = 0;
  for (uint8_t& element : tensor.elements<uint8_t>()) {
    if (held < bits) stream |= static_cast<uint8_t>(*next++) << std::exchange(held, held + 8);
    element = stream & ((1U << bits) - 1);
    stream >>= bits;
    held -= bits;
  }
  return tensor;
}

template <class T>
Tensor from_list(DType dtype, Sizes shape, const std::vector<T>& list) {
  expect(std::ssize(list) == product(shape), "{}{} has {} elements, but {} are stored", dtype, shape, product(shape),
         list.size());
  Tensor tensor(dtype, std::move(shape));
  if constexpr (std::same_as<T, std::string_view>) {
    std::ranges::copy(list, tensor.elements<std::string>().begin());
  } else {
    const size_t width = size_of(dtype);  // The low bytes of a varint are the element's bit pattern.
    for (size_t i = 0; i < list.size(); ++i) {
      std::copy_n(reinterpret_cast<const std::byte*>(&list[i]), width, tensor.data() + i * width);
    }
  }
  return tensor;
}

Tensor from_typed_field(const Bytes& file, const Message& tensor, DType dtype, Sizes shape) {
  if (dtype == f32 || dtype == f64) {
    const auto run = tensor.packed(dtype == f32 ? kFloatData : kDoubleData);
    if (run) return file.tensor(dtype, std::move(shape), *run);
    if (dtype == f32) return from_list(dtype, std::move(shape), tensor.float32s(kFloatData));
    return from_list(dtype, std::move(shape), tensor.float64s(kDoubleData));
  }
  const Sizes list = tensor.integers(dtype == i64                   ? kInt64Data
                                     : dtype == u32 || dtype == u64 ? kUint64Data
                                                                    : kInt32Data);
  if (stored_bits(dtype) > 4) return from_list(dtype, std::move(shape), list);
  return from_raw(file, dtype, std::move(shape), std::string(list.begin(), list.end()));
}

uint64_t parse_count(std::string_view text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  expect(error == std::errc() && end == text.end(), "\"{}\" is no offset or length of external data", text);
  return count;
}

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  expect(!error, "cannot open the file: {}", error.message());
  return real;
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// Download caches link both the model and its data into one other folder, so that folder is allowed as well.
Bytes map_beside(const fs::path& model, const std::string& location) {
  const fs::path relative = location;
  const bool is_plain = relative.is_relative() && location.find('\0') == std::string::npos &&
                        std::count(relative.begin(), relative.end(), "..") == 0;
  expect(is_plain, "the path leaves the model's folder");
  const fs::path folder = resolved(model.has_parent_path() ? model.parent_path() : ".");
  const fs::path path = resolved(folder / relative);
  expect(lies_in(path, folder) || lies_in(path, resolved(model).parent_path()), "the path leaves the model's folder");
  return map_model_file(model.parent_path() / relative, path);
}

}  // namespace

DType dtype_of(int64_t code) {
  expect(code != kComplex64 && code != kComplex128, "complex numbers are not supported");
  expect(code > 0 && code < std::ssize(kTypes), "the element type {} is not known", code);
  return *kTypes[code];
}

Tensor TensorStore::read(const Message& tensor, bool is_sparse) {
  const std::scoped_lock lock(mutex_);
  Tensor& stored = tensors_[tensor.bytes().data()];
  if (!stored) {
    stored = with_context(
        [&] { return fmt::format("tensor \"{}\"", (is_sparse ? tensor.message(kValues) : tensor).text(kName)); },
        [&] { return is_sparse ? sparse(tensor) : dense(tensor); });
  }
  return stored;
}

Tensor TensorStore::dense(const Message& tensor) {
  const DType dtype = dtype_of(tensor.integer(kDataType));
  Sizes shape = tensor.integers(kDims);
  expect(!tensor.has(kSegment), "tensors in segments are not supported");
  if (dtype == string) return from_list(dtype, std::move(shape), tensor.texts(kStringData));
  if (tensor.flag(kDataLocation)) return external(tensor, dtype, std::move(shape));
  const std::string_view raw = tensor.text(kRawData);
  if (!raw.empty()) return from_raw(origin_.bytes, dtype, std::move(shape), raw);
  return from_typed_field(origin_.bytes, tensor, dtype, std::move(shape));
}

Tensor TensorStore::sparse(const Message& tensor) {
  const Tensor values = dense(tensor.message(kValues));
  const Sizes indices = tensor.has(kIndices) ? widen<int64_t>(dense(tensor.message(kIndices))) : Sizes();
  const Sizes shape = tensor.integers(kDenseDims);
  const DType dtype = values.dtype();
  // An index is a position in the flat tensor, or one coordinate for each axis.
  const Sizes bounds = std::ssize(indices) == values.size() ? Sizes{product(shape)} : shape;
  expect(indices.size() == values.size() * bounds.size(), "{} indices do not suit {} values of the shape {}",
         indices.size(), values.size(), shape);
  const auto zeros = allocate_pages(checked_mul(product(shape), static_cast<int64_t>(size_of(dtype))));
  Tensor result = dtype == string ? Tensor(dtype, shape) : Tensor::borrow(dtype, shape, zeros.get(), zeros);
  auto index = indices.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t bound : bounds) {
      expect(*index >= 0 && *index < bound, "the index {} is out of range for a size of {}", *index, bound);
      position = position * bound + *index++;
    }
    copy_elements(values, i, result, position);
  }
  return result;
}

Tensor TensorStore::external(const Message& tensor, DType dtype, Sizes shape) {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = 0;
  for (const Message& entry : tensor.messages(kExternalData)) {
    const std::string_view key = entry.text(kKey);
    if (key == "location") location = entry.text(kValue);
    if (key == "offset") offset = parse_count(entry.text(kValue));
    if (key == "length") length = parse_count(entry.text(kValue));
  }
  if (length == 0) length = stored_bytes(dtype, shape);
  return with_context([&] { return fmt::format("external data \"{}\"", location); },
                      [&] {
                        const Bytes& file = file_at(location);
                        expect(offset <= file.view.size() && length <= file.view.size() - offset,
                               "the file has {} bytes, too few for {} from offset {} on", file.view.size(), length,
                               offset);
                        return from_raw(file, dtype, std::move(shape), file.view.substr(offset, length));
                      });
}

const Bytes& TensorStore::file_at(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  if (origin_.weights) {
    expect(files_.empty(), "one weights file was given, but the model has several");
    return files_[location] = *origin_.weights;
  }
  expect(!origin_.path.empty(),
         "a model that is given as bytes has no folder: load it by its path, or give the weights");
  return files_[location] = map_beside(origin_.path, location);
}

}  // namespace ferrule::onnx
