#include "serve/refusal.h"

#include "core/text.h"

namespace ferrule::serve {

std::string in_quotes(std::string_view text) {
  constexpr size_t kMostShown = 100;
  return fmt::format("\"{}{}\"", printable(text.substr(0, kMostShown)), text.size() > kMostShown ? "..." : "");
}

}  // namespace ferrule::serve
