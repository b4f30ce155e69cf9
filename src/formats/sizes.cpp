#include "formats/sizes.h"

namespace ferrule {

Shape open_shape(std::string_view prefix, const Sizes& sizes) {
  Shape shape;
  for (const int64_t size : sizes) {
    shape.push_back(size >= 0 ? size : Dim::symbol(fmt::format("{}{}", prefix, shape.size())));
  }
  return shape;
}

std::pair<Shape, Shape> margins_of(const Shape& pairs) {
  std::pair<Shape, Shape> margins;
  for (size_t i = 0; i < pairs.size(); ++i) (i % 2 == 0 ? margins.first : margins.second).push_back(pairs[i]);
  return margins;
}

}  // namespace ferrule
