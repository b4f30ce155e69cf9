#include "backends/c/unit.h"

#include <algorithm>
#include <array>
#include <utility>

#include "backends/c/library.h"

namespace ferrule::c {
namespace {

std::string indented(std::string_view body) {
  std::string text;
  size_t depth = 1;
  for (const std::string_view line : split(body, "\n")) {
    if (line.starts_with('}')) --depth;
    text += fmt::format("{}{}\n", std::string(2 * depth, ' '), line);
    if (line.ends_with('{')) ++depth;
  }
  return text;
}

/// A large network has millions of these, so they are written in place.
std::string elements_of(const Tensor& tensor) {
  constexpr ptrdiff_t kLineWidth = 100;
  constexpr size_t kRoom = 64;
  std::string text;
  text.reserve(5 * tensor.bytes());
  std::array<char, kLineWidth + kRoom> line = {'\n', ' '};
  char* const start = &line[2];
  char* end = start;
  for_each_literal(tensor, [&](std::string_view element) {
    if (end - start >= kLineWidth) text.append(line.data(), std::exchange(end, start) - line.data());
    *end++ = ' ';
    end = std::ranges::copy(element, end).out;
    *end++ = ',';
  });
  text.append(line.data(), end - line.data());
  return text;
}

}  // namespace

std::string Unit::constant(std::string_view stem, const Tensor& tensor) {
  const std::string type = type_name(tensor.dtype());
  std::string& name = names_[(type + " ").append(reinterpret_cast<const char*>(tensor.data()), tensor.bytes())];
  if (name.empty()) {
    const int64_t count = std::max<int64_t>(tensor.size(), 1);
    name = fmt::format("{}_{}", stem, ++stem_counts_[std::string(stem)]);
    constants_.push_back(fmt::format("static const {} {}[{}] = {{", type, name, count));
    constants_.push_back(tensor.size() == 0 ? "0" : elements_of(tensor));
    constants_.emplace_back("\n};\n\n");
    constant_bytes_ += count * static_cast<int64_t>(size_of(tensor.dtype()));
  }
  return name;
}

std::string Unit::function(std::string_view result, std::string_view stem, std::string_view note,
                           const std::string& parameters, const std::string& body) {
  const std::string rest = fmt::format("({}) {{\n{}}}", parameters.empty() ? "void" : parameters, indented(body));
  std::string& name = names_[rest];
  if (name.empty()) {
    name = fmt::format("{}_{}", stem, ++stem_counts_[std::string(stem)]);
    const std::string text = fmt::format("{} {}{}", result, name, rest);
    define(name, text);
    functions_ += fmt::format("{}\n{}\n\n", comment(note), text);
  }
  return name;
}

void Unit::define(const std::string& name, const std::string& text) {
  Definition& definition = definitions_[name] = {text, {}};
  for (const std::string_view word : identifiers(text)) {
    const std::string used(word.substr(0, word.find('(')));
    uses_floats_ |= used == "float" || used == "double";
    if (used == name || std::ranges::count(definition.uses, used) > 0) continue;
    if (const auto source = definitions_.contains(used) ? std::nullopt : kernel_source(used)) {
      define(used, *source);
      kernels_ += *source + "\n\n";
    }
    if (definitions_.contains(used)) definition.uses.push_back(used);
  }
}

size_t Unit::counter(const void* generator, uint64_t start) {
  const auto [entry, is_new] = generators_.try_emplace(generator, counters_.size());
  if (is_new) counters_.push_back(start);
  return entry->second;
}

std::string Unit::text(std::string_view head, std::string_view tail) const {
  std::vector<std::string_view> pieces = {
      head,
      "#include <limits.h>\n",
      uses_floats_ ? "#include <math.h>\n" : "",
      "#include <stdbool.h>\n#include <stdint.h>\n#include <string.h>\n\n"
      "#if INT_MAX < INT32_MAX\n#error \"This file needs an int of 32 bits\"\n#endif\n\n/* ---- Kernels ---- */\n\n",
      kernels_,
      "/* ---- Constants ---- */\n\n"};
  pieces.insert(pieces.end(), constants_.begin(), constants_.end());
  pieces.insert(pieces.end(), {"/* ---- The network ---- */\n\n", functions_, tail});
  size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  std::string text;
  text.reserve(size);
  for (const std::string_view piece : pieces) text += piece;
  return text;
}

}  // namespace ferrule::c
