// Reductions, searches and running totals along an axis.
#include "backends/cpu/simd/reduce.h"

#include "backends/cpu/fusion.h"
#include "backends/cpu/kernels.h"
#include "ops/extremes.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/sort.h"

namespace ferrule::cpu {
namespace {

/// Works along the middle of [rows, count, columns].
class AxisTask : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/) { return false; }

 protected:
  AxisTask(const View& in, int first_axis, int last_axis) : width_(static_cast<int64_t>(size_of(in.dtype))) {
    const std::span shape = in.shape;
    rows = product(shape.first(first_axis));
    columns = product(shape.subspan(last_axis + 1));
    column_grain = 64 / width_;
    count_ = in.size() / rows / columns;
    cycles = pass_cycles(in.bytes() / kFloat) + 3 * static_cast<double>(rows);
  }

  /// The elements of some columns of a row.
  simd::Lines columns_of(const Frame& frame, int64_t row, Range wanted) const {
    return {frame.operands[0] + (row * count_ * columns + wanted.begin) * width_, columns, count_, wanted.size()};
  }

  int64_t width() const { return width_; }
  int64_t count() const { return count_; }

 private:
  int64_t width_;
  int64_t count_;
};

/// Makes one result of each line along the axis, for some of the lines at a time.
class LineTask : public AxisTask {
 public:
  void run(const Frame& frame, Range range, Range wanted) const final {
    if (columns > 1 && !turns_) {
      for (int64_t row = range.begin; row < range.end; ++row) {
        for (int64_t first = wanted.begin; first < wanted.end; first += lines_) {
          make(frame, columns_of(frame, row, {first, std::min(first + lines_, wanted.end)}), false,
               row * columns + first);
        }
      }
      return;
    }
    for (int64_t first = range.begin; first < range.end; first += lines_ / columns) {
      const int64_t taken = std::min(lines_ / columns, range.end - first);
      const std::byte* data = columns_of(frame, first, wanted).data;
      if (turns_) {
        std::byte* turned = frame.scratch + lines_ * width();
        const int64_t lines = taken * columns;
        copy_box(width(), std::array{count(), taken, columns}, data,
                 std::array<int64_t, 3>{columns, count() * columns, 1}, turned,
                 std::array<int64_t, 3>{lines, columns, 1});
        make(frame, {turned, lines, count(), lines}, false, first * columns);
      } else {
        make(frame, {data, count(), taken, count()}, true, first);
      }
    }
  }

 protected:
  /// With `reads_twice`, few enough lines are taken that they stay in cache. Scratch memory starts with room for an
  /// element of each.
  LineTask(const View& in, int first_axis, int last_axis, bool reads_twice)
      : AxisTask(in, first_axis, last_axis),
        turns_(columns < 8 && count() <= (columns == 1 ? 8 : 32)),
        lines_(in.size()) {
    if (!turns_ && !reads_twice) return;
    lines_ = std::clamp<int64_t>(8192 / count() / 16 * 16, columns == 1 ? 4 : 64, 512);
    scratch_bytes = (turns_ ? count() + 1 : 1) * lines_ * width();
  }

  /// Makes the results from `first` on.
  virtual void make(const Frame& frame, const simd::Lines& in, bool of_rows, int64_t first) const = 0;

 private:
  /// Short lines with few neighbours would leave most lanes idle, so those of many rows are first laid side by side.
  bool turns_;
  int64_t lines_;
};

class ReduceTask final : public LineTask {
 public:
  ReduceTask(const SquareSum& squares, std::span<const View> operands) : ReduceTask(squares.op, operands) {
    reducer_.flips = ~uint64_t{0};
  }

  ReduceTask(const Reduce& op, std::span<const View> operands)
      : LineTask(operands[0], op.axes.front(), op.axes.back(), false),
        reducer_(simd::reducer(op.kind, operands[0].dtype)),
        joiner_(reducer_) {
    name = "reduce";
    if (op.kind == Reduce::Kind::mean) reducer_.divisor = joiner_.divisor = count();
  }

 private:
  void make(const Frame& frame, const simd::Lines& in, bool of_rows, int64_t first) const override {
    constexpr int64_t kLineBytes = 64;
    std::byte* out = frame.operands[1] + first * width();
    const int64_t together = of_rows || in.pitch != in.columns ? 1 : kLineBytes / (in.columns * width());
    if (together < 2 || in.rows < 16 * together) return (of_rows ? reducer_.rows : reducer_.columns)(reducer_, in, out);
    // Several short rows are taken as one that fills a vector. Their results, and the rows left over, are then joined.
    alignas(kLineBytes) std::array<std::byte, 2 * kLineBytes> parts = {};
    const auto [lines, left] = std::div(in.rows, together);
    const int64_t length = together * in.columns;
    const simd::Reducer undivided = {reducer_.rows, reducer_.columns, 1, reducer_.flips};
    undivided.columns(undivided, {in.data, length, lines, length}, parts.data());
    undivided.columns(undivided, {in.data + lines * length * width(), 0, 1, left * in.columns},
                      parts.data() + length * width());
    joiner_.columns(joiner_, {parts.data(), in.columns, together + left, in.columns}, out);
  }

  simd::Reducer reducer_;
  simd::Reducer joiner_;  ///< For results of the other, which are not to be squared again.
};

/// Reduces lines, and then looks for the results in them.
class ArgReduceTask final : public LineTask {
 public:
  ArgReduceTask(const ArgReduce& op, std::span<const View> operands)
      : LineTask(operands[0], op.axis, op.axis, true),
        reducer_(simd::reducer(op.largest ? Reduce::Kind::max : Reduce::Kind::min, operands[0].dtype)),
        finder_(*simd::finder(operands[0].dtype)) {
    expect(columns == 1 || count() <= INT32_MAX, "an inner axis of {} elements is too long to search", count());
    name = "arg_reduce";
    cycles *= 3;
  }

 private:
  void make(const Frame& frame, const simd::Lines& in, bool of_rows, int64_t first) const override {
    (of_rows ? reducer_.rows : reducer_.columns)(reducer_, in, frame.scratch);
    (of_rows ? finder_.in_rows : finder_.in_columns)(in, frame.scratch, frame.at<int64_t>(1) + first);
  }

  simd::Reducer reducer_;
  const simd::Finder& finder_;
};

class CumulateTask final : public AxisTask {
 public:
  CumulateTask(const Scan& scan, std::span<const View> operands) : CumulateTask(scan.op, operands) {
    options_ = scan.options;
  }

  CumulateTask(const Cumulate& op, std::span<const View> operands)
      : AxisTask(operands[0], op.axis, op.axis), sums_(simd::running_sums(operands[0].dtype)) {
    name = "cumulate";
    overwritable_input = 0;
    cycles = columns < 8 ? 2 * static_cast<double>(operands[0].size()) : 3 * cycles;
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    const simd::Lines in = columns_of(frame, range.begin, wanted);
    sums_(in, range.size(), options_, frame.operands[1] + (in.data - frame.operands[0]));
  }

 private:
  simd::RunningSums sums_;
  ScanOptions options_;
};

class ExtremesTask final : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/) { return false; }

  ExtremesTask(const Extremes& /*op*/, std::span<const View> operands) : count_(operands[0].size()) {
    name = "extremes";
    cycles = pass_cycles(count_) / 2;
  }

  void run(const Frame& frame, Range /*rows*/, Range /*columns*/) const override {
    std::tie(*frame.at(1), *frame.at(2)) = simd::extremes(frame.at(0), count_);
  }

 private:
  int64_t count_;
};

class IotaTask final : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/) { return false; }

  IotaTask(const Iota& /*op*/, std::span<const View> operands) : counter_(simd::counter(operands[2].dtype)) {
    name = "iota";
    rows = operands[2].size();
    cycles = pass_cycles(rows);
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    counter_(frame.operands[0], frame.operands[1], range.begin, range.end, frame.operands[2]);
  }

 private:
  simd::Counter counter_;
};

bool has_kernel(const Reduce& op, DType type) { return is_one_run(op.axes) && simd::reducer(op.kind, type); }

bool has_kernel(const Cumulate& op, DType type) {
  return op.kind == Reduce::Kind::sum && !op.logarithm && simd::running_sums(type);
}

}  // namespace

bool has_reduce_kernel(const Node& node) {
  const auto* scan = node.op.as<Scan>();
  if (scan != nullptr) return has_kernel(scan->op, node.type().dtype) && node.type().shape[scan->op.axis] != 1;
  return node.op.as<Extremes>() && node.type().dtype == DType::f32;
}

Value as_square_sum(const Node& node) {
  const auto* op = node.op.as<Reduce>();
  if (op == nullptr || op->kind > Reduce::Kind::mean || !is_float(node.type().dtype) ||
      !has_kernel(*op, node.type().dtype))
    return {};
  const Value given = node.inputs[0];
  const Value squares = given.as<Reshape>() ? given.operand(0) : given;
  const auto* chain = squares.as<Chain>();
  if (chain == nullptr || chain->links.size() != 1 || squares.node->inputs.size() != 1) return {};
  const auto* binary = chain->links[0].op.as<Binary>();
  if (binary == nullptr || binary->kind != Binary::Kind::mul) return {};
  return given.builder().add(SquareSum{*op}, {reshape(squares.operand(0), given.shape())});
}

std::unique_ptr<Kernel> reduce_kernel(const Node& node) {
  if (node.inputs.empty()) return nullptr;
  const DType type = node.inputs[0].dtype();
  if (const auto* op = node.op.as<Reduce>())
    return has_kernel(*op, type) ? plain_kernel<Reduce, ReduceTask, true>(node) : nullptr;
  if (const auto* op = node.op.as<Cumulate>())
    return has_kernel(*op, type) ? plain_kernel<Cumulate, CumulateTask, true>(node) : nullptr;
  if (node.op.as<SquareSum>()) return plain_kernel<SquareSum, ReduceTask, true>(node);
  if (has_reduce_kernel(node))
    return node.op.as<Scan>() ? plain_kernel<Scan, CumulateTask, true>(node)
                              : plain_kernel<Extremes, ExtremesTask>(node);
  if (node.op.as<ArgReduce>()) return simd::finder(type) ? plain_kernel<ArgReduce, ArgReduceTask, true>(node) : nullptr;
  return simd::counter(type) ? plain_kernel<Iota, IotaTask, true>(node) : nullptr;
}

}  // namespace ferrule::cpu
