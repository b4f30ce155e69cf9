// Paddle keeps quantised numbers in float tensors, and its scales are absolute maxima rather than steps.
#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "formats/paddle/node_reader.h"
#include "ir/interpreter.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/quantize.h"
#include "ops/reduce.h"

namespace ferrule::paddle {
namespace {

/// The quantised number that the scale stands for.
double largest_level(int64_t bits) {
  expect(bits >= 2 && bits <= 16, "quantising to {} bits is not supported", bits);
  return std::ldexp(1, static_cast<int>(bits) - 1) - 1;
}

struct Levels {
  Value maximum;  ///< One, or one for each index of `axis`.
  int axis;
  double largest;
  bool ties_away;  ///< If so, the range is also symmetric.

  Levels(NodeReader& n, Value scale, int64_t quant_axis, int64_t round_type)
      : maximum(flatten(scale, 0, scale.rank())),
        axis(product(scale.shape()) == 1 ? 0 : normalize_axis(quant_axis, n.input().rank())),
        largest(largest_level(n.integer("bit_length", 8))),
        ties_away(n.integer("round_type", round_type) == 1) {}

  DType dtype() const { return largest > INT8_MAX ? DType::i16 : DType::i8; }

  Value quantized(Value x) const {
    const Value step = where(is_less_equal(maximum, 1e-30), 1e-6, maximum) / largest;
    const double lowest = ties_away ? -largest : -largest - 1;
    const Value q = quantize(x, step, {}, {dtype(), {axis}, ties_away});
    return lowest == lowest_of(dtype()) ? q : clamp(q, lowest, largest);
  }

  /// Takes integers, or floats, which are made integers again where that is known to lose nothing.
  Value dequantized(Value x) const {
    if (x.as<Cast>() != nullptr && x.operand(0).dtype() == dtype()) x = x.operand(0);
    if (is_float(x.dtype()) && x.node->is_constant && holds_levels(x)) x = cast(x, dtype());
    return dequantize(x, maximum / largest, {}, {maximum.dtype(), {axis}});
  }

  bool holds_levels(Value x) const {
    return std::ranges::all_of(widen<double>(evaluate(x)), [&](double level) {
      return level == std::floor(level) && level >= -largest - 1 && level <= largest;
    });
  }
};

void dismiss_training(NodeReader& n) {
  n.dismiss({"moving_rate", "window_size"});
  for (const std::string_view slot : {"InAccum", "InState", "Iter"}) n.optional(slot);
}

template <bool quantizes>
Value linear(NodeReader& n) {
  dismiss_training(n);
  n.optional("ZeroPoint");  // Paddle does not read it.
  Levels levels(n, n.input("Scale"), n.integer("quant_axis", 0), 0);
  n.dismiss({"qmin"});
  if (n.has("qmax")) levels.largest = n.number("qmax");
  expect(levels.largest == largest_level(std::llround(std::log2(levels.largest + 1)) + 1),
         "quantising to 8-bit floats is not supported");
  if (n.flag("only_observer")) return n.input();
  return quantizes ? cast(levels.quantized(n.input()), n.input().dtype()) : levels.dequantized(n.input());
}

/// The stored scale, or else the largest magnitude of the tensor at hand or of each of its channels.
Value fake_scale(NodeReader& n, int64_t axis) {
  if (const Value stored = n.optional("InScale")) return stored;
  const Value x = n.input();
  Sizes others = axes_from(x, 0);
  if (n.op.type.starts_with("fake_channel_wise")) std::erase(others, normalize_axis(axis, x.rank()));
  return reduce(Reduce::Kind::max, abs(x), others);
}

template <bool dequantizes>
Value fake_quantize(NodeReader& n) {
  dismiss_training(n);
  const int64_t axis = n.integer("quant_axis", 0);
  const Levels levels(n, fake_scale(n, axis), axis, 1);
  n.set("OutScale", levels.maximum);
  const Value q = levels.quantized(n.input());
  return dequantizes ? levels.dequantized(q) : cast(q, n.input().dtype());
}

/// Undoes the weights' scales, and the input's if there is a second, after a convolution or a matrix product.
Value dequantize_channels(NodeReader& n) {
  const Value x = n.input();
  const Values scales = n.list("Scales");
  const Sizes bits = n.integers("quant_bits", {8});
  expect((scales.size() == 1 || scales.size() == 2) && bits.size() >= scales.size(), "expected one scale or two");
  const int64_t axis = n.integer("quant_axis", 0);
  const int64_t columns = n.integer("x_num_col_dims", 1);
  Value factor = scales[0] / largest_level(bits[0]);
  if (scales.size() == 2) factor = factor * (scales[1] / largest_level(bits[1]));
  return x * along(factor, x, columns > 1 ? -1 : scales.size() == 2 ? 1 : axis);
}

Value observer(NodeReader& n) {
  dismiss_training(n);
  return n.input();
}

constexpr Row kRows[] = {
    {"dequantize_linear", kSame, "X Scale ZeroPoint InAccum InState > Y OutState OutAccum OutScale", linear<false>},
    {"quantize_linear", kSame, "X Scale ZeroPoint InAccum InState > Y OutState OutAccum OutScale", linear<true>},
    {"fake_channel_wise_dequantize_max_abs", kSame, "X Scales > Out", dequantize_channels},
    {"fake_dequantize_max_abs", kSame, "X Scale > Out",
     [](NodeReader& n) { return n.input() * (reshape(n.input("Scale"), {}) / n.number("max_range")); }},
    {"fake_channel_wise_quantize_abs_max", "", "X > Out OutScale", fake_quantize<false>},
    {"fake_quantize_abs_max fake_quantize_moving_average_abs_max fake_quantize_range_abs_max", kSame,
     "X InScale InAccum InState > Out OutScale OutState OutAccum", fake_quantize<false>},
    {"fake_channel_wise_quantize_dequantize_abs_max fake_quantize_dequantize_abs_max "
     "fake_quantize_dequantize_moving_average_abs_max",
     kSame, "X InScale InAccum InState > Out OutScale OutState OutAccum", fake_quantize<true>},
    {"moving_average_abs_max_scale", kSame, "X InAccum InState > Out OutScale OutState OutAccum", observer},
};

}  // namespace

std::span<const Row> quantized_rows() { return kRows; }

}  // namespace ferrule::paddle
