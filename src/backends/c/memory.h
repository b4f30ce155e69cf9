#pragma once

#include <cstdint>
#include <string>
#include <vector>

// The smallest arena that we can find. Each row of a tensor has a life of its own, so a result may overlap the rows of
// an input that are done with, and a tensor between steps that take turns needs only a ring of a few rows.
namespace ferrule::c {

constexpr int64_t kArenaAlignment = 8;
/// Of a step. Planning takes time with the square of this.
constexpr int64_t kMostRows = 256;

struct Buffer {
  int64_t bytes;
  std::string address = {};  ///< A C expression, if it lies outside the arena.
  /// Whether its step uses the same bytes for each row. `bytes` counts them once for each.
  bool is_scratch = false;
  int64_t offset = 0;
  int64_t ring_bytes = 0;  ///< If not 0, the buffer wraps round after so many.
};

/// To make row r, a step reads `count` lines from line `r * step + first` on.
struct Sweep {
  int64_t step = 1;
  int64_t first = 0;
  int64_t count = 1;
};

struct Read {
  size_t buffer;
  int64_t line_bytes = 0;  ///< 0 if any row may read all of the buffer.
  Sweep sweep = {};
};

/// Fills some buffers, in equal rows, from first to last. No other step writes to them.
struct Step {
  int64_t rows = 1;
  std::vector<Read> reads;
  std::vector<size_t> writes;
};

struct Call {
  size_t step;
  int64_t row;
};

/// Neighbouring steps that take turns, row by row. Most have just one.
struct Group {
  size_t first;
  size_t last;
  std::vector<Call> calls = {};
};

struct Schedule {
  std::vector<Group> groups;
  int64_t arena_bytes = 0;
  size_t fullest_group = 0;
};

/// Groups the steps, and sets the offset and the ring of each buffer in the arena.
Schedule plan_memory(const std::vector<Step>& steps, std::vector<Buffer>& buffers);

}  // namespace ferrule::c
