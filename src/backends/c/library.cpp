#include "backends/c/library.h"

#include <algorithm>
#include <map>

#include "backends/c/syntax.h"

namespace ferrule::c {
namespace {

constexpr std::string_view kKernels =
#include <c_kernels.inc>
    ;

/// A paragraph defines the first of our functions that it names, or else the first type, or else the first macro.
std::map<std::string_view, std::string_view> paragraphs_by_name() {
  const auto rank = [](std::string_view name) {
    return name.starts_with("fr_") ? (name.ends_with('(') ? 0 : 1) : name.starts_with("FR_") ? 2 : 3;
  };
  std::map<std::string_view, std::string_view> paragraphs;
  for (const std::string_view paragraph : split(kKernels, "\n\n")) {
    const std::vector<std::string_view> names = identifiers(paragraph);
    const auto name = std::ranges::min_element(names, {}, rank);
    if (name != names.end() && rank(*name) < 3) paragraphs[name->substr(0, name->find('('))] = paragraph;
  }
  return paragraphs;
}

}  // namespace

std::optional<std::string> kernel_source(std::string_view name) {
  static const std::map<std::string_view, std::string_view> paragraphs = paragraphs_by_name();
  if (paragraphs.contains(name)) return std::string(paragraphs.at(name));
  const size_t last = name.rfind('_') + 1;
  const auto generic = paragraphs.find(fmt::format("{}T", name.substr(0, last)));
  if (generic == paragraphs.end()) return std::nullopt;
  const std::string_view suffix = name.substr(last);
  const std::string type = fmt::format("{}{}", suffix, suffix.find("int") == std::string::npos ? "" : "_t");
  return replaced(replaced(std::string(generic->second), "fr_T", type), "_T", name.substr(last - 1));
}

}  // namespace ferrule::c
