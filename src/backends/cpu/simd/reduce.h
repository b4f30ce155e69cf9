#pragma once

#include "ops/scan.h"

// Work along one axis, for several types. Each function gives the code for a type, or null if there is none.
namespace ferrule::cpu::simd {

/// A matrix to read. Its pitch counts elements.
struct Lines {
  const std::byte* data;
  int64_t pitch;
  int64_t rows;
  int64_t columns;
};

/// Reduces each row of a matrix to one element, or each column.
struct Reducer {
  using Code = void (*)(const Reducer& self, const Lines& in, std::byte* out);
  Code rows = nullptr;
  Code columns = nullptr;
  int64_t divisor = 1;  ///< Of a sum of floats.
  /// There is code only for maxima. It flips these bits of each element, to reverse their order or change their sign.
  /// A sum of floats is of their squares if all bits are set.
  uint64_t flips = 0;

  explicit operator bool() const { return rows != nullptr; }
};
Reducer reducer(Reduce::Kind kind, DType type);

/// Finds where each row or column first has a NaN or its `wanted` element. Columns must be shorter than 2^31.
struct Finder {
  void (*in_rows)(Lines in, const std::byte* wanted, int64_t* out);
  void (*in_columns)(Lines in, const std::byte* wanted, int64_t* out);
};
const Finder* finder(DType type);

/// The least and the largest of some floats, or two NaNs.
using Bounds = std::pair<float, float>;
Bounds extremes(const float* in, int64_t count);

/// Makes the running sums down each column of `count` matrices that follow each other. The result lies as the input
/// does, and may be the same memory. Sums of floats are kept in float64.
using RunningSums = void (*)(Lines in, int64_t count, ScanOptions options, std::byte* out);
RunningSums running_sums(DType type);

/// Writes start + i·step as element i, for i from `begin` up to `end`.
using Counter = void (*)(const std::byte* start, const std::byte* step, int64_t begin, int64_t end, std::byte* out);
Counter counter(DType type);

}  // namespace ferrule::cpu::simd
