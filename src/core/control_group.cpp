#include "core/control_group.h"

#include <fstream>

namespace ferrule {

std::vector<std::string> control_groups() {
  std::vector<std::string> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    for (std::string group = line.substr(3) + "/"; !group.empty(); group.pop_back()) {
      if (group.ends_with('/')) folders.push_back("/sys/fs/cgroup" + group);
    }
  }
  return folders;
}

}  // namespace ferrule
