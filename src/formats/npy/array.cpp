#include <algorithm>
#include <charconv>
#include <cstring>
#include <locale>

#include "core/elements.h"
#include "core/text.h"
#include "formats/npy/npy.h"

namespace ferrule::npy {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr std::pair<std::string_view, DType> kCodes[] = {
    {"f4", DType::f32}, {"f8", DType::f64}, {"f2", DType::f16}, {"i8", DType::i64},
    {"i4", DType::i32}, {"i2", DType::i16}, {"i1", DType::i8},  {"u8", DType::u64},
    {"u4", DType::u32}, {"u2", DType::u16}, {"u1", DType::u8},  {"b1", DType::boolean},
};

std::optional<std::string_view> code_of(DType dtype) {
  const auto* found = std::ranges::find(kCodes, dtype, [](const auto& entry) { return entry.second; });
  return found != std::end(kCodes) ? std::optional(found->first) : std::nullopt;
}

/// What follows a key in the header, which is a Python dict.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(" :", header.find(':', header.find(key)));
  expect(start != std::string_view::npos, "the array's header has no {}", key);
  return header.substr(start);
}

int64_t parse_count(std::string_view& text) {
  int64_t count = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  expect(error == std::errc() && count >= 0, "expected a size in the array's header, got \"{}\"",
         printable(text.substr(0, 24)));
  text.remove_prefix(end - text.data());
  return count;
}

Sizes parse_shape(std::string_view text) {
  Sizes shape;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of("(, L"), text.size()));  // Python 2 wrote sizes as 3L.
    if (text.starts_with(')')) return shape;
    shape.push_back(parse_count(text));
    expect(shape.size() <= kMaxRank, "the array's rank is over the limit of {}", kMaxRank);
  }
}

const auto& utf8() { return std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic()); }

std::string to_utf8(std::u32string_view wide) {
  std::u8string text(4 * wide.size(), 0);
  std::mbstate_t state = {};
  const char32_t* read = nullptr;
  char8_t* written = text.data();
  utf8().out(state, wide.data(), wide.data() + wide.size(), read, text.data(), text.data() + text.size(), written);
  expect(read == wide.data() + wide.size(), "the array holds text that is not Unicode");
  return {text.data(), written};
}

std::optional<std::string> to_utf32(std::string_view text) {
  std::u32string wide(text.size(), 0);
  std::mbstate_t state = {};
  const auto* start = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* read = nullptr;
  char32_t* written = wide.data();
  utf8().in(state, start, start + text.size(), read, wide.data(), wide.data() + wide.size(), written);
  if (read != start + text.size()) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(wide.data()), 4 * (written - wide.data()));
}

void swap_bytes(std::byte* data, size_t bytes, size_t unit) {
  for (std::byte* at = data; at < data + bytes; at += unit) std::reverse(at, at + unit);
}

/// Strings lie in cells of one width, padded with zeros. A character takes `unit` bytes.
Tensor read_strings(std::string_view data, Sizes shape, int64_t width, int64_t unit, bool is_swapped) {
  expect(width > 0, "the array's strings have no width");
  const int64_t cell = checked_mul(width, unit);
  const int64_t needed = checked_mul(product(shape), cell);
  expect(needed == std::ssize(data), "the strings take {} bytes, but {} are stored", needed, data.size());
  Tensor tensor(DType::string, std::move(shape));
  for (std::string& text : tensor.elements<std::string>()) {
    text = data.substr(0, cell);
    data.remove_prefix(cell);
    if (unit == sizeof(char32_t)) {
      std::u32string wide(width, 0);
      std::memcpy(wide.data(), text.data(), cell);
      if (is_swapped) swap_bytes(reinterpret_cast<std::byte*>(wide.data()), cell, unit);
      text = to_utf8(wide);
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return tensor;
}

Array read_elements(const Bytes& file, std::string_view data, std::string_view type, Sizes shape) {
  const bool is_swapped = type.starts_with('>');
  std::string_view code = type.substr(std::min(type.find_first_not_of("<>|="), type.size()));
  expect(!code.starts_with('O'), "the array holds pickled Python objects; save numbers, or text with dtype=str");
  if (code.starts_with('U') || code.starts_with('S')) {
    const int64_t unit = code[0] == 'U' ? 4 : 1;
    code.remove_prefix(1);
    return {{}, read_strings(data, std::move(shape), parse_count(code), unit, is_swapped)};
  }
  const bool is_untyped = code == "V1" || code == "V2" || code == "f1";
  if (is_untyped) code = code == "V2" ? "u2" : "u1";
  const auto* entry = std::ranges::find(kCodes, code, [](const auto& known) { return known.first; });
  expect(entry != std::end(kCodes), "an array of the type \"{}\" cannot be used", printable(type));
  Tensor tensor = file.tensor(entry->second, std::move(shape), data);
  const size_t unit = size_of(tensor.dtype());
  if (is_swapped || reinterpret_cast<uintptr_t>(tensor.data()) % unit != 0) tensor = tensor.clone();
  if (is_swapped) swap_bytes(tensor.data(), tensor.bytes(), unit);
  return {{}, tensor, is_untyped};
}

/// Reorders elements that are stored with the first axis varying fastest.
Tensor from_column_major(const Tensor& stored) {
  const Sizes& shape = stored.shape();
  Sizes strides = dense_strides(Sizes(shape.rbegin(), shape.rend()));
  std::ranges::reverse(strides);
  Tensor tensor(stored.dtype(), shape);
  int64_t next = 0;
  for_each_offset(shape, strides, [&](int64_t offset) { copy_elements(stored, offset, tensor, next++); });
  return tensor;
}

std::string write_header(std::string_view type, const Sizes& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", type, sizes);
  constexpr int64_t kPrefix = kMagic.size() + 4;
  header.resize(round_up(kPrefix + std::ssize(header) + 1, 64) - kPrefix, ' ');
  header.back() = '\n';
  const char length[] = {static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return std::string(kMagic).append("\x01\x00", 2).append(length, 2).append(header);
}

/// Text is written as Unicode, unless some of it is not UTF-8: then all is written as bytes.
std::string write_strings(const Tensor& tensor) {
  const std::span<const std::string> texts = tensor.elements<const std::string>();
  const bool is_text = std::ranges::all_of(texts, [](const std::string& text) { return to_utf32(text).has_value(); });
  const size_t unit = is_text ? 4 : 1;
  std::vector<std::string> cells;
  size_t cell = unit;
  for (const std::string& text : texts) {
    cell = std::max(cell, cells.emplace_back(is_text ? *to_utf32(text) : text).size());
  }
  std::string content = write_header(fmt::format("{}{}", is_text ? 'U' : 'S', cell / unit), tensor.shape());
  for (const std::string& text : cells) content.append(text).append(cell - text.size(), '\0');
  return content;
}

}  // namespace

Array read_array(const Bytes& file) {
  const std::string_view content = file.view;
  expect(content.starts_with(kMagic), "expected a .npy or .npz file, got {}",
         content.empty() ? "an empty one" : "one that starts with \"" + printable(content.substr(0, 12)) + '"');
  const size_t start = content.substr(kMagic.size()).starts_with('\x01') ? 10 : 12;
  uint32_t length = 0;
  if (content.size() >= start) std::memcpy(&length, &content[8], start - 8);
  expect(content.size() >= start + length, "the array is cut short in its header");
  const std::string_view header = content.substr(start, length);

  const std::string_view quoted = field(header, "descr");
  expect(quoted[0] != '[', "an array of records cannot be used");
  const std::string_view type = quoted.substr(1, quoted.find(quoted[0], 1) - 1);
  Array array = read_elements(file, content.substr(start + length), type, parse_shape(field(header, "shape")));
  if (field(header, "fortran_order").starts_with("True") && array.tensor.size() > 0) {
    array.tensor = from_column_major(array.tensor);
  }
  return array;
}

DType stored_type(DType dtype) {
  if (!is_numeric(dtype) || code_of(dtype)) return dtype;
  if (is_float(dtype)) return DType::f32;
  return is_signed_integer(dtype) ? DType::i8 : DType::u8;
}

std::string write_array(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) return write_strings(tensor);
  expect(is_numeric(tensor.dtype()), "a .npy file cannot hold a {}", tensor.dtype());
  const DType dtype = stored_type(tensor.dtype());
  const Tensor stored = dtype == tensor.dtype() ? tensor : make_tensor(dtype, tensor.shape(), widen<double>(tensor));
  std::string content = write_header(*code_of(dtype), stored.shape());
  content.append(reinterpret_cast<const char*>(stored.data()), stored.bytes());
  return content;
}

}  // namespace ferrule::npy
