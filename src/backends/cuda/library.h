#pragma once

#include <string>

namespace ferrule::cuda {

/// One of NVIDIA's shared libraries. It is never unloaded, since its threads may outlive any model.
class Library {
 public:
  /// Looks in the folders of FERRULE_CUDA_LIBRARIES if that is set, and else in the system and in NVIDIA's pip
  /// packages. The error says what to do with `remedy`.
  Library(std::string file, std::string_view remedy);

  void* find(const char* symbol) const;

 private:
  std::string file_;
  void* handle_ = nullptr;
};

}  // namespace ferrule::cuda

// Declares a member that points to a function of the `library` beside it. NVIDIA's headers map a name to its current
// version with a macro, so the name is expanded before it is quoted.
#define FERRULE_QUOTE(name) #name
#define FERRULE_IMPORT(name) \
  decltype(&::name) const name = reinterpret_cast<decltype(&::name)>(library.find(FERRULE_QUOTE(name)))
