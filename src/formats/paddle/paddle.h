#pragma once

#include "formats/model_file.h"

namespace ferrule::paddle {

/// Programs of either form: a `ProgramDesc`, or PIR's JSON.
extern const Format kFormat;

}  // namespace ferrule::paddle
