// Runs a chain on tiles that are small enough for what goes between its passes to stay in the first-level cache.
#include <algorithm>
#include <array>

#include "backends/cpu/kernels.h"
#include "backends/cpu/passes.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kTileBytes = 8192;
/// Shorter lines would leave most lanes idle.
constexpr int64_t kLeastPitchedLine = 16;

/// A chain's passes, and the tile of scratch memory that each writes. Those that are no longer read are used again.
struct Program {
  Program(const Chain& chain, const Values& inputs) : passes(passes_of(chain.links, inputs)) {
    std::vector<size_t> last_reader(inputs.size() + passes.size());
    for (size_t i = 0; i < passes.size(); ++i) {
      for (const size_t operand : passes[i].operands) last_reader[operand] = i;
    }
    std::vector<size_t> busy_until;
    for (size_t i = 0; i < passes.size(); ++i) {
      tiles.push_back(std::ranges::find_if(busy_until, [i](size_t last) { return last < i; }) - busy_until.begin());
      if (tiles.back() == std::ssize(busy_until)) busy_until.emplace_back();
      busy_until[tiles.back()] = last_reader[inputs.size() + i];
      const auto* loop = passes[i].code.index() == 0 ? std::get<0>(passes[i].code) : nullptr;
      const auto width = static_cast<int64_t>(size_of(passes[i].result));
      widest = std::max(widest, width);
      cost += loop != nullptr ? loop->cost * std::max<double>(loop->input_widths[0], loop->output_width) / kFloat : 1;
    }
    tile_count = std::ssize(busy_until);
    for (const Value input : inputs) widest = std::max(widest, static_cast<int64_t>(size_of(input.dtype())));
  }

  std::vector<Pass> passes;
  Sizes tiles;
  int64_t tile_count = 0;
  int64_t widest = 1;
  double cost = 0;  ///< In passes over floats.
};

/// A tile is some steps along one axis, with all of the axes after it. Where every pass takes a pitch, operands are
/// read where they lie. Otherwise the task is *flat*: one whose elements are not adjacent goes through scratch memory.
class ChainTask final : public Task {
 public:
  ChainTask(const Program& program, std::span<const View> operands) : program_(program) {
    const View& out = operands.back();
    coalesce(operands);
    // An operand that has one element for each line would be spread anew for every tile, which costs more than idle
    // lanes.
    const bool has_one_each = std::ranges::any_of(
        operands_, [](const Operand& o) { return o.strides.back() == 0 && o.strides.end()[-2] != 0; });
    const int64_t least_line = has_one_each ? kLeastPitchedLine / 2 : kLeastPitchedLine;
    is_flat_ = !std::ranges::all_of(program.passes, [&](const Pass& pass) { return takes_pitch(pass); }) ||
               (sizes_.back() < least_line && sizes_.back() < out.size());
    const bool all_dense = std::ranges::all_of(operands_, [](const Operand& o) { return o.dense_from == 0; });
    tile_elements_ = program.passes.size() == 1 && (all_dense || !is_flat_) ? out.size() : kTileBytes / program.widest;
    name = "elementwise";
    rows = out.rows();
    columns = out.columns();
    column_grain = 64;
    makes_rows = true;
    for (int i = static_cast<int>(operands.size()) - 2; i >= 0; --i) {
      if (operands[i].shape == out.shape) streamed_input = overwritable_input = i;
    }
    values_at_ = (program.tile_count + std::ssize(operands)) * kTileBytes;
    scratch_bytes = values_at_ + static_cast<int64_t>((operands.size() + program.passes.size()) * sizeof(simd::Source));
    cycles = pass_cycles(out.size()) * (program.cost + 1) / 2;
    const int64_t lines = is_flat_ ? 0 : out.size() / sizes_.back();
    cycles += static_cast<double>(4 * std::ssize(program.passes) * lines);
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    std::array<Copied, Chain::kMostInputs> copied = {};
    if (wanted.size() == columns) return run_elements(frame, range.begin * columns, range.end * columns, copied);
    for (int64_t row = range.begin; row < range.end; ++row) {
      run_elements(frame, row * columns + wanted.begin, row * columns + wanted.end, copied);
    }
  }

 private:
  struct Operand {
    int64_t width;
    Sizes strides;
    size_t dense_from = 0;  ///< The first of the last axes over which its elements are adjacent.
  };

  struct Tile {
    std::array<int64_t, kMaxRank> index;  ///< Of its first element.
    size_t axis;
    int64_t steps;
  };

  /// What an input's scratch memory holds. A broadcast input is often the same from tile to tile.
  struct Copied {
    const std::byte* from;
    size_t axis;
    int64_t steps;
  };

  /// Merges the axes along which every operand runs on evenly, and leaves at least two.
  void coalesce(std::span<const View> operands) {
    const Sizes& shape = operands.back().shape;
    std::vector<Sizes> strides;
    for (const View& view : operands) {
      strides.push_back(broadcast_strides(view, shape.size()));
      operands_.push_back({static_cast<int64_t>(size_of(view.dtype)), {}});
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      bool merges = !sizes_.empty();
      for (size_t i = 0; i < strides.size() && merges; ++i)
        merges = operands_[i].strides.back() == strides[i][axis] * shape[axis];
      merges ? void(sizes_.back() *= shape[axis]) : sizes_.push_back(shape[axis]);
      for (size_t i = 0; i < strides.size(); ++i) {
        if (merges) operands_[i].strides.pop_back();
        operands_[i].strides.push_back(strides[i][axis]);
      }
    }
    while (sizes_.size() < 2) {
      sizes_.insert(sizes_.begin(), 1);
      for (Operand& operand : operands_) operand.strides.insert(operand.strides.begin(), 0);
    }
    spans_ = dense_strides(sizes_);
    for (Operand& operand : operands_) {
      for (size_t axis = 0; axis < sizes_.size(); ++axis) {
        if (sizes_[axis] > 1 && operand.strides[axis] != spans_[axis]) operand.dense_from = axis + 1;
      }
    }
  }

  bool takes_pitch(const Pass& pass) const {
    const auto* loop = std::get_if<const simd::Loop*>(&pass.code);
    if (loop == nullptr) return true;
    const auto repeats = [&](size_t i) {
      return pass.operands[i] + 1 < operands_.size() && operands_[pass.operands[i]].strides.back() == 0;
    };
    return (*loop)->on_rows != nullptr && sizes_.back() >= kLeastPitchedLine && !repeats(0) && repeats(1) && repeats(2);
  }

  /// Covers a range of elements, in row-major order, with tiles that are as large as can be.
  void run_elements(const Frame& frame, int64_t begin, int64_t end, std::span<Copied> copied) const {
    const size_t last = sizes_.size() - 1;
    Tile tile;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (size_t axis = 0; axis <= last; ++axis) tile.index[axis] = begin == 0 ? 0 : begin / spans_[axis] % sizes_[axis];
    auto& [index, axis, steps] = tile;
    while (begin < end) {
      const int64_t most = std::min(tile_elements_, end - begin);
      for (axis = last; axis > (is_flat_ ? 0 : last - 1) && index[axis] == 0 && spans_[axis - 1] <= most;) --axis;
      steps = std::min(sizes_[axis] - index[axis], axis == last ? most : most / spans_[axis]);
      run_tile(frame, tile, copied);
      begin += steps * spans_[axis];
      for (index[axis] += steps; axis > 0 && index[axis] == sizes_[axis]; ++index[--axis]) index[axis] = 0;
    }
  }

  std::byte* start_of(const Frame& frame, size_t operand, const Tile& tile) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis <= tile.axis; ++axis) offset += tile.index[axis] * operands_[operand].strides[axis];
    return frame.operands[operand] + offset * operands_[operand].width;
  }

  bool is_used_in_place(const Operand& operand, const Tile& tile) const {
    return !is_flat_ || operand.dense_from <= tile.axis + (tile.steps == 1 ? 1 : 0);
  }

  /// Copies a tile between an operand and scratch memory.
  void copy_tile(const Tile& tile, int64_t width, const std::byte* from, const Sizes& from_strides, std::byte* to,
                 const Sizes& to_strides) const {
    std::array<simd::Repeat, kMaxRank + 1> axes;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    size_t count = 0;
    if (tile.axis + 1 == sizes_.size()) axes[count++] = {1, 0, 0};
    for (size_t axis = tile.axis; axis < sizes_.size(); ++axis) {
      axes[count++] = {axis == tile.axis ? tile.steps : sizes_[axis], from_strides[axis] * width,
                       to_strides[axis] * width};
    }
    simd::copy(width, std::span(axes).first(count), from, to);
  }

  void run_tile(const Frame& frame, const Tile& tile, std::span<Copied> copied) const {
    const int64_t count = tile.steps * spans_[tile.axis];
    const int64_t lines = is_flat_ || tile.axis + 1 == sizes_.size() ? 1 : tile.steps;
    const int64_t length = lines == 1 ? count : sizes_.back();
    const auto scratch = [&](int64_t number) { return frame.scratch + number * kTileBytes; };
    auto* values = reinterpret_cast<simd::Source*>(frame.scratch + values_at_);
    const size_t inputs = operands_.size() - 1;
    for (size_t i = 0; i < inputs; ++i) {
      const Operand& input = operands_[i];
      const std::byte* data = start_of(frame, i, tile);
      if (!is_used_in_place(input, tile)) {
        std::byte* own = scratch(program_.tile_count + static_cast<int64_t>(i));
        if (copied[i].from != data || copied[i].axis != tile.axis || copied[i].steps < tile.steps) {
          copy_tile(tile, input.width, data, input.strides, own, spans_);
          copied[i] = {data, tile.axis, tile.steps};
        }
        data = own;
      }
      values[i] = {reinterpret_cast<const float*>(data), input.strides.end()[-2],
                   !is_flat_ && input.strides.back() == 0};
    }

    const Operand& output = operands_.back();
    std::byte* const out = start_of(frame, inputs, tile);
    const size_t passes = program_.passes.size();
    const bool writes_in_place = is_used_in_place(output, tile);
    for (size_t i = 0; i < passes; ++i) {
      const bool is_output = i + 1 == passes && writes_in_place;
      const simd::Block block{reinterpret_cast<float*>(is_output ? out : scratch(program_.tiles[i])),
                              is_output ? output.strides.end()[-2] : length, lines, length};
      program_.passes[i].run(values, block);
      values[inputs + i] = {block.data, block.pitch};
    }
    if (!writes_in_place) copy_tile(tile, output.width, scratch(program_.tiles.back()), spans_, out, output.strides);
  }

  const Program& program_;
  std::vector<Operand> operands_;
  Sizes sizes_;
  Sizes spans_;  ///< The elements in one step along each axis.
  bool is_flat_;
  int64_t tile_elements_;
  int64_t values_at_;
};

class ChainKernel final : public Kernel {
 public:
  ChainKernel(const Chain& chain, const Values& inputs) : program_(chain, inputs), output_(inputs.size()) {}

  bool accepts(size_t operand, const View& view) const override {
    for (size_t axis = view.shape.size(); axis-- > 0;) {
      if (view.shape[axis] == 1) continue;
      // Very short rows are better copied together first.
      return (view.strides[axis] == 1 && view.shape[axis] > 4) || (view.strides[axis] == 0 && operand != output_);
    }
    return true;
  }

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& /*sizes*/) const override {
    return std::make_unique<ChainTask>(program_, operands);
  }

 private:
  Program program_;
  size_t output_;
};

}  // namespace

void Pass::run(const simd::Source* values, const simd::Block& out) const {
  std::array<simd::Source, 3> sources;
  for (size_t i = 0; i < operands.size(); ++i) sources[i] = values[operands[i]];
  const auto* loop = std::get_if<const simd::Loop*>(&code);
  if (loop == nullptr) return void(simd::apply(std::get<simd::Operation>(code), out, sources.data()));
  if (sources[1].repeats) return (*loop)->on_rows(sources.data(), out);
  simd::Loop::Inputs in = {};
  for (size_t i = 0; i < operands.size(); ++i) in[i] = reinterpret_cast<const std::byte*>(sources[i].data);
  (**loop)(in, reinterpret_cast<std::byte*>(out.data), out.columns);
}

std::unique_ptr<Kernel> elementwise_kernel(const Node& node) {
  const auto* chain = node.op.as<Chain>();
  return chain != nullptr ? std::make_unique<ChainKernel>(*chain, node.inputs) : nullptr;
}

}  // namespace ferrule::cpu
