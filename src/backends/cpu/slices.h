#pragma once

#include <cstring>

#include "ops/gather.h"

// What the kernels that move slices by their indices share.
namespace ferrule::cpu {

/// A constant's elements may be unaligned.
template <class T>
T element(const std::byte* list, int64_t i) {
  T value{};
  std::memcpy(&value, list + i * sizeof value, sizeof value);
  return value;
}

[[gnu::noinline]] inline int64_t unusual_position(int64_t index, int64_t size) { return checked_index(index, size); }

/// The same as `checked_index`, with one comparison for the usual index and little code.
inline int64_t position(int64_t index, int64_t size) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) [[likely]]
    return index;
  return unusual_position(index, size);
}

/// Calls `visit` with a number of bytes, as a constant if it is a small and usual one.
template <class Visit>
void visit_slice_bytes(int64_t bytes, Visit visit) {
  switch (bytes) {
    case 1: return visit(std::integral_constant<int64_t, 1>());
    case 2: return visit(std::integral_constant<int64_t, 2>());
    case 4: return visit(std::integral_constant<int64_t, 4>());
    case 8: return visit(std::integral_constant<int64_t, 8>());
    case 12: return visit(std::integral_constant<int64_t, 12>());  // An RGB pixel.
    case 16: return visit(std::integral_constant<int64_t, 16>());  // A box.
    default: return visit(bytes);
  }
}

}  // namespace ferrule::cpu
