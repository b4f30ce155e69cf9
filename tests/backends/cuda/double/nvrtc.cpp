// Compiles the kernels for the host. Where FERRULE_DOUBLE_NVRTC names the real library, that must compile them too.
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "double.h"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier)
  std::string text;
  std::string log;
  std::string image;
};

namespace {

std::string content_of(const std::string& path) { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

bool compile_for_card(_nvrtcProgram& program, const char* path, int count, const char* const* options) {
  void* library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND * (dlsym(RTLD_DEFAULT, "__asan_init") == nullptr));
  ferrule::testing::require(library != nullptr, "FERRULE_DOUBLE_NVRTC names no library");
#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))
  nvrtcProgram real = nullptr;
  REAL(nvrtcCreateProgram)(&real, program.text.c_str(), "kernels.cu", 0, nullptr, nullptr);
  size_t bytes = 0;
  const bool is_compiled = REAL(nvrtcCompileProgram)(real, count, options) == NVRTC_SUCCESS &&
                           REAL(nvrtcGetCUBINSize)(real, &bytes) == NVRTC_SUCCESS && bytes > 0;
  REAL(nvrtcGetProgramLogSize)(real, &bytes);
  program.log.resize(bytes);
  REAL(nvrtcGetProgramLog)(real, program.log.data());
  REAL(nvrtcDestroyProgram)(&real);
  return is_compiled;
}

/// For each kernel, a `CUfunc_st`.
std::string entries_for(const std::string& text) {
  std::ostringstream entries;
  std::istringstream lines(text);
  std::string name;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("#define KERNEL ")) name = line.substr(line.rfind(' ') + 1);
    if (!line.starts_with("extern \"C\" __global__")) continue;
    const auto parameters = std::ranges::count(line, ',') + 1;
    entries << "extern \"C\" Entry " << name << "_entry; Entry " << name << "_entry = {[](void** places) { " << name
            << "(";
    for (int i = 0; i < parameters; ++i) entries << (i > 0 ? ", " : "") << "Argument{places[" << i << "]}";
    entries << "); }, " << parameters << ", " << std::stoi(line.substr(line.find('(') + 1)) << "};\n";
  }
  return "struct Entry { void (*run)(void**); unsigned parameters, most_threads; };\n" + entries.str();
}

bool compile_for_host(_nvrtcProgram& program) {
  std::string folder = std::filesystem::temp_directory_path() / "ferrule-XXXXXX";
  ferrule::testing::require(mkdtemp(folder.data()) != nullptr, "there is no temporary folder");
  std::ofstream(folder + "/kernels.cpp") << program.text << entries_for(program.text);
  const char* flags = std::getenv("FERRULE_DOUBLE_FLAGS");
  const std::string command = "cd '" + folder + "' && " FERRULE_DOUBLE_COMPILE " " + (flags != nullptr ? flags : "") +
                              " kernels.cpp -o kernels.so 2>log";
  const bool is_compiled = std::system(command.c_str()) == 0;
  program.log = content_of(folder + "/log");
  const std::string library = content_of(folder + "/kernels.so");
  const size_t bytes = library.size();
  program.image = std::string(reinterpret_cast<const char*>(&bytes), sizeof bytes) + library;
  std::filesystem::remove_all(folder);
  return is_compiled;
}

}  // namespace

const char* nvrtcGetErrorString(nvrtcResult) { return "the kernels do not compile"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* text, const char*, int, const char* const*,
                               const char* const*) {
  *program = new _nvrtcProgram{text};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  const char* real = std::getenv("FERRULE_DOUBLE_NVRTC");
  const bool suits_card = real == nullptr || compile_for_card(*program, real, count, options);
  return suits_card && compile_for_host(*program) ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* bytes) {
  *bytes = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::copy_n(program->log.c_str(), program->log.size() + 1, log);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* bytes) {
  *bytes = program->image.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  std::ranges::copy(program->image, image);
  return NVRTC_SUCCESS;
}
