#pragma once

#include <functional>
#include <variant>

#include "ferrule/model.h"

namespace ferrule::cli {

/// The command was called wrongly, which has an exit status of its own.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An option or a positional argument. Commands declare them as data, so only main.cpp compiles the parser.
struct Parameter {
  std::string names;  ///< Such as "-o,--out", or "MODEL" for a positional argument.
  std::variant<bool*, int*, double*, std::string*, std::vector<std::string>*> target;
  std::string value;  ///< What the help calls the value.
  std::string help;
  bool is_required = false;
};

using Parameters = std::vector<Parameter>;

/// A subcommand of `ferrule`. The targets of its parameters are its own members.
class Command {
 public:
  virtual ~Command() = default;

  std::string name;
  std::string summary;
  Parameters parameters;

  /// Runs once the parameters are parsed, and returns the exit status.
  virtual int run() = 0;

 protected:
  Command(std::string name, std::string summary) : name(std::move(name)), summary(std::move(summary)) {}
  void add(const Parameters& more) { parameters.insert(parameters.end(), more.begin(), more.end()); }
};

std::unique_ptr<Command> run_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> verify_command();
std::unique_ptr<Command> convert_command();
std::unique_ptr<Command> serve_command();
std::unique_ptr<Command> quantize_command();
std::unique_ptr<Command> predict_command();

}  // namespace ferrule::cli
