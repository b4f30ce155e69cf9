#pragma once

#include <string_view>

namespace ferrule::cli {

/// Draws a bar on a terminal, and otherwise writes one line for each pass.
void show_progress(std::string_view pass, size_t done, size_t total);

/// Takes an unfinished bar off the terminal, to make room for a line of text.
void clear_progress();

}  // namespace ferrule::cli
