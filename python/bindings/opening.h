#pragma once

#include "arrays.h"
#include "runtime/network.h"

namespace ferrule::python {

/// The options that choose what to read from a file, from the keywords of `ferrule.load`.
Options reading_options(nb::handle shapes, nb::handle inputs, nb::handle outputs, nb::handle signature);

/// Opens a model, with its weights if they are not None. Each is a path or the content of a file.
Network open_network(nb::handle model, nb::handle weights, Options options);

/// A `str` or an `os.PathLike` as the system spells it.
std::string to_path(nb::handle path);

}  // namespace ferrule::python
