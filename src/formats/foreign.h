#pragma once

#include <string_view>

namespace ferrule {

/// Fails if a file is one that users mistake for a model, saying what it is and what to do. The path may be empty.
void refuse_foreign(std::string_view content, std::string_view path);

}  // namespace ferrule
