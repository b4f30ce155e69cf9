#include "backends/cuda/kernel_cache.h"

#include <nvrtc.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/output_file.h"
#include "core/text.h"

namespace ferrule::cuda {
namespace {

constexpr std::string_view kPrelude =
#include "cuda_kernels.inc"
    ;

struct Nvrtc {
  Library library{fmt::format("libnvrtc.so.{}", CUDA_VERSION / 1000),
                  "install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc`"};
  FERRULE_IMPORT(nvrtcGetErrorString);
  FERRULE_IMPORT(nvrtcCreateProgram);
  FERRULE_IMPORT(nvrtcDestroyProgram);
  FERRULE_IMPORT(nvrtcCompileProgram);
  FERRULE_IMPORT(nvrtcGetProgramLogSize);
  FERRULE_IMPORT(nvrtcGetProgramLog);
  FERRULE_IMPORT(nvrtcGetCUBINSize);
  FERRULE_IMPORT(nvrtcGetCUBIN);
};

std::string to_machine_code(const std::string& text, const std::vector<std::string>& options) {
  constexpr size_t kLongestLog = 2000;
  const Nvrtc nvrtc;
  nvrtcProgram program = nullptr;
  std::string log;
  const auto check = [&](nvrtcResult result) {
    if (result != NVRTC_SUCCESS)
      fail("NVRTC failed: {}\n{}", nvrtc.nvrtcGetErrorString(result), log.substr(0, kLongestLog));
  };
  check(nvrtc.nvrtcCreateProgram(&program, text.c_str(), "ferrule.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(nvrtc.nvrtcDestroyProgram)> owner(&program, nvrtc.nvrtcDestroyProgram);
  std::vector<const char*> words;
  for (const std::string& option : options) words.push_back(option.c_str());
  const nvrtcResult compiled = nvrtc.nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
  size_t size = 0;
  check(nvrtc.nvrtcGetProgramLogSize(program, &size));
  log.resize(size);
  check(nvrtc.nvrtcGetProgramLog(program, log.data()));
  check(compiled);
  check(nvrtc.nvrtcGetCUBINSize(program, &size));
  std::string code(size, 0);
  check(nvrtc.nvrtcGetCUBIN(program, code.data()));
  return code;
}

/// Empty if the user has no folder for caches.
std::filesystem::path cache_folder() {
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", ""), {"HOME", ".cache"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && folder[0] == '/') return std::filesystem::path(folder) / below / "ferrule/cuda";
  }
  return {};
}

/// A file starts with the digest of the rest, so a damaged one is only compiled again.
std::string cached(const std::string& key, const std::function<std::string()>& make) {
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return make();
  const std::string content = (std::ostringstream() << std::ifstream(folder / key, std::ios::binary).rdbuf()).str();
  std::string code = content.substr(std::min(key.size(), content.size()));
  if (content.starts_with(digest(code))) return code;
  code = make();
  try {
    std::filesystem::create_directories(folder);
    write_file(folder / key, {digest(code), code});
  } catch (const std::runtime_error&) {
    return code;  // A cache that cannot be written costs only time.
  }
  return code;
}

}  // namespace

Work KernelCache::add(Launch launch, int64_t step) {
  const auto [entry, is_new] = functions_.try_emplace(std::move(launch.text));
  if (is_new) pending_.push_back(&*entry);
  launch.arguments.insert(launch.arguments.end(), {reinterpret_cast<int64_t>(&card_.status()), step});
  return [this, &function = entry->second, launch = std::move(launch)]() mutable {
    std::vector<void*> places;  // A 32-bit parameter takes the low half of its argument.
    for (int64_t& argument : launch.arguments) places.push_back(&argument);
    card_.check(card_.driver.cuLaunchKernel(function, launch.blocks, 1, 1, launch.threads, 1, 1, 0, card_.stream(),
                                            places.data(), nullptr),
                "launching a kernel");
  };
}

void KernelCache::compile() {
  if (pending_.empty()) return;
  std::string text(kPrelude);
  for (size_t i = 0; i < pending_.size(); ++i) {
    text += fmt::format("#define KERNEL kernel{}\n{}#undef KERNEL\n", i, pending_[i]->first);
  }
  const std::vector<std::string> options = {fmt::format("--gpu-architecture=sm_{}", card_.architecture), "--std=c++17",
                                            "--device-as-default-execution-space", "--fmad=false",
                                            "--disable-warnings"};
  const std::string key = digest(fmt::format("{} {} {} {}", card_.name, CUDA_VERSION, join(options), text));
  const std::string code = cached(key, [&] { return to_machine_code(text, options); });
  CUmodule module = nullptr;
  card_.check(card_.driver.cuModuleLoadData(&module, code.data()), "loading the kernels");
  modules_.push_back(card_.own(module, card_.driver.cuModuleUnload));
  for (size_t i = 0; i < pending_.size(); ++i) {
    card_.check(card_.driver.cuModuleGetFunction(&pending_[i]->second, module, fmt::format("kernel{}", i).c_str()),
                "loading a kernel");
  }
  pending_.clear();
}

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace ferrule::cuda
