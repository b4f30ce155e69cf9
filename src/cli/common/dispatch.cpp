#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>

#include "cli/common/command.h"
#include "core/check.h"
#include "core/text.h"

namespace ferrule::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

void declare(CLI::App& app, const Parameter& parameter) {
  const auto add = [&]<class T>(T* target) {
    if constexpr (std::is_same_v<T, bool>) {
      return app.add_flag(parameter.names, *target, parameter.help);
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      // CLI11 would split a value in brackets, and take a later positional argument for one more value.
      const auto append = [target](const std::string& value) { target->push_back(value); };
      const bool is_positional = !parameter.names.starts_with('-');
      return app.add_option(parameter.names, CLI::callback_t(), parameter.help)
          ->allow_extra_args(is_positional)
          ->take_all()
          ->each(append);
    } else {
      return app.add_option(parameter.names, *target, parameter.help);
    }
  };
  std::visit(add, parameter.target)->type_name(parameter.value)->required(parameter.is_required);
}

int complain(std::string_view message, int status) {
  std::fputs(fmt::format("ferrule: {}\n", message).c_str(), stderr);
  return status;
}

int parse_and_run(Commands commands, int count, char** arguments) {
  CLI::App app("Runs trained neural networks from the files that they are already in.", "ferrule");
  app.set_version_flag("--version", fmt::format("ferrule {}", version()));
  app.require_subcommand(0, 1);
  std::vector<std::string> names;
  for (const auto& command : commands) {
    names.push_back(command->name);
    CLI::App& parser = *app.add_subcommand(command->name, command->summary);
    if (command->parameters.empty()) parser.allow_extras()->set_help_flag();
    // The parser's time grows with the square of the options, so it gets only those of a command that is named.
    if (std::ranges::count(arguments + 1, arguments + count, command->name) == 0) continue;
    for (const Parameter& parameter : command->parameters) declare(parser, parameter);
  }
  if (count > 1 && arguments[1][0] != '-' && std::ranges::count(names, arguments[1]) == 0) {
    throw UsageError(fmt::format("expected a command ({}), got \"{}\"", join(names), printable(arguments[1])));
  }
  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  for (const auto& command : commands) {
    if (app.got_subcommand(command->name)) return command->run();
  }
  std::fputs(app.help().c_str(), stderr);
  return kWrongCall;
}

}  // namespace

int dispatch(Commands commands, int count, char** arguments) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file that passes the size limit is then an error that cleans up after itself.
  try {
    const int status = parse_and_run(commands, count, arguments);
    return std::fflush(stdout) == 0 && !std::ferror(stdout) ? status : complain("cannot write the results", kFailure);
  } catch (const UsageError& error) {
    return complain(fmt::format("{} (see --help)", error.what()), kWrongCall);
  } catch (const std::bad_alloc&) {
    return complain("out of memory", kFailure);
  } catch (const std::exception& error) {
    return complain(error.what(), kFailure);
  }
}

}  // namespace ferrule::cli
