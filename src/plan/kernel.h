#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "core/thread_pool.h"
#include "ir/eval.h"

// What a back end gives the planner.
namespace ferrule::plan {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const Range&) const = default;
};

/// Part i of n of a length, cut on multiples of the grain.
inline Range share(int64_t length, int64_t grain, int64_t i, int64_t n) {
  const int64_t units = ceil_div(length, grain);
  return {ceil_div(units * i, n) * grain, std::min(ceil_div(units * (i + 1), n) * grain, length)};
}

/// How an operand lies in memory. Seen as a matrix, its columns are its last axis and its rows all the others.
struct View {
  DType dtype;
  Sizes shape;
  Sizes strides;  ///< In elements.

  int64_t size() const { return product(shape); }
  int64_t bytes() const { return size() * static_cast<int64_t>(size_of(dtype)); }
  int64_t columns() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const { return size() / columns(); }
  bool is_dense() const;
  /// The distance from each row to the next, if it is always the same and each row's elements are adjacent.
  std::optional<int64_t> pitch() const;
};

/// What a task gets when it runs.
struct Frame {
  std::span<std::byte* const> operands;  ///< The address of element 0 of each input, then of each output.
  std::byte* scratch;
  Context& context;

  template <class T = float>
  T* at(size_t operand) const {
    return reinterpret_cast<T*>(operands[operand]);
  }
};

/// A kernel, made ready for one set of shapes. It computes any window of a grid of rows and columns.
class Task {
 public:
  virtual ~Task() = default;

  virtual void run(const Frame& frame, Range rows, Range columns) const = 0;

  /// The rows of the streamed input that some rows of the output are made from. They never move backward.
  virtual Range needs(Range rows) const { return rows; }

  std::string_view name;
  int64_t rows = 1;
  int64_t columns = 1;
  /// Windows begin on multiples of these.
  int64_t row_grain = 1;
  int64_t column_grain = 1;
  /// Whether the grid is that of the output, seen as a matrix. Only then can it be made in strips.
  bool makes_rows = false;
  /// Whether each row needs the whole of the one before, so that threads can only share the columns of one at a time.
  bool is_stepwise = false;
  /// The input that `needs` speaks of, which may come in strips, or -1.
  int streamed_input = -1;
  /// An input whose memory the output may take, if both are dense, or -1.
  int overwritable_input = -1;
  int64_t scratch_bytes = 0;
  int64_t weight_bytes = 0;
  int64_t rows_to_hide_weights = 24;  ///< With fewer in a window, the time goes to the weights.
  double cycles = 0;                  ///< A rough guess, to tell whether threads are worth it.
};

/// One node's code and packed weights. It never changes, and serves every shape.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Whether an input is read during a run. The others are constants that the kernel has packed, and are left out when
  /// operands are counted.
  virtual bool reads(size_t /*input*/) const { return true; }

  /// Whether the kernel is fit for the node at these sizes. If not, the reference code runs.
  virtual bool suits(const Node& /*node*/, Bindings& /*sizes*/) const { return true; }

  /// Whether an operand may lie like this. Dense ones always may.
  virtual bool accepts(size_t /*operand*/, const View& /*view*/) const { return false; }

  /// No operand is empty.
  virtual std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& sizes) const = 0;
};

class Target {
 public:
  virtual ~Target() = default;

  /// The tuned kernel for a node, or null to have its reference code run.
  virtual std::unique_ptr<Kernel> kernel_for(const Node& node) = 0;

  /// A task that copies its one input to its one output, of the same shape.
  virtual std::unique_ptr<Task> copy(const View& from, const View& to) const = 0;

  virtual ThreadPool& pool() const = 0;

  /// How much of what flows between the steps of a group, with their weights, stays in fast memory.
  virtual int64_t strip_bytes() const = 0;
};

}  // namespace ferrule::plan
