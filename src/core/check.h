#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/error.h"

namespace ferrule {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args arguments);

/// Throws an `Error` that states only its cause: callers further out add the node and the file.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... arguments) {
  throw_error(format, fmt::make_format_args(arguments...));
}

/// Fails unless the condition holds.
template <class... Args>
void expect(bool condition, fmt::format_string<Args...> format, Args&&... arguments) {
  if (!condition) [[unlikely]] {
    throw_error(format, fmt::make_format_args(arguments...));
  }
}

/// Runs `work`, and puts what `describe` returns in front of any error from it.
template <class Describe, class Work>
decltype(auto) with_context(const Describe& describe, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", describe(), error.what());
  }
}

/// Sums and products of sizes, which fail where they would overflow.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);

std::string to_string(const std::vector<int64_t>& list);
std::string to_string(const std::vector<int>& list);

/// A base for the `fmt::formatter` of any type that has a `to_string`.
struct FormatAsString {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

}  // namespace ferrule

template <>
struct fmt::formatter<std::vector<int64_t>> : ferrule::FormatAsString {};
template <>
struct fmt::formatter<std::vector<int>> : ferrule::FormatAsString {};
