#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ferrule {

/// The items with a separator between them.
std::string join(const std::vector<std::string>& items, std::string_view separator = ", ");

/// The text with its ASCII letters in lower case.
std::string lowercase(std::string_view text);

/// Arbitrary bytes for a message: all but printable ASCII are escaped.
std::string printable(std::string_view bytes);

}  // namespace ferrule
