// Runs a chain on tiles that are small enough for what passes between its links to stay in the first-level cache.
#include <algorithm>
#include <array>

#include "backends/cpu/kernels.h"

namespace ferrule::cpu {
namespace {

constexpr int64_t kTileFloats = 1024;

bool lies_as_lanes(DType type) { return type == DType::f32 || type == DType::i32; }

/// Whether a link changes nothing in the lanes, or nothing that storing them would not.
bool is_idle(const Chain::Link& link, bool is_stored) {
  const auto* conversion = std::get_if<simd::Conversion>(&link.operation);
  if (conversion == nullptr) return false;
  const auto [from, to] = *conversion;
  if (is_integer(from) && is_integer(to))
    return from != DType::i64 && (is_stored ? !lies_as_lanes(to) : to == DType::i32);
  return is_stored ? from == DType::f32 && is_float(to) : to == DType::f32 && (!is_integer(from) || from == DType::i64);
}

class ChainTask final : public Task {
 public:
  ChainTask(std::span<const Chain::Link> program, std::span<const View> operands) : program_(program) {
    const View& out = operands.back();
    for (const View& view : operands)
      operands_.push_back({view.dtype, static_cast<int64_t>(size_of(view.dtype)), view.size() == 1, {}});
    coalesce(operands);
    const bool only_floats = std::ranges::all_of(operands, lies_as_lanes, &View::dtype);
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
    int64_t width;
    bool is_scalar;
    Sizes strides;

    int64_t pitch() const { return strides.end()[-2]; }
    std::byte* at(std::byte* data, int64_t place, const Sizes& sizes) const {
      return is_scalar ? data : data + offset_at(place, sizes, strides) * width;
    }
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
    std::array<simd::Source, Chain::kMostInputs + Chain::kMostLinks> values;
    size_t count = 0;
    for (; count + 1 < operands_.size(); ++count) {
      const Operand& input = operands_[count];
      const std::byte* data = input.at(frame.operands[count], first, sizes_);
      const bool repeats = input.strides.back() == 0;
      values[count] = {reinterpret_cast<const float*>(data), input.pitch(), repeats};
      if (lies_as_lanes(input.dtype)) continue;
      float* tile = take_tile();
      const int64_t width = repeats ? 1 : length;
      values[count] = {tile, input.pitch() == 0 ? 0 : width, repeats};
      for (int64_t line = 0; line < (input.pitch() == 0 ? 1 : lines); ++line, data += input.pitch() * input.width) {
        simd::to_lanes(input.dtype, data, tile + line * width, width);
      }
    }
    const Operand& output = operands_[count];
    std::byte* out = output.at(frame.operands[count], first, sizes_);
    for (const Chain::Link& link : program_) {
      const bool is_last = &link == &program_.back();
      std::array<simd::Source, 3> sources;
      for (size_t i = 0; i < link.operands.size(); ++i) sources[i] = values[link.operands[i]];
      if (!sources[0].repeats && is_idle(link, is_last)) {
        values[count++] = sources[0];
        continue;
      }
      const simd::Block block = is_last && lies_as_lanes(output.dtype)
                                    ? simd::Block{reinterpret_cast<float*>(out), output.pitch(), lines, length}
                                    : simd::Block{take_tile(), length, lines, length};
      simd::apply(link.operation, block, sources.data());
      values[count++] = {block.data, block.pitch};
    }
    for (int64_t line = 0; line < lines && !lies_as_lanes(output.dtype); ++line, out += output.pitch() * output.width) {
      simd::from_lanes(output.dtype, values[count - 1].data + line * values[count - 1].pitch, out, length);
    }
  }

  std::span<const Chain::Link> program_;
  std::vector<Operand> operands_;
  Sizes sizes_;
  int64_t tile_floats_;
};

class ChainKernel final : public Kernel {
 public:
  ChainKernel(const Chain& chain, size_t inputs) : chain_(chain), output_(inputs) {}

  bool accepts(size_t operand, const View& view) const override {
    for (size_t axis = view.shape.size(); axis-- > 0;) {
      if (view.shape[axis] == 1) continue;
      // Very short rows are better copied together first.
      return (view.strides[axis] == 1 && view.shape[axis] > 4) || (view.strides[axis] == 0 && operand != output_);
    }
    return true;
  }

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& /*sizes*/) const override {
    return std::make_unique<ChainTask>(chain_.links, operands);
  }

 private:
  const Chain& chain_;
  size_t output_;
};

}  // namespace

std::unique_ptr<Kernel> elementwise_kernel(const Node& node) {
  const auto* chain = node.op.as<Chain>();
  return chain != nullptr ? std::make_unique<ChainKernel>(*chain, node.inputs.size()) : nullptr;
}

}  // namespace ferrule::cpu
