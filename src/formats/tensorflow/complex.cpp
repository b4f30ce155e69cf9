#include "formats/tensorflow/complex.h"

#include "ops/elementwise.h"
#include "ops/movement.h"

namespace ferrule::tensorflow {
namespace {

/// These treat the real and the imaginary part alike, and each by itself.
constexpr std::string_view kLinear =
    "Add AddN AddV2 BroadcastTo ConcatV2 ExpandDims GatherV2 Mean Neg Pack Pad Reshape ReverseV2 Slice Split SplitV "
    "Squeeze StridedSlice Sub Sum Tile Transpose Unpack ZerosLike";
constexpr std::string_view kMeasures = "Rank Shape Size";
constexpr std::string_view kRealResults = "Angle ComplexAbs Imag Real";

bool has_complex_type(const NodeDef& node, std::string_view key) {
  return is_complex(node.attribute(key).integer(kType));
}

bool reads_complex(const NodeDef& node) { return has_complex_type(node, "T") || has_complex_type(node, "Tparams"); }

/// Axes, sizes and indices are integers, and have no parts.
Values parts_of(Values inputs, int part) {
  for (Value& input : inputs) input = is_float(input.dtype()) ? complex_part(input, part) : input;
  return inputs;
}

}  // namespace

Value complex_part(Value x, int part) {
  const bool is_stacked = x.as<Concat>() != nullptr && x.as<Concat>()->axis == x.rank() - 1 &&
                          x.node->inputs.size() == 2 && x.operand(part).dim(-1) == 1 && x.dim(-1) == 2;
  return squeeze(is_stacked ? x.operand(part) : narrow(x, -1, part, 1), {-1});
}

bool needs_parts(const NodeDef& node) {
  return reads_complex(node) && !is_one_of(node.op, kRealResults) && !is_one_of(node.op, "Conj Identity");
}

bool gives_complex(const NodeDef& node) {
  if (is_one_of(node.op, kMeasures) || is_one_of(node.op, kRealResults)) return false;
  return is_one_of(node.op, "Complex FFT IFFT RFFT") || reads_complex(node) || has_complex_type(node, "DstT") ||
         has_complex_type(node, "dtype");
}

Values translate_by_parts(std::string_view op, const Values& inputs, const std::function<Values(Values)>& real) {
  const auto [x, y] = std::pair(parts_of(inputs, 0), parts_of(inputs, 1));
  if (is_one_of(op, kMeasures)) return real(x);
  if (is_one_of(op, kLinear)) {
    Values results = real(x);
    const Values imaginary = real(y);
    for (size_t i = 0; i < results.size(); ++i) results[i] = stack({results[i], imaginary[i]}, -1);
    return results;
  }
  if (op == "Exp" && x.size() == 1)
    return {stack({exp(x[0]) * unary(Unary::Kind::cos, y[0]), exp(x[0]) * unary(Unary::Kind::sin, y[0])}, -1)};
  expect(is_one_of(op, "Mul RealDiv") && x.size() == 2, "this operator does not support complex numbers");
  if (op == "Mul") return {stack({x[0] * x[1] - y[0] * y[1], x[0] * y[1] + y[0] * x[1]}, -1)};
  const Value norm = x[1] * x[1] + y[1] * y[1];
  return {stack({(x[0] * x[1] + y[0] * y[1]) / norm, (y[0] * x[1] - x[0] * y[1]) / norm}, -1)};
}

}  // namespace ferrule::tensorflow
