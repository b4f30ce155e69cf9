#include "plan/kernel.h"

#include "plan/layout.h"

namespace ferrule::plan {

bool View::is_dense() const { return are_dense(shape, strides); }

std::optional<int64_t> View::pitch() const {
  if (columns() > 1 && strides.back() != 1) return std::nullopt;
  std::optional<int64_t> pitch;
  int64_t rows_within = 1;
  for (int axis = static_cast<int>(shape.size()) - 2; axis >= 0; rows_within *= shape[axis--]) {
    if (shape[axis] == 1) continue;
    if (!pitch) pitch = strides[axis];
    if (strides[axis] != *pitch * rows_within) return std::nullopt;
  }
  return pitch.value_or(columns());
}

}  // namespace ferrule::plan
