#include "backends/cpu/weights.h"

#include <algorithm>
#include <array>

#include "backends/cpu/kernels.h"
#include "core/bytes.h"
#include "core/elements.h"
#include "core/memory.h"
#include "ir/interpreter.h"

namespace ferrule::cpu {
namespace {

// A file's pages are mapped in and dropped again in pieces of about this size, so that they add little to the peak.
constexpr int64_t kPieceBytes = 1 << 20;

/// Weights as they lie in the file, with the transposes and scales on top of them left for the packing to do.
struct Stored {
  Tensor tensor;
  Sizes strides;               ///< Of [outputs, inputs, taps].
  std::vector<double> scales;  ///< For each output, if any.
};

Stored read_weights(Value weights) {
  const Sizes shape = {weights.dim(0).value(), weights.dim(1).value(),
                       product(std::span(weights.shape()).subspan(2)).value()};
  Shape column(weights.rank(), 1);
  column[0] = shape[0];
  Stored stored;
  while (weights.as<Binary>() && weights.as<Binary>()->kind == Binary::Kind::mul &&
         weights.operand(1).shape() == column && weights.operand(0).type() == weights.type()) {
    const std::vector<double> factors = widen<double>(evaluate(weights.operand(1)));
    stored.scales.resize(factors.size(), 1);
    std::ranges::transform(stored.scales, factors, stored.scales.begin(), std::multiplies());
    weights = weights.operand(0);
  }
  const auto [tensor, layout] = locate(weights);
  const std::optional<Sizes> strides = strides_for(layout, shape);
  stored.tensor = strides ? tensor : evaluate(weights);
  stored.strides = strides.value_or(dense_strides(shape));
  return stored;
}

/// Copies some outputs' weights for some inputs to a panel, with the given steps between its inputs and its taps.
void copy_piece(const Stored& stored, Range outputs, Range inputs, int64_t taps, float* to, int64_t input_step,
                int64_t tap_step) {
  const int64_t width = std::min(input_step, tap_step);
  const Sizes& strides = stored.strides;
  const float* from = stored.tensor.elements<float>().data() + outputs.begin * strides[0] + inputs.begin * strides[1];
  const std::array turned_strides = {int64_t{1}, taps * width, width};
  const std::array to_strides = {int64_t{1}, input_step, tap_step};
  if (to_strides != turned_strides && taps > 1 && strides[2] == 1 && strides[1] == taps && taps * width <= 4096) {
    // A few taps are too short to transpose well, so they go together with their channels, and are sorted out after.
    alignas(kAlignment) std::array<float, 8192> turned;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const int64_t stretch = std::ssize(turned) / (taps * width);
    for (int64_t i = 0; i < inputs.size(); i += stretch) {
      const std::array sizes = {outputs.size(), std::min(stretch, inputs.size() - i), taps};
      copy_box(kFloat, sizes, from + i * strides[1], strides, turned.data(), turned_strides);
      copy_box(kFloat, sizes, turned.data(), turned_strides, to + i * input_step, to_strides);
    }
  } else {
    copy_box(kFloat, std::array{outputs.size(), inputs.size(), taps}, from, strides, to, to_strides);
  }
  if (stored.scales.empty()) return;
  const std::vector<float> scales(stored.scales.begin() + outputs.begin, stored.scales.begin() + outputs.end);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const simd::Block block{to + tap * tap_step, input_step, inputs.size(), outputs.size()};
    const std::array operands = {simd::Source{block.data, block.pitch}, simd::Source{scales.data()}};
    simd::apply(Binary{Binary::Kind::mul}, block, operands.data());
  }
}

/// Packs some outputs' weights for some inputs into the panel that starts at `panel`, which is already zero.
void pack_piece(const Stored& stored, const PackedWeights& packed, Range outputs, Range inputs, float* panel,
                float* spare) {
  const int64_t width = packed.padded(outputs.size());
  const bool is_winograd = packed.method == Linear::Method::winograd;
  if (!packed.is_rounded()) {
    const int64_t input_step = is_winograd ? packed.taps * width : width;
    const int64_t tap_step = is_winograd ? width : packed.inputs * width;
    return copy_piece(stored, outputs, inputs, packed.taps, panel + inputs.begin * input_step, input_step, tap_step);
  }
  for (int64_t first = inputs.begin; first < inputs.end; first += simd::kRoundedRun) {
    const int64_t count = std::min(simd::kRoundedRun, inputs.end - first);
    if (width != outputs.size()) std::fill_n(spare, packed.taps * count * width, 0.0F);
    copy_piece(stored, outputs, {first, first + count}, packed.taps, spare, width, count * width);
    for (int tap = 0; tap < (is_winograd ? 36 : packed.taps); ++tap) {
      float* floats = spare + (is_winograd ? packed.taps : tap) * count * width;
      if (is_winograd) simd::winograd_weights(spare, count * width, tap, floats);
      const int64_t row = tap * simd::rounded_length(packed.inputs) + simd::rounded_length(first);
      simd::round_columns(floats, count, width, !is_winograd, panel + row * width);
    }
  }
}

void fill(const Stored& stored, const PackedWeights& packed, float* data, ThreadPool& pool) {
  const int64_t panel = packed.panel();
  const int64_t panels_in_group = ceil_div(packed.outputs, panel);
  const int64_t panels = packed.groups * panels_in_group;
  // Pieces are cut along whichever axis is outermost in the file.
  const bool by_inputs = stored.strides[1] > stored.strides[0] && stored.strides[1] > stored.strides[2];
  const int64_t length = by_inputs ? packed.inputs : panels;
  const int64_t grain = by_inputs && packed.is_rounded() ? simd::kRoundedRun : 1;
  const auto bytes = static_cast<int64_t>(stored.tensor.bytes());
  const int64_t pieces = std::min(ceil_div(bytes, kPieceBytes), ceil_div(length, grain));
  const int64_t spare_floats =
      packed.is_rounded() ? (packed.taps + 1) * std::min(packed.inputs, simd::kRoundedRun) * panel : 0;
  const Tensor spare(DType::f32, {pool.threads(), spare_floats});
  pool.for_each(static_cast<int>(pieces), [&](int piece, int thread) {
    const Range cut = plan::share(length, grain, piece, pieces);
    const std::byte* source = stored.tensor.data() + bytes / length * cut.begin;
    prefault(source, bytes / length * cut.size());
    for (int64_t i = by_inputs ? 0 : cut.begin; i < (by_inputs ? panels : cut.end); ++i) {
      const int64_t group = i / panels_in_group;
      const int64_t first = i % panels_in_group * panel;
      const int64_t base = group * packed.outputs;
      pack_piece(stored, packed, {base + first, base + std::min(first + panel, packed.outputs)},
                 by_inputs ? cut : Range{0, packed.inputs},
                 data + group * packed.group_size() + packed.padded_outputs() + first * packed.depth(),
                 spare.elements<float>().data() + thread * spare_floats);
    }
    release(source, bytes / length * cut.size());
  });
}

}  // namespace

int64_t PackedWeights::panel() const {
  if (method == Linear::Method::depthwise) return outputs;
  if (arithmetic == simd::Arithmetic::float32_dots) return 1;
  return method == Linear::Method::winograd && !is_rounded() ? simd::geometry().lanes : simd::geometry().panel;
}

int64_t PackedWeights::depth() const {
  if (!is_rounded()) return taps * inputs;
  return (method == Linear::Method::winograd ? 36 : taps) * simd::rounded_length(inputs);
}

int64_t PackedWeights::padded(int64_t columns) const {
  return arithmetic == simd::Arithmetic::float32_dots ? columns : round_up(columns, simd::geometry().lanes);
}

PackedWeights describe_weights(const Node& linear) {
  const Linear& op = *linear.op.as<Linear>();
  const Sizes shape = to_sizes(linear.inputs[1].shape());
  const int64_t groups = op.method == Linear::Method::depthwise ? 1 : op.groups;
  return {op.method, op.arithmetic, nullptr, groups, shape[0] / groups, shape[1], product(std::span(shape).subspan(2))};
}

PackedWeights pack_weights(const Node& linear, WeightStore& store) {
  PackedWeights packed = describe_weights(linear);
  const Stored stored = read_weights(linear.inputs[1]);
  const Tensor bias = evaluate(linear.inputs[2]);
  const auto content = [&] {
    const Sizes form = {packed.groups,
                        packed.outputs,
                        packed.inputs,
                        packed.taps,
                        static_cast<int64_t>(packed.method),
                        static_cast<int64_t>(packed.arithmetic)};
    return fingerprint({bytes_of(form), bytes_of(stored.strides), bytes_of(stored.scales),
                        bytes_of(bias.elements<float>()), bytes_of(stored.tensor.elements<float>())});
  };
  packed.data = store.find_or_pack(packed.bytes(), content, [&](float* data) {
    copy_box(kFloat, std::array{packed.groups, packed.outputs}, bias.data(), std::array{packed.outputs, int64_t{1}},
             data, std::array{packed.group_size(), int64_t{1}});
    fill(stored, packed, data, store.pool());
  });
  release(stored.tensor.data(), stored.tensor.bytes());
  return packed;
}

}  // namespace ferrule::cpu
