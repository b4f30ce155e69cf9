// Kernels for elementwise operators, for reductions with what surrounds them, and for copies.
#include <bit>

#include "backends/cuda/generate.h"

namespace ferrule::cuda {
namespace {

Sizes common_shape(const Arrays& operands) {
  Sizes shape(operands.back().shape.size(), 1);
  for (const Array& array : operands) {
    for (size_t i = 1; i <= array.shape.size(); ++i) {
      if (const int64_t size = array.shape[array.shape.size() - i]; size != 1) shape[shape.size() - i] = size;
    }
  }
  return shape;
}

/// Appends some axes of `from` to `to`, merged into as few as all operands allow, but at least one. Returns their
/// sizes.
Sizes append_axes(const Arrays& from, const Axes& axes, Arrays& to) {
  Sizes sizes;
  for (const int axis : axes) {
    const int64_t size = from[0].shape[axis];
    if (size == 1) continue;
    bool merges = !sizes.empty();
    for (size_t i = 0; i < from.size(); ++i) merges = merges && to[i].strides.back() == from[i].strides[axis] * size;
    merges ? void(sizes.back() *= size) : sizes.push_back(size);
    for (size_t i = 0; i < from.size(); ++i) {
      (merges ? to[i].strides.back() : to[i].strides.emplace_back()) = from[i].strides[axis];
    }
  }
  if (sizes.empty()) {
    sizes = {1};
    for (Array& array : to) array.strides.push_back(0);
  }
  for (Array& array : to) array.shape.insert(array.shape.end(), sizes.begin(), sizes.end());
  return sizes;
}

/// The operands of a formula over its own loops: first those over rows, and then those that it reduces.
class Loops {
 public:
  Loops(Writer& writer, const Graph& formula, Arrays operands) : writer_(writer), formula_(formula) {
    for (const auto& node : formula.nodes) {
      if (node->op.as<Reduce>()) reductions_.push_back({node.get()});
    }
    const Sizes whole = common_shape(operands);
    fills_rows_ = operands.back().shape == whole;
    for (Array& array : operands) {
      array = array.broadcast_to(whole);
      arrays_.push_back({{array.dtype, {}, {}}, array.address});
    }
    const Axes reduced = reductions_.empty() ? Axes() : reductions_[0].as<Reduce>()->axes;
    Axes kept = axis_range(0, static_cast<int>(whole.size()));
    std::erase_if(kept, [&](int axis) { return std::ranges::count(reduced, axis) > 0; });
    // Neighbouring threads should write neighbouring elements.
    std::ranges::stable_sort(kept, std::greater(), [&](int axis) { return std::abs(operands.back().strides[axis]); });
    rows_ = append_axes(operands, kept, arrays_);
    if (reductions_.empty()) return;
    columns_ = append_axes(operands, reduced, arrays_);
    are_rows_dense_ = std::ranges::any_of(arrays_, [](const Array& array) { return array.strides.back() == 1; });
  }

  void write() {
    if (!reductions_.empty()) return write_rows();
    const int64_t width = width_for(rows_.back(), arrays_);
    store(writer_.spread(rows_, width), width);
  }

 private:
  std::string compute(Value value, const Index& index, int64_t width, std::string& statements) {
    const auto leaf = [&](Value x) {
      if (x.as<Reduce>()) return fmt::format("total{}", x.node->id);
      return writer_.load(arrays_[std::ranges::find(formula_.inputs, x) - formula_.inputs.begin()], index, width);
    };
    return writer_.compute(value, leaf, statements);
  }

  void store(const Index& index, int64_t width) {
    std::string statements;
    const std::string result = compute(formula_.outputs[0], index, width, statements);
    writer_.store(arrays_.back(), index, width, statements, result);
  }

  /// A warp shares a row, or more threads where rows are few and long. Where the rows lie side by side, neighbouring
  /// threads take different ones.
  int64_t lanes_for(int64_t packs) const {
    constexpr int64_t kBusyThreads = 1 << 16;
    const int64_t rows = product(rows_);
    const int64_t enough = std::clamp<int64_t>(std::min(kBusyThreads / rows, packs / 4), 1, 512);
    const int64_t least = are_rows_dense_ ? std::clamp<int64_t>(packs, 1, 32) : 1;
    const int64_t most = are_rows_dense_ ? 512 : 512 / std::min<int64_t>(rows, 16);
    return static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp(enough, least, most)));
  }

  /// There is a pass over the row for each reduction and one for the result. Each computes again what it needs.
  void write_rows() {
    const int64_t length = product(columns_);
    const int64_t width = are_rows_dense_ ? width_for(columns_.back(), arrays_) : 1;
    const int64_t lanes = lanes_for(length / width);
    const int threads = are_rows_dense_ ? std::max<int>(static_cast<int>(lanes), Writer::kThreads) : 512;
    const int64_t rows_in_block = threads / lanes;
    const int64_t gap = are_rows_dense_ ? 1 : rows_in_block;
    writer_.set_grid(ceil_div(product(rows_), rows_in_block), threads);
    writer_.line("const int lane = threadIdx.x / {} % {};", gap, lanes);
    writer_.line("const Index row = Index(blockIdx.x) * {0} + threadIdx.x / {1} % {0};", rows_in_block,
                 are_rows_dense_ ? lanes : 1);
    writer_.line("const Index rows = {};", writer_.size(product(rows_)));
    const Index row = writer_.unravel("op::min(row, rows - 1)", rows_);  // Spare threads must reach the barriers.
    const auto open_pass = [&] {
      writer_.line("for (Index pack = lane; pack < {}; pack += {}) {{", writer_.size(length / width), lanes);
      Index index = writer_.unravel("pack", columns_, width);
      index.insert(index.begin(), row.begin(), row.end());
      return index;
    };

    for (const Value reduction : reductions_) {
      const Reduce::Kind kind = reduction.as<Reduce>()->kind;
      const std::string total = fmt::format("total{}", reduction.node->id);
      writer_.line("auto {} = {};", total, first_total(kind, reduction.dtype()));
      std::string statements;
      const std::string x = compute(reduction.operand(0), open_pass(), width, statements);
      writer_.for_each_neighbor(width,
                                fmt::format("{0}{1} = {2}({1}, {3});\n", statements, total, next_total(kind), x));
      writer_.line("}}\n{0} = across_lanes<{1}, {2}, {3}>({0}, [](auto x, auto y) {{ return {4}(x, y); }});", total,
                   threads, lanes, gap, next_total(kind));
      if (kind == Reduce::Kind::mean)
        writer_.line("{0} = op::div({0}, decltype({0})({1}));", total, writer_.size(length));
      writer_.line("{0} = wide(to<{1}>({0}));", total, type_name(reduction.dtype()));
    }
    writer_.line("if (row < rows{}) {{", fills_rows_ ? "" : " && lane == 0");
    store(fills_rows_ ? open_pass() : row, fills_rows_ ? width : 1);
    writer_.line("{}", fills_rows_ ? "}}" : "}");
  }

  Writer& writer_;
  const Graph& formula_;
  Values reductions_;
  Arrays arrays_;
  Sizes rows_;
  Sizes columns_;
  bool fills_rows_;  ///< Otherwise the result has one element for each row.
  bool are_rows_dense_ = false;
};

}  // namespace

void write_formula(Writer& writer, const Graph& formula, const Arrays& operands) {
  Loops(writer, formula, operands).write();
}

void write_copy(Writer& writer, Arrays operands) {
  const size_t bytes = size_of(operands[0].dtype);
  const DType bits = bytes == 1 ? DType::u8 : bytes == 2 ? DType::u16 : bytes == 4 ? DType::u32 : DType::u64;
  for (Array& array : operands) array.dtype = bits;
  Builder b;
  write_formula(writer, b.finish({b.input({}, {bits, {}})}), operands);
}

}  // namespace ferrule::cuda
