#include "backends/cpu/integer_weights.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/kernels.h"
#include "core/bytes.h"
#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/movement.h"

namespace ferrule::cpu {
namespace {

/// Weights as bytes less a zero point for each output.
struct CenteredBytes {
  Value bytes;
  Value zero_points;  ///< No value for zeros.
  /// The permutation of two axes that a matmul's weights are given.
  bool is_transposed = false;
};

std::optional<CenteredBytes> find_bytes(Value weights) {
  CenteredBytes found{weights, {}, weights.as<Transpose>() && weights.rank() == 2};
  if (found.is_transposed) weights = weights.operand(0);
  if (const auto* binary = weights.as<Binary>(); binary != nullptr && binary->kind == Binary::Kind::sub) {
    found.zero_points = weights.operand(1);
    Shape shape = found.zero_points.shape();
    shape.insert(shape.begin(), weights.rank() - shape.size(), 1);
    if (product(shape) != shape[found.is_transposed ? 1 : 0] || weights.operand(0).type() != weights.type())
      return std::nullopt;
    weights = weights.operand(0);
  }
  if (!weights.as<Cast>() || (weights.operand(0).dtype() != DType::i8 && weights.operand(0).dtype() != DType::u8))
    return std::nullopt;
  found.bytes = weights.operand(0);
  return found;
}

/// Each output's weights as a row of int8 in the order [inputs][taps], and what to add to each row to get them back.
std::pair<Tensor, Sizes> split_weights(Value weights) {
  const int64_t outputs = weights.dim(0).value();
  const Tensor rows(DType::i8, {outputs, product(weights.shape()).value() / outputs});
  const int64_t depth = rows.shape()[1];
  Sizes shifts(outputs);
  if (const std::optional<CenteredBytes> found = find_bytes(weights)) {
    auto [tensor, layout] = locate(found->bytes);
    Sizes shape = to_sizes(found->bytes.shape());
    const Sizes strides = *strides_for(layout, shape);
    prefault(tensor.data(), tensor.bytes());
    copy_box(1, shape, tensor.data(), strides, rows.data(),
             found->is_transposed ? Sizes{1, depth} : dense_strides(shape));
    release(tensor.data(), tensor.bytes());
    const bool is_unsigned = tensor.dtype() == DType::u8;
    for (int8_t& byte : rows.elements<int8_t>().first(is_unsigned ? rows.size() : 0))
      byte = static_cast<int8_t>(byte ^ 0x80);
    if (found->zero_points)
      shifts = widen<int64_t>(evaluate(found->zero_points).reshaped({product(found->zero_points.shape()).value()}),
                              {outputs});
    for (int64_t& shift : shifts) shift = (is_unsigned ? 128 : 0) - shift;
    return {rows, shifts};
  }
  Sizes values = widen<int64_t>(evaluate(weights));
  for (int64_t row = 0; row < outputs; ++row) {
    const std::span own = std::span(values).subspan(row * depth, depth);
    const auto [least, most] = std::ranges::minmax(own);
    if (most - least > 255) return {};
    shifts[row] = least < -128 || most > 127 ? least + 128 : 0;
    for (int64_t& value : own) value -= shifts[row];
  }
  narrow(values, rows);
  return {rows, shifts};
}

IntegerWeights describe(const Node& node) {
  const Linear& form = node.op.as<IntegerLinear>()->form;
  const Sizes shape = to_sizes(node.inputs[1].shape());
  const int64_t groups = form.method == Linear::Method::depthwise ? 1 : form.groups;
  return {nullptr, groups, shape[0] / groups, shape[1], product(std::span(shape).subspan(2))};
}

/// Copies the rows of some outputs into a panel, in which each word has four neighbouring inputs.
void pack_panel(const IntegerWeights& packed, const int8_t* rows, int64_t row_step, int64_t columns, float* panel) {
  const int64_t width = round_up(columns, simd::geometry().lanes);
  const Tensor words(DType::i8, {columns, packed.taps, packed.words() * 4});
  if (packed.inputs % 4 != 0) std::ranges::fill(words.elements<int8_t>(), 0);
  copy_box(1, std::array{columns, packed.taps, packed.inputs}, rows, std::array{row_step, int64_t{1}, packed.taps},
           words.data(), dense_strides(words.shape()));
  const int64_t depth = packed.taps * packed.words();
  copy_box(kFloat, std::array{columns, depth}, words.data(), std::array{depth, int64_t{1}}, panel,
           std::array{int64_t{1}, width});
}

}  // namespace

bool are_byte_weights(Value weights) { return find_bytes(weights) || split_weights(weights).first; }

int64_t integer_weight_bytes(const Node& node) {
  const IntegerWeights packed = describe(node);
  return (packed.groups * packed.group_size() + packed.taps * packed.words() * simd::geometry().lanes) * kFloat;
}

IntegerWeights pack_integer_weights(const Node& node, WeightStore& store) {
  IntegerWeights packed = describe(node);
  const auto [rows, shifts] = split_weights(node.inputs[1]);
  const int64_t depth = rows.shape()[1];
  const auto row_of = [&, all = rows.elements<int8_t>()](int64_t output) { return all.subspan(output * depth, depth); };
  const Sizes bias = widen<int64_t>(evaluate(node.inputs[2]));
  const bool is_depthwise = node.op.as<IntegerLinear>()->form.method == Linear::Method::depthwise;
  const bool is_shifted = !is_depthwise && !std::ranges::all_of(shifts, std::logical_not());
  for (int64_t output = 0; output < std::ssize(bias); ++output) {
    packed.bias.push_back(static_cast<int32_t>(bias[output]));
    packed.totals.push_back(
        static_cast<int32_t>(std::reduce(row_of(output).begin(), row_of(output).end(), shifts[output] * depth)));
    if (is_shifted) packed.shifts.push_back(static_cast<int32_t>(shifts[output]));
  }
  const int64_t lanes = simd::geometry().lanes;
  const int64_t panel = simd::geometry().panel;
  for (std::vector<int32_t>* list : {&packed.bias, &packed.totals, &packed.shifts})
    list->resize(list->empty() ? 0 : list->size() + lanes);

  const Sizes form = {packed.groups, packed.outputs, packed.inputs, packed.taps, is_depthwise ? -1 : -2};
  const auto content = [&, &rows = rows, &shifts = shifts] {
    return fingerprint({bytes_of(form), bytes_of(shifts), bytes_of(rows.elements<int8_t>())});
  };
  packed.data = store.find_or_pack(integer_weight_bytes(node), content, [&, &shifts = shifts](float* data) {
    for (int64_t output = 0; output < packed.outputs && is_depthwise; ++output) {
      for (int64_t tap = 0; tap < depth; ++tap) {
        data[tap * round_up(packed.outputs, lanes) + output] = static_cast<float>(row_of(output)[tap] + shifts[output]);
      }
    }
    if (is_depthwise) return;
    for (int64_t group = 0; group < packed.groups; ++group) {
      for (int64_t first = 0; first < packed.outputs; first += panel) {
        pack_panel(packed, row_of(group * packed.outputs + first).data(), depth,
                   std::min(panel, packed.outputs - first),
                   data + group * packed.group_size() + first * packed.taps * packed.words());
      }
    }
    pack_panel(packed, std::vector<int8_t>(depth, 1).data(), 0, 1, data + packed.groups * packed.group_size());
  });
  return packed;
}

}  // namespace ferrule::cpu
