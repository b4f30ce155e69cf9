#pragma once

#include "tasks/stage.h"

namespace ferrule::tasks {

/// What a detector's outputs say, in the pixels of its input.
struct Candidates {
  std::vector<Finding> findings;
  int64_t classes = 0;  ///< 0 if the model has picked its boxes itself, which hides the number.
};

/// One way in which detectors lay out their outputs. Decoding fails on outputs of another shape.
struct Head {
  std::string_view name;
  Candidates (*decode)(const Outputs& outputs, Extent input, double threshold);
};

std::span<const Head> heads();

/// The head that outputs can only have come from, if there is one.
const Head* recognize_head(const Outputs& outputs);

}  // namespace ferrule::tasks
