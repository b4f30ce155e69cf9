#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "cli/commands.h"
#include "core/check.h"

namespace ferrule::cli {
namespace {

/// Stands for a command that the build leaves out, and says so.
class LeftOut final : public Command {
 public:
  LeftOut(std::string name, std::string_view option)
      : Command(std::move(name), fmt::format("Left out of this build ({}=OFF)", option)), option_(option) {}

  int run() override { fail("this build of Ferrule leaves out `{}` ({}=OFF)", name, option_); }

 private:
  std::string_view option_;
};

/// Becomes the server, a program of its own: loading its HTTP library takes longer than most commands do.
class HandOver final : public Command {
 public:
  explicit HandOver(char** arguments) : Command("serve", kServeSummary), arguments_(arguments) {}

  int run() override {
    const std::string path = std::filesystem::read_symlink("/proc/self/exe").replace_filename("ferrule-serve");
    execv(path.c_str(), arguments_);
    fail("cannot start {}, which belongs beside this program: {}", path, std::strerror(errno));
  }

 private:
  char** arguments_;
};

std::unique_ptr<Command> serve_command(char** arguments) { return std::make_unique<HandOver>(arguments); }

}  // namespace
}  // namespace ferrule::cli

int main(int count, char** arguments) {
  using namespace ferrule::cli;
  const std::unique_ptr<Command> commands[] = {
      run_command(),
      inspect_command(),
      bench_command(),
      verify_command(),
      convert_command(),
      quantize_command(),
      FERRULE_TASKS ? predict_command() : std::make_unique<LeftOut>("predict", "FERRULE_TASKS"),
      FERRULE_SERVER ? serve_command(arguments) : std::make_unique<LeftOut>("serve", "FERRULE_SERVER"),
  };
  return dispatch(commands, count, arguments);
}
