#pragma once

#include <optional>
#include <string>

namespace ferrule::c {

/// The paragraph of the C files in `kernels/` that defines a name, if one does.
std::optional<std::string> kernel_source(std::string_view name);

}  // namespace ferrule::c
