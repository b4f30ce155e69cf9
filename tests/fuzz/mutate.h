#pragma once

#include <string>

#include "targets.h"

namespace ferrule::fuzz {

/// Changes one number, name or field of the input's first part and keeps the rest well formed, which changes to raw
/// bytes seldom do.
std::string mutate(std::string_view input, Encoding encoding, unsigned seed);

}  // namespace ferrule::fuzz
