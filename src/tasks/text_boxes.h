#pragma once

#include "pictures/resample.h"

namespace ferrule::tasks {

/// How a map of text probabilities becomes boxes, by the method of differentiable binarisation.
struct TextBoxRules {
  double ink_threshold, box_threshold, unclip;
  bool dilates;
};

/// The lines of text in a map, in reading order and in whole pixels of the page.
std::vector<Quad> find_text_boxes(const float* map, Extent extent, Extent page, const TextBoxRules& rules);

double distance(Point a, Point b);

}  // namespace ferrule::tasks
