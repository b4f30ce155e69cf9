#pragma once

#include "arrays.h"

namespace ferrule::python {

/// Adds `ferrule.convert` and `ferrule.quantize` to the module.
void bind_writing(nb::module_& module);

}  // namespace ferrule::python
