#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "backends/cuda/host/entry.h"
#include "ir/rewriter.h"

namespace ferrule::cuda {
namespace {

Graph lower_unshared(const Graph& graph) {
  return lower(graph, [](const Node& node) { return SharedOperators::identify(node.op).attributes != nullptr; });
}

constexpr Engine kEngine = {lower_unshared, SharedOperators::identify};

/// The plug-in lies beside the library, the Python module or the command, or in the command's ../lib.
std::string plugin_path() {
  constexpr const char* kName = "libferrule_cuda.so";
  if (const char* path = std::getenv("FERRULE_CUDA_PLUGIN")) return path;
  Dl_info module = {};
  dladdr(&kEngine, &module);
  for (const char* file : {module.dli_fname, "/proc/self/exe"}) {
    const std::unique_ptr<char, void (*)(void*)> real(realpath(file, nullptr), std::free);
    const std::string_view own = real ? real.get() : "";
    for (const char* folder : {"", "../lib/"}) {
      std::string path = fmt::format("{}/{}{}", own.substr(0, own.rfind('/')), folder, kName);
      if (real && access(path.c_str(), F_OK) == 0) return path;
    }
  }
  return kName;
}

const Entry& entry() {
  const std::string path = plugin_path();
  void* plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) {
    fail(R"(the device "cuda" is not available without its plug-in, which -DFERRULE_CUDA=ON builds ({}))", dlerror());
  }
  const auto* found = static_cast<const Entry*>(dlsym(plugin, "ferrule_cuda_entry"));
  expect(found != nullptr && std::string_view(found->version) == FERRULE_VERSION,
         "{} is not the CUDA plug-in of Ferrule " FERRULE_VERSION, path);
  return *found;
}

}  // namespace

std::unique_ptr<Backend> open_backend(const Settings& settings) { return entry().open_backend(kEngine, settings); }

std::vector<std::string> host_steps(const Graph& graph, const Settings& settings) {
  return entry().host_steps(kEngine, graph, settings);
}

}  // namespace ferrule::cuda
