#pragma once

#include <cstdlib>
#include <filesystem>

#include "backends/cuda/host/plugin.h"
#include "support/cases.h"

namespace ferrule::testing {

/// Sets a variable of the environment for as long as it lives.
class Variable {
 public:
  Variable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

/// Each test starts with an empty cache of kernels.
class CardTest : public ::testing::Test {
 protected:
  ~CardTest() override { std::filesystem::remove_all(folder); }

  static Tensors run_on(const Executable& program, const Tensors& inputs, std::vector<StepTime>* profile = nullptr) {
    Context context{.profile = profile};
    Tensors outputs;
    program.run(inputs, outputs, context);
    return outputs;
  }

  static std::string new_folder() {
    std::string path = std::filesystem::temp_directory_path() / "ferrule-XXXXXX";
    return mkdtemp(path.data());
  }

  std::string folder = new_folder();
  Variable cache{"XDG_CACHE_HOME", folder};
};

}  // namespace ferrule::testing
