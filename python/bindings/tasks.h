#pragma once

#include "arrays.h"

namespace ferrule::python {

/// Adds what `ferrule.tasks` is built on.
void bind_tasks(nb::module_& module);

}  // namespace ferrule::python
