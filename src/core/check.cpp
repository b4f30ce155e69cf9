#include "core/check.h"

#include <fmt/format.h>

namespace ferrule {

void throw_error(fmt::string_view format, fmt::format_args arguments) { throw Error(fmt::vformat(format, arguments)); }

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  expect(!__builtin_add_overflow(a, b, &sum), "a size overflows 64 bits: {} + {}", a, b);
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  expect(!__builtin_mul_overflow(a, b, &product), "a size overflows 64 bits: {} x {}", a, b);
  return product;
}

std::string to_string(const std::vector<int64_t>& list) {
  std::string text;
  for (const int64_t item : list) text += fmt::format("{}{}", text.empty() ? "" : ",", item);
  return "[" + text + "]";
}

std::string to_string(const std::vector<int>& list) {
  return to_string(std::vector<int64_t>(list.begin(), list.end()));
}

}  // namespace ferrule
