#include "ops/items.h"

namespace ferrule {

std::shared_ptr<const Type> common_item(const std::shared_ptr<const Type>& a, const std::shared_ptr<const Type>& b) {
  if (!a || !b) return a ? a : b;
  expect(a->dtype == b->dtype, "the items' element types differ: {} and {}", *a, *b);
  if (a->rank() != b->rank()) return nullptr;
  Type item = {a->dtype, a->shape, common_item(a->item, b->item)};
  for (int axis = 0; axis < a->rank(); ++axis) {
    if (a->shape[axis] != b->shape[axis]) item.shape[axis] = -1;
  }
  return std::make_shared<const Type>(std::move(item));
}

}  // namespace ferrule
