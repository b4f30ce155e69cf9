#pragma once

#include <string_view>

namespace ferrule::fuzz {

/// How the inputs of a target are encoded, which tells how to change them without breaking them.
enum class Encoding : uint8_t { protobuf, flatbuffer, text };

/// A parser, with whatever uses its result. It may throw an `Error`, and must do nothing worse.
struct Target {
  std::string_view name;
  Encoding encoding;
  void (*run)(std::string_view input);
};

/// Divides an input into a graph and its weights, or a request's JSON and its binary tensors. seeds.py writes it too.
constexpr std::string_view kDivider = "\n#second part\n";

/// Fails if there is none of that name.
const Target& find_target(std::string_view name);

}  // namespace ferrule::fuzz
