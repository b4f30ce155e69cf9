#pragma once

#include "arrays.h"
#include "runtime/network.h"

namespace ferrule::python {

/// A positive number, or 0 for None.
template <class Count>
Count to_count(nb::handle value, std::string_view name) {
  Count count = 0;
  if (!value.is_none() && !(nb::try_cast(value, count) && count >= 0)) {
    fail("expected a positive integer for {}, got {}", name, nb::repr(value).c_str());
  }
  return count;
}

/// The options that a `Network` takes, from the keywords of `ferrule.load`.
Options reading_options(nb::handle shapes, nb::handle inputs, nb::handle outputs, nb::handle signature,
                        nb::handle max_memory);

/// Opens a model, with its weights if they are not None. Each is a path or the content of a file.
Network open_network(nb::handle model, nb::handle weights, Options options);

/// A `str` or an `os.PathLike` as the system spells it.
std::string to_path(nb::handle path);

}  // namespace ferrule::python
