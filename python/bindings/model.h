#pragma once

#include "arrays.h"

namespace ferrule::python {

/// Adds `ferrule.load`, and the classes that it leads to, to the module.
void bind_model(nb::module_& module);

}  // namespace ferrule::python
