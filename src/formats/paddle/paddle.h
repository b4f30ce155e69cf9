#pragma once

#include "formats/model_file.h"

namespace ferrule::paddle {

/// Whether the content starts like a program of either form: a `ProgramDesc`, or PIR's JSON.
bool recognizes(std::string_view content);

std::unique_ptr<ModelFile> open(const Origin& origin);

inline constexpr Format kFormat = {"Paddle", recognizes, open};

}  // namespace ferrule::paddle
