#include "core/numbers.h"

#include <algorithm>
#include <sstream>

namespace ferrule {

std::optional<std::vector<double>> parse_numbers(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  std::vector<double> numbers;
  while (!(stream >> std::ws).eof()) {
    if (!(stream >> numbers.emplace_back())) return std::nullopt;
  }
  return numbers;
}

}  // namespace ferrule
