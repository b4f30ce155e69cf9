#include "backends/cuda/library.h"

#include <dlfcn.h>
#include <glob.h>
#include <sys/auxv.h>

#include <cstdlib>
#include <sstream>

#include "core/check.h"

namespace ferrule::cuda {
namespace {

std::vector<std::string> folders_in(const char* variable) {
  const char* value = std::getenv(variable);
  std::istringstream list(value != nullptr ? value : "");
  std::vector<std::string> folders;
  for (std::string folder; std::getline(list, folder, ':');) {
    if (folder.starts_with('/')) folders.push_back(folder);
  }
  return folders;
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

/// The bare name comes first, so that a copy that the process has loaded already is the one that is used.
std::vector<std::string> candidates(const std::string& file) {
  std::vector<std::string> paths;
  for (const std::string& folder : folders_in("FERRULE_CUDA_LIBRARIES"))
    paths.push_back(fmt::format("{}/{}", folder, file));
  if (!paths.empty()) return paths;
  paths.push_back(file);

  Dl_info plugin = {};
  dladdr(reinterpret_cast<void*>(&candidates), &plugin);
  std::vector<std::string> patterns = {folder_of(plugin.dli_fname) + "/../nvidia/*/lib"};
  std::vector<std::string> programs = folders_in("PATH");
  programs.insert(programs.begin(), folder_of(reinterpret_cast<const char*>(getauxval(AT_EXECFN))));
  for (const std::string& folder : programs) patterns.push_back(folder + "/../lib/python3*/*-packages/nvidia/*/lib");
  for (const std::string& folder : folders_in("CUDA_HOME")) patterns.push_back(folder + "/lib64");
  patterns.emplace_back("/usr/local/cuda/lib64");
  for (const std::string& pattern : patterns) {
    glob_t found = {};
    if (glob(fmt::format("{}/{}", pattern, file).c_str(), 0, nullptr, &found) == 0) {
      paths.insert(paths.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    }
    globfree(&found);
  }
  return paths;
}

}  // namespace

Library::Library(std::string file, std::string_view remedy) : file_(std::move(file)) {
  std::string cause;
  for (const std::string& path : candidates(file_)) {
    handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    cause = dlerror();
  }
  fail(R"(the device "cuda" needs {}: {} ({}))", file_, remedy, cause);
}

void* Library::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  expect(address != nullptr, "{} is too old: it has no {}", file_, symbol);
  return address;
}

}  // namespace ferrule::cuda
