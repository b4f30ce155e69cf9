#pragma once

#include <nlohmann/json_fwd.hpp>

#include "ferrule/model.h"

// What the commands print. Results go to standard output, and notes to standard error.
namespace ferrule::cli {

using Json = nlohmann::ordered_json;

void print(std::string_view line);
void note(std::string_view line);

std::string to_text(const Json& json);

/// A number; or "NaN", "Infinity" or "-Infinity", which JSON lacks.
Json json_number(double value);

/// The name, type and shape. An open size is its name, and what is unknown is null.
Json to_json(const TensorInfo& info);

/// Prints rows in columns, each aligned as its letter in `alignment` says: l or r.
void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment,
                 std::string_view indent = "");

/// Three digits and a unit with its prefix, such as "1.25 MB" or "310 us".
std::string with_unit(double value, std::string_view unit);

}  // namespace ferrule::cli
