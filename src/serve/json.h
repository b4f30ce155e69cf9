#pragma once

#include <nlohmann/json.hpp>

namespace ferrule::serve {

using Json = nlohmann::json;

/// Parses the JSON of an inference request, within limits on its nesting and on its values outside tensors. The `data`
/// of each input comes back flat, and beside it `nesting` lists the lengths of the arrays that held it.
Json parse_request(std::string_view text);

}  // namespace ferrule::serve
