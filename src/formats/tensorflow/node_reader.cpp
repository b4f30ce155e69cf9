#include "formats/tensorflow/node_reader.h"

#include "core/elements.h"
#include "formats/sizes.h"
#include "ir/interpreter.h"

namespace ferrule::tensorflow {

Value NodeReader::input(int i) const {
  const int64_t place = i < 0 ? i + std::ssize(inputs) : i;
  expect(place >= 0 && place < std::ssize(inputs), "{} inputs are too few", inputs.size());
  return inputs[place];
}

Value NodeReader::input(int i, int rank) const {
  expect(input(i).rank() == rank, "input {} should have the rank {}, but is {}", i, rank, input(i).type());
  return input(i);
}

Dim NodeReader::size(int i) const {
  expect(product(input(i).shape()) == 1, "expected one integer, got {}", input(i).type());
  return sizes(i)[0];
}

Shape NodeReader::shape(int i) const {
  Shape shape = sizes(i);
  for (Dim& size : shape) {
    b.require_at_least(size, 0, "a size is negative");
    size = max(size, 0);
  }
  return shape;
}

std::pair<Shape, Shape> NodeReader::margins(int i) const {
  b.require_equal(input(i, 2).dim(1), 2, "expected two amounts for each axis");
  return margins_of(sizes(i));
}

Sizes NodeReader::known(int i) const {
  constexpr int64_t kMostKnown = 1 << 20;
  const Value list = input(i);
  expect(is_integer(list.dtype()) || list.dtype() == DType::boolean, "expected integers, got {}", list.type());
  if (const std::optional<Shape> elements = known_elements(list)) return to_sizes(*elements);
  expect(product(list.shape()).value() <= kMostKnown, "expected a short list, got {}", list.type());
  return widen<int64_t>(evaluate(list));
}

int64_t NodeReader::known_scalar(int i) const {
  const Sizes elements = known(i);
  expect(elements.size() == 1, "expected one integer, got {}", input(i).type());
  return elements[0];
}

DType NodeReader::type(std::string_view name, std::optional<DType> fallback) {
  return fallback && !has(name) ? *fallback : dtype_of(integer(name));
}

bool NodeReader::channels_last() {
  return choice("data_format", {"NHWC", "NCHW", "NDHWC", "NCDHW", "CHANNELS_LAST", "CHANNELS_FIRST"}) % 2 == 0;
}

}  // namespace ferrule::tensorflow
