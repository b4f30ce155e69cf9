#pragma once

#include "arrays.h"
#include "formats/file_log.h"

namespace ferrule::python {

/// What a model was loaded from, which is what its pickle holds.
struct Recipe {
  /// Takes the arguments of `ferrule.load`. A buffer that could change is copied.
  Recipe(nb::handle given_model, nb::handle given_weights, Options chosen);

  /// The result of the model's `__reduce__`.
  nb::object reduce() const;

  nb::object model;    ///< A path or `bytes`.
  nb::object weights;  ///< The same, or None.
  Options options;
  FileLog files;
};

}  // namespace ferrule::python
