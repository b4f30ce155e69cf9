#pragma once

#include "formats/model_file.h"

namespace ferrule::tensorflow {

/// Frozen graphs: binary GraphDef messages whose weights are constants.
extern const Format kFormat;

}  // namespace ferrule::tensorflow
