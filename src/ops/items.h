#pragma once

#include "ir/type.h"

namespace ferrule {

/// What the items of two sequences have in common: a size on which they differ becomes -1. Null stands for "not known",
/// which gives way to a known type, and which is the result if the ranks differ. Reading an item checks its type.
std::shared_ptr<const Type> common_item(const std::shared_ptr<const Type>& a, const std::shared_ptr<const Type>& b);

}  // namespace ferrule
