#include <cmath>

#include "formats/tensorflow/table.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/quantize.h"
#include "ops/reduce.h"

// TensorFlow states quantisation by ranges of real numbers, which need not put zero on a step.
namespace ferrule::tensorflow {
namespace {

Value round_away(Value x) { return unary(Unary::Kind::sign, x) * floor(abs(x) + 0.5); }

/// An end of the range: a scalar, or a vector along the axis that the node names.
Value range_end(NodeReader& n, int input) {
  const int64_t axis = n.integer("axis", -1);
  return axis == -1 ? reshape(n.input(input), {}) : along(n.input(input), n.input(0), axis);
}

int bits_in(int64_t bits) {
  expect(bits >= 1 && bits <= 32, "cannot quantise to {} bits", bits);
  return static_cast<int>(bits);
}

Results dequantize_range(NodeReader& n) {
  enum Mode : uint8_t { min_combined, min_first, scaled };
  const DType stored = n.input(0).dtype();
  expect(is_integer(stored), "expected quantised numbers, got {}", n.input(0).type());
  const auto [lowest, highest] = std::pair(lowest_of(stored), highest_of(stored));
  const auto [low, high] = std::pair(range_end(n, 1), range_end(n, 2));
  const Value x = cast(n.input(0), DType::f32);
  const int mode = n.choice("mode", {"MIN_COMBINED", "MIN_FIRST", "SCALED"});
  const double first = lowest + (n.flag("narrow_range") ? 1 : 0);
  const DType dtype = n.type("dtype", DType::f32);
  if (mode == scaled) return cast(x * (lowest == 0 ? high / highest : maximum(low / first, high / highest)), dtype);
  const Value step = (high - low) / (highest - lowest);
  const Value start = mode == min_first ? where(is_equal(step, 0), low, round_away(low / step) * step) : low;
  return cast((lowest == 0 ? x : x - lowest) * step + start, dtype);
}

Value fake_quantized(NodeReader& n, Value low, Value high) {
  return fake_quantize(n.input(0), low, high, n.integer("num_bits", 8), n.flag("narrow_range"));
}

Results round_trip(NodeReader& n) {
  const Value x = n.input(0);
  const int bits = bits_in(n.integer("num_bits", 8));
  const bool is_signed = n.flag("signed_input", true);
  const double narrowed = n.flag("narrow_range") ? 1 : 0;
  const double first = is_signed ? narrowed - std::exp2(bits - 1) : 0;
  const double last = std::exp2(is_signed ? bits - 1 : bits) - 1;
  const bool is_given = n.flag("range_given");
  Sizes others = axes_from(x, 0);
  if (const int64_t axis = n.integer("axis", -1); axis != -1) std::erase(others, normalize_axis(axis, x.rank()));
  const Value low = is_given ? range_end(n, 1) : reduce(Reduce::Kind::min, x, others);
  const Value high = is_given ? range_end(n, 2) : reduce(Reduce::Kind::max, x, others);
  // The scale is the largest that keeps both ends in range.
  const auto allowed_by = [&](Value end, double limit) {
    return where(is_less(0, end * limit), limit / end, highest_of(x.dtype()));
  };
  const Value scale = minimum(allowed_by(low, first), allowed_by(high, last));
  const Value steps = is_given ? clamp(x * scale, first, last) : x * scale;
  return (n.choice("round_mode", {"HALF_TO_EVEN", "HALF_UP"}) == 0 ? round(steps) : floor(steps + 0.5)) / scale;
}

constexpr Row kRows[] = {
    {"Dequantize", dequantize_range},
    {"FakeQuantWithMinMaxArgs",
     [](NodeReader& n) -> Results {
       return fake_quantized(n, n.b.scalar(DType::f32, n.number("min", -6)),
                             n.b.scalar(DType::f32, n.number("max", 6)));
     }},
    {"FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel",
     [](NodeReader& n) -> Results { return fake_quantized(n, n.input(1), n.input(2)); }},
    {"QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", round_trip},
};

}  // namespace

Rows quantize_rows() { return kRows; }

}  // namespace ferrule::tensorflow
