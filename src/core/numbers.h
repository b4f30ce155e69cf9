#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ferrule {

/// Finite numbers with commas or spaces between them, or none if the text is anything else.
std::optional<std::vector<double>> parse_numbers(std::string text);

}  // namespace ferrule
