#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/reduce.h"

// One step of a reduction, for the reference code of the primitives that accumulate.
namespace ferrule {

/// What a reduction of no elements gives.
template <class T>
T identity(Reduce::Kind kind, DType dtype) {
  using Kind = Reduce::Kind;
  using Limits = std::numeric_limits<T>;
  if (kind != Kind::min && kind != Kind::max) return kind == Kind::product ? 1 : 0;
  if constexpr (Limits::has_infinity) return kind == Kind::min ? Limits::infinity() : -Limits::infinity();
  if (bits_of(dtype) == 64) return kind == Kind::min ? Limits::max() : Limits::min();
  return static_cast<T>(kind == Kind::min ? highest_of(dtype) : lowest_of(dtype));
}

/// Takes one more element into a total. A mean is summed, and left for the caller to divide.
template <class T>
T combine(Reduce::Kind kind, T total, T x) {
  using Kind = Reduce::Kind;
  using Wrapping = std::conditional_t<std::integral<T>, uint64_t, T>;
  switch (kind) {
    case Kind::product: return static_cast<T>(static_cast<Wrapping>(total) * static_cast<Wrapping>(x));
    case Kind::min: return std::isnan(x) ? x : std::min(total, x);
    case Kind::max: return std::isnan(x) ? x : std::max(total, x);
    default: return static_cast<T>(static_cast<Wrapping>(total) + static_cast<Wrapping>(x));
  }
}

}  // namespace ferrule
