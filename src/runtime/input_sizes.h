#pragma once

#include "formats/model_file.h"

namespace ferrule {

/// An input's sizes, with -1 for each open one. Empty if even the rank is open.
inline Sizes sizes_of(const InputSpec& input) {
  Sizes sizes;
  for (const Dim& size : input.shape.value_or(Shape())) sizes.push_back(size.is_constant() ? size.value() : -1);
  return sizes;
}

}  // namespace ferrule
