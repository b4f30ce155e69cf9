#pragma once

#include "cli/common/command.h"

namespace ferrule::cli {

std::unique_ptr<Command> run_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> verify_command();
std::unique_ptr<Command> convert_command();
std::unique_ptr<Command> quantize_command();
std::unique_ptr<Command> predict_command();

}  // namespace ferrule::cli
