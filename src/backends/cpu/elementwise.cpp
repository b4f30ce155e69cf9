// Runs a chain on tiles that are small enough for what passes between its links to stay in the first-level cache.
#include <algorithm>
#include <array>

#include "backends/cpu/kernels.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kTileFloats = 1024;

struct Instruction {
  std::optional<simd::Operation> operation;  ///< None for a cast that floats need no work for.
  std::vector<size_t> operands;
};

class ChainTask final : public Task {
 public:
  ChainTask(std::span<const Instruction> program, std::span<const View> operands) : program_(program) {
    const View& out = operands.back();
    for (const View& view : operands) operands_.push_back({view.dtype, {}});
    coalesce(operands);
    const bool only_floats = std::ranges::all_of(operands, [](const View& view) { return view.dtype == DType::f32; });
    tile_floats_ = program.size() == 1 && only_floats ? out.size() : kTileFloats;
    name = "elementwise";
    rows = out.rows();
    columns = out.columns();
    column_grain = 64;
    makes_rows = true;
    for (int i = static_cast<int>(operands.size()) - 2; i >= 0; --i) {
      if (operands[i].shape == out.shape) streamed_input = overwritable_input = i;
    }
    scratch_bytes = std::ssize(operands) * kTileFloats * kFloat + std::ssize(program) * kTileFloats * kFloat;
    cycles = pass_cycles(out.size()) * static_cast<double>(program.size() + 1) / 2;
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    if (wanted.size() == columns) return run_elements(frame, range.begin * columns, range.end * columns);
    for (int64_t row = range.begin; row < range.end; ++row) {
      run_elements(frame, row * columns + wanted.begin, row * columns + wanted.end);
    }
  }

 private:
  struct Operand {
    DType dtype;
    Sizes strides;
  };

  /// Merges the axes along which every operand runs on evenly, and leaves at least two.
  void coalesce(std::span<const View> operands) {
    const Sizes& shape = operands.back().shape;
    std::vector<Sizes> strides;
    for (const View& view : operands) strides.push_back(broadcast_strides(view, shape.size()));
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
  }

  /// Covers a range of elements, in row-major order, with tiles of whole lines where it can.
  void run_elements(const Frame& frame, int64_t begin, int64_t end) const {
    const int64_t width = sizes_.back();
    const int64_t height = sizes_[sizes_.size() - 2];
    while (begin < end) {
      const int64_t length = std::min({width - begin % width, end - begin, tile_floats_});
      const int64_t lines =
          length < width ? 1 : std::min({height - begin / width % height, (end - begin) / width, tile_floats_ / width});
      run_tile(frame, begin, lines, length);
      begin += lines * length;
    }
  }

  void run_tile(const Frame& frame, int64_t first, int64_t lines, int64_t length) const {
    auto* spare = reinterpret_cast<float*>(frame.scratch);
    const auto take_tile = [&] { return std::exchange(spare, spare + kTileFloats); };
    const auto line_at = [&](size_t i, int64_t line) {
      const Operand& operand = operands_[i];
      const int64_t offset = offset_at(first, sizes_, operand.strides) + line * operand.strides.end()[-2];
      return frame.operands[i] + offset * static_cast<int64_t>(size_of(operand.dtype));
    };
    std::array<simd::Source, Chain::kMostInputs + Chain::kMostLinks> values;
    size_t count = 0;
    for (; count + 1 < operands_.size(); ++count) {
      const Operand& input = operands_[count];
      const bool repeats = input.strides.back() == 0;
      values[count] = {reinterpret_cast<const float*>(line_at(count, 0)), input.strides.end()[-2], repeats};
      if (input.dtype == DType::f32) continue;
      float* tile = take_tile();
      values[count] = {tile, repeats ? 1 : length, repeats};
      for (int64_t line = 0; line < lines; ++line) {
        simd::to_floats(input.dtype, line_at(count, line), tile + line * values[count].pitch, values[count].pitch);
      }
    }
    const size_t output = count;
    const DType dtype = operands_[output].dtype;
    simd::Block block{};
    for (const Instruction& instruction : program_) {
      const bool is_last = &instruction == &program_.back();
      if (!instruction.operation && !is_last) {
        values[count++] = values[instruction.operands[0]];
        continue;
      }
      block = is_last && dtype == DType::f32 ? simd::Block{reinterpret_cast<float*>(line_at(output, 0)),
                                                           operands_[output].strides.end()[-2], lines, length}
                                             : simd::Block{take_tile(), length, lines, length};
      std::array<simd::Source, 3> sources;
      for (size_t i = 0; i < instruction.operands.size(); ++i) sources[i] = values[instruction.operands[i]];
      simd::apply(instruction.operation.value_or(kIdentity), block, sources.data());
      values[count++] = {block.data, block.pitch};
    }
    for (int64_t line = 0; line < lines && dtype != DType::f32; ++line) {
      simd::from_floats(dtype, block.data + line * length, line_at(output, line), length);
    }
  }

  static constexpr Activation kIdentity = {Activation::Kind::clamp, -HUGE_VAL, HUGE_VAL};

  std::span<const Instruction> program_;
  std::vector<Operand> operands_;
  Sizes sizes_;
  int64_t tile_floats_;
};

class ChainKernel final : public Kernel {
 public:
  explicit ChainKernel(const Chain& chain, size_t inputs) : output_(inputs) {
    for (const Chain::Link& link : chain.links) {
      program_.push_back({operation_of(link.op), link.operands});
      const auto* cast = link.op.as<Cast>();
      if (cast != nullptr && cast->to == DType::boolean) program_.back().operation = *cast;
    }
  }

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
  size_t output_;
  std::vector<Instruction> program_;
};

}  // namespace

std::unique_ptr<Kernel> elementwise_kernel(const Node& node) {
  const auto* chain = node.op.as<Chain>();
  return chain != nullptr ? std::make_unique<ChainKernel>(*chain, node.inputs.size()) : nullptr;
}

}  // namespace ferrule::cpu
