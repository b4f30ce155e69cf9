#pragma once

#include "arrays.h"

namespace ferrule::python {

/// Adds `ferrule.quantize` to the module.
void bind_quantize(nb::module_& module);

}  // namespace ferrule::python
