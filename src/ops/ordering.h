#pragma once

#include <bit>
#include <cmath>
#include <concepts>

#include "core/sizes.h"

// The inner loops of sort.h.
namespace ferrule {

/// An unsigned number that is ordered as `x` is.
template <class T, class Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>
Key key_of(T x) {
  constexpr int kTop = 8 * sizeof(T) - 1;
  const auto bits = std::bit_cast<Key>(x + 0);  // The sum makes -0 into 0.
  const Key flip = std::floating_point<T> ? -(bits >> kTop) : 0;
  return std::isnan(x) ? ~Key{0} : bits ^ (flip | Key{1} << kTop);
}

/// Fills in the indices [outer, count, inner] that sort elements [outer, length, inner], which may be unaligned. Any
/// type but float32, float64 and int32 is read as int64.
void find_order(DType dtype, const std::byte* elements, int64_t length, int64_t count, int64_t inner, bool descending,
                std::span<int64_t> indices);

}  // namespace ferrule
