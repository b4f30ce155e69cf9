#pragma once

#include <string>
#include <vector>

namespace ferrule {

/// The folders of the process's control group and of those above it, each with a final slash. They hold a container's
/// limits.
std::vector<std::string> control_groups();

}  // namespace ferrule
