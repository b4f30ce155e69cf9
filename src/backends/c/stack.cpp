#include "backends/c/stack.h"

#include <algorithm>
#include <set>

#include "core/sizes.h"

namespace ferrule::c {
namespace {

/// What the library takes below a caller: for memory, division and floating point without hardware; for <math.h>; and
/// for the functions there that reduce a huge angle exactly.
constexpr int64_t kRuntimeBytes = 96;
constexpr int64_t kMathBytes = 320;
constexpr int64_t kTrigonometryBytes = 1024;

constexpr int64_t kSavedRegisterBytes = 48;

bool is_among(std::string_view word, std::string_view list) { return std::ranges::count(split(list, " "), word) > 0; }

int64_t library_bytes(const Unit& unit, const Definition& definition) {
  int64_t bytes = kRuntimeBytes;
  for (std::string_view word : identifiers(definition.text)) {
    if (!unit.uses_floats() || !word.ends_with('(') || word.find('_') != std::string::npos) continue;
    word.remove_suffix(word.ends_with("f(") ? 2 : 1);
    if (!word.starts_with("mem"))
      bytes = std::max(bytes, is_among(word, "sin cos tan") ? kTrigonometryBytes : kMathBytes);
  }
  return bytes;
}

/// A word for each name that may be a variable, and more wherever a wide type or one of our structures is named.
int64_t estimated_frame(const Definition& definition) {
  std::set<std::string_view> variables;
  int64_t bytes = kSavedRegisterBytes;
  for (const std::string_view word : identifiers(definition.text)) {
    if (word.ends_with("64_t") || word == "double") bytes += 4;
    const bool is_structure = word.starts_with("fr_") && !word.ends_with('(');
    if (word.ends_with('(') || word.ends_with("_t") || word.starts_with("FR_") ||
        is_among(word, "static inline const void bool int float double for if else while do return enum case break"))
      continue;
    if (variables.insert(word).second) bytes += is_structure ? 64 : 4;
  }
  return round_up(bytes, 8);
}

}  // namespace

int64_t stack_bound(const Unit& unit, const std::string& function, const Frames* frames) {
  std::map<std::string, int64_t> known;
  const std::function<int64_t(const std::string&)> depth = [&](const std::string& name) -> int64_t {
    const Definition& definition = unit.definition(name);
    if (definition.text.find(name + "(") == std::string::npos) return 0;  // A type or a macro.
    if (known.contains(name)) return known[name];
    int64_t below = library_bytes(unit, definition);
    for (const std::string& used : definition.uses) below = std::max(below, depth(used));
    const int64_t own = frames == nullptr ? estimated_frame(definition) : frames->contains(name) ? frames->at(name) : 0;
    return known[name] = own + below;
  };
  return depth(function);
}

}  // namespace ferrule::c
