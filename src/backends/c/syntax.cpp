#include "backends/c/syntax.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/elements.h"
#include "core/text.h"

namespace ferrule::c {
namespace {

using Digits = std::array<char, 32>;

template <class Real>
std::string_view real_literal(Real value, Digits& digits) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "INFINITY" : "-INFINITY";
  char* end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::general).ptr;
  if (std::none_of(digits.begin(), end, [](char c) { return c == '.' || c == 'e'; })) end = std::copy_n(".0", 2, end);
  if (std::is_same_v<Real, float>) *end++ = 'f';
  return {digits.begin(), end};
}

bool is_in_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

DType bits_type(DType dtype) { return size_of(dtype) == 1 ? DType::u8 : DType::u16; }

}  // namespace

bool is_native(DType dtype) { return dtype == DType::boolean || bits_of(dtype) >= (is_float(dtype) ? 32 : 8); }

std::string type_name(DType dtype) {
  expect(is_numeric(dtype), "generated C has no tensors of {}", dtype);
  if (dtype == DType::f32) return "float";
  if (dtype == DType::f64) return "double";
  if (dtype == DType::boolean) return "bool";
  return fmt::format("{}_t", is_native(dtype) ? dtype : bits_type(dtype));
}

std::string kernel_name(std::string_view stem, DType dtype) {
  return fmt::format("fr_{}_{}", stem, replaced(type_name(dtype == DType::boolean ? DType::u8 : dtype), "_t", ""));
}

void for_each_literal(const Tensor& tensor, const std::function<void(std::string_view)>& take) {
  const DType dtype = tensor.dtype();
  if (!is_native(dtype)) return for_each_literal(Tensor::borrow(bits_type(dtype), tensor.shape(), tensor.data()), take);
  Digits digits;
  if (is_float(dtype)) {
    for (const double value : widen<double>(tensor))
      take(dtype == DType::f32 ? real_literal(static_cast<float>(value), digits) : real_literal(value, digits));
  } else if (dtype == DType::u32 || dtype == DType::u64) {
    for (const uint64_t value : widen<uint64_t>(tensor)) take(fmt::format("{:#x}", value));
  } else {
    for (const int64_t value : widen<int64_t>(tensor)) {
      const std::string_view text = {digits.begin(), std::to_chars(digits.begin(), digits.end(), value).ptr};
      take(value == INT64_MIN ? "INT64_MIN" : text);
    }
  }
}

std::string literal(const Tensor& scalar) {
  std::string text;
  for_each_literal(scalar, [&](std::string_view only) { text = only; });
  return text;
}

std::string literal(DType dtype, double value) { return literal(make_tensor<double>(dtype, {}, {value})); }

std::string call(std::string_view function, const Names& arguments) {
  return fmt::format("{}({})", function, join(arguments));
}

std::string plus(int64_t number) {
  return number == 0 ? "" : fmt::format(" {} {}", number < 0 ? '-' : '+', std::abs(number));
}

std::string as_identifier(std::string text) {
  std::ranges::replace_if(text, std::not_fn(is_in_word), '_');
  return text;
}

std::string comment(std::string_view text) {
  std::string safe(text);
  const auto is_risky = [](char c) { return c < ' ' || c > '~' || c == '*' || c == '?' || c == '\\'; };
  std::ranges::replace_if(safe, is_risky, '_');
  return fmt::format("/* {} */", safe);
}

std::vector<std::string_view> identifiers(std::string_view code) {
  std::vector<std::string_view> found;
  while (!code.empty()) {
    size_t length = std::ranges::find_if_not(code, is_in_word) - code.begin();
    if (length > 0 && (code[0] < '0' || code[0] > '9'))
      found.push_back(code.substr(0, length + (code.substr(length).starts_with('(') ? 1 : 0)));
    if (code.starts_with("/*")) length = code.find("*/");
    code.remove_prefix(std::max<size_t>(length, 1));
  }
  return found;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + separator.size()));
  }
  return parts;
}

std::string replaced(std::string text, std::string_view old, std::string_view fresh) {
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + fresh.size()))
    text.replace(at, old.size(), fresh);
  return text;
}

}  // namespace ferrule::c
