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
  const auto is_near = [](int64_t zero_point) { return zero_point >= -128 && zero_point <= 255; };
  if (found.zero_points && !std::ranges::all_of(widen<int64_t>(evaluate(found.zero_points)), is_near))
    return std::nullopt;
  found.bytes = weights.operand(0);
  return found;
}

/// Each output's weights as a row of int8 in the order [inputs][taps], and what to add to each row to get them back.
struct SplitWeights {
  Tensor rows;
  Sizes shifts;

  std::span<const int8_t> row(int64_t output) const {
    return rows.elements<int8_t>().subspan(output * rows.shape()[1], rows.shape()[1]);
  }
};

SplitWeights split_weights(Value weights) {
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
    if (most - least > 255 || most > 255 || least < -255) return {};
    shifts[row] = least < -128 || most > 127 ? least + 128 : 0;
    for (int64_t& value : own) value -= shifts[row];
  }
  narrow(values, rows);
  return {rows, shifts};
}

/// A depthwise filter's weights are this many int8 added up at most, given what `are_byte_weights` allows.
constexpr int64_t kMostTerms = 4;

IntegerWeights describe(const Node& node, Linear::Method method) {
  using enum Linear::Method;
  const Linear& form = node.op.as<IntegerLinear>()->form;
  const Sizes shape = to_sizes(node.inputs[1].shape());
  const int64_t groups = method == depthwise ? 1 : form.groups;
  IntegerWeights packed{method, nullptr, groups, shape[0] / groups, shape[1], product(std::span(shape).subspan(2))};
  if (method == depthwise || (method == direct && groups == 1 && form.window.dilations.back() == 1))
    packed.taps_in_run = form.window.kernel.back();
  if (method == depthwise) packed.terms = kMostTerms;
  return packed;
}

bool suit_winograd(const SplitWeights& weights) {
  for (int64_t output = 0; output < std::ssize(weights.shifts); ++output) {
    const auto shift = static_cast<int32_t>(weights.shifts[output]);
    int64_t norm = 0;
    int32_t largest = 0;
    for (const int8_t weight : weights.row(output)) {
      norm += std::abs(weight + shift);
      largest = std::max(largest, std::abs(weight + shift));
    }
    if (norm > simd::kLargestWinogradNorm || largest > simd::kLargestWinogradWeight) return false;
  }
  return true;
}

/// Copies the rows of some outputs into a panel.
void pack_panel(const IntegerWeights& packed, const int8_t* rows, int64_t row_step, int64_t columns, float* panel) {
  const int64_t in_word = 4 / simd::product_width();
  const int64_t run = packed.run_words() * in_word;
  Tensor words(DType::i8, {columns, packed.depth() * in_word});
  if (run != packed.taps_in_run * packed.inputs) std::ranges::fill(words.elements<int8_t>(), 0);
  copy_box(1, std::array{columns, packed.taps / packed.taps_in_run, packed.taps_in_run, packed.inputs}, rows,
           std::array{row_step, packed.taps_in_run, int64_t{1}, packed.taps}, words.data(),
           std::array{packed.depth() * in_word, run, packed.inputs, int64_t{1}});
  if (in_word == 2) {
    const Tensor bytes = std::exchange(words, Tensor(DType::i16, words.shape()));
    std::ranges::copy(bytes.elements<int8_t>(), words.elements<int16_t>().begin());
  }
  copy_box(kFloat, std::array{columns, packed.depth()}, words.data(), std::array{packed.depth(), int64_t{1}}, panel,
           std::array{int64_t{1}, round_up(columns, simd::geometry().lanes)});
}

void pack_direct(const IntegerWeights& packed, const SplitWeights& weights, float* data) {
  const int64_t panel = simd::geometry().panel;
  const int64_t length = packed.inputs * packed.taps;
  for (int64_t group = 0; group < packed.groups; ++group, data += packed.depth() * packed.padded_outputs()) {
    for (int64_t first = 0; first < packed.outputs; first += panel) {
      pack_panel(packed, weights.row(group * packed.outputs + first).data(), length,
                 std::min(panel, packed.outputs - first), data + first * packed.depth());
    }
  }
  pack_panel(packed, std::vector<int8_t>(length, 1).data(), 0, 1, data);
}

void pack_winograd(const IntegerWeights& packed, const SplitWeights& weights, float* data) {
  const int64_t panel = simd::geometry().panel;
  const int64_t inputs = packed.inputs;
  for (int64_t first = 0; first < packed.outputs; first += panel) {
    const int64_t columns = std::min(panel, packed.outputs - first);
    const int64_t width = round_up(columns, simd::geometry().lanes);
    std::vector<int16_t> taps(9 * inputs * width);
    for (int64_t column = 0; column < columns; ++column) {
      const int8_t* weight = weights.row(first + column).data();
      for (int64_t input = 0; input < inputs; ++input) {
        for (int64_t tap = 0; tap < 9; ++tap) {
          taps[(tap * inputs + input / 2 * 2) * width + 2 * column + input % 2] =
              static_cast<int16_t>(*weight++ + weights.shifts[first + column]);
        }
      }
    }
    simd::winograd_byte_weights(taps.data(), inputs * width, reinterpret_cast<int16_t*>(data) + 36 * inputs * first);
  }
}

/// Returns how many terms it takes. With no `data` it only counts them.
int64_t pack_depthwise(const IntegerWeights& packed, const SplitWeights& weights, float* data) {
  const int64_t columns = packed.taps_in_run;
  const int64_t term_words = ceil_div(packed.taps / columns, 4) * columns;
  int64_t terms = 1;
  for (int64_t output = 0; output < packed.outputs; ++output) {
    for (int64_t tap = 0; tap < packed.taps; ++tap) {
      const int64_t row = tap / columns;
      int64_t rest = weights.row(output)[tap] + weights.shifts[output];
      for (int64_t term = 0; rest != 0; ++term, terms = std::max(terms, term)) {
        const int64_t part = std::clamp<int64_t>(rest, INT8_MIN, INT8_MAX);
        const int64_t word = (term * term_words + row / 4 * columns + tap % columns) * packed.padded_outputs() + output;
        if (data != nullptr) reinterpret_cast<int8_t*>(data)[4 * word + row % 4] = static_cast<int8_t>(part);
        rest -= part;
      }
    }
  }
  return terms;
}

}  // namespace

int64_t IntegerWeights::bytes() const {
  if (method == Linear::Method::winograd) return 36 * inputs * padded_outputs() * 2;
  if (method == Linear::Method::depthwise)
    return terms * ceil_div(taps / taps_in_run, 4) * taps_in_run * padded_outputs() * kFloat;
  return depth() * (groups * padded_outputs() + simd::geometry().lanes) * kFloat;
}

bool are_byte_weights(Value weights) { return find_bytes(weights) || split_weights(weights).rows; }

int64_t integer_weight_bytes(const Node& node) {
  return describe(node, node.op.as<IntegerLinear>()->form.method).bytes();
}

IntegerWeights pack_integer_weights(const Node& node, WeightStore& store) {
  using enum Linear::Method;
  const SplitWeights weights = split_weights(node.inputs[1]);
  const Linear::Method wanted = node.op.as<IntegerLinear>()->form.method;
  IntegerWeights packed = describe(node, wanted == winograd && !suit_winograd(weights) ? direct : wanted);
  if (packed.method == depthwise) packed.terms = pack_depthwise(packed, weights, nullptr);

  const Sizes bias = widen<int64_t>(evaluate(node.inputs[2]));
  const bool is_shifted = packed.method <= direct && !std::ranges::all_of(weights.shifts, std::logical_not());
  for (int64_t output = 0; output < std::ssize(bias); ++output) {
    const std::span row = weights.row(output);
    packed.bias.push_back(static_cast<int32_t>(bias[output]));
    packed.totals.push_back(
        static_cast<int32_t>(std::reduce(row.begin(), row.end(), weights.shifts[output] * std::ssize(row))));
    if (is_shifted) packed.shifts.push_back(static_cast<int32_t>(weights.shifts[output]));
  }
  for (std::vector<int32_t>* list : {&packed.bias, &packed.totals, &packed.shifts})
    list->resize(list->empty() ? 0 : list->size() + simd::geometry().lanes);

  const auto content = [&] {
    const Sizes form = {packed.groups, packed.outputs,     packed.inputs,
                        packed.taps,   packed.taps_in_run, -1 - static_cast<int64_t>(packed.method)};
    return fingerprint({bytes_of(form), bytes_of(weights.shifts), bytes_of(weights.rows.elements<int8_t>())});
  };
  packed.data = store.find_or_pack(packed.bytes(), content, [&](float* data) {
    if (packed.method == depthwise) {
      pack_depthwise(packed, weights, data);
    } else {
      (packed.method == winograd ? pack_winograd : pack_direct)(packed, weights, data);
    }
  });
  return packed;
}

}  // namespace ferrule::cpu
