#pragma once

#include <functional>
#include <span>
#include <variant>

#include "ferrule/model.h"

namespace ferrule::cli {

/// The command was called wrongly, which has an exit status of its own.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An option or a positional argument. Commands declare them as data, so only dispatch.cpp compiles the parser.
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
  Parameters parameters;  ///< With none, it is run whatever its arguments.

  /// Runs once the parameters are parsed, and returns the exit status.
  virtual int run() = 0;

 protected:
  Command(std::string name, std::string summary) : name(std::move(name)), summary(std::move(summary)) {}
  void add(const Parameters& more) { parameters.insert(parameters.end(), more.begin(), more.end()); }
};

/// The two programs describe `serve` alike.
constexpr const char* kServeSummary = "Serve models over HTTP, by the Open Inference Protocol";

using Commands = std::span<const std::unique_ptr<Command>>;

/// Runs the command that a program's arguments name, reports its failure if it fails, and returns the exit status.
int dispatch(Commands commands, int count, char** arguments);

}  // namespace ferrule::cli
