#include <cmath>

#include "formats/caffe/layer_reader.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace ferrule::caffe {
namespace {

template <Unary::Kind kind>
Value unary_layer(LayerReader& n) {
  return unary(kind, n.input());
}

Value rectifier(LayerReader& n) {
  const double slope = n.number("negative_slope", 0);
  return slope == 0 ? relu(n.input()) : activate(n.input(), {Activation::Kind::leaky_relu, slope});
}

Value relu6(LayerReader& n) { return clamp(n.input(), 0, 6); }
Value elu(LayerReader& n) { return activate(n.input(), {Activation::Kind::elu, n.number("alpha", 1)}); }
Value swish(LayerReader& n) { return activate(n.input(), {Activation::Kind::swish, n.number("beta", 1)}); }
Value bnll(LayerReader& n) { return activate(n.input(), {Activation::Kind::softplus}); }
Value clip(LayerReader& n) { return clamp(n.input(), n.number("min"), n.number("max")); }
Value threshold(LayerReader& n) { return cast(is_less(n.number("threshold", 0), n.input()), DType::f32); }

Value parametric_relu(LayerReader& n) {
  const Value x = n.input();
  return prelu(x, n.attributes.flag("channel_shared") ? n.blob({}) : along(n.blob({x.dim(1)}), x, 1));
}

/// shift + scale·x
Value affine(LayerReader& n) {
  const Value scaled = n.input() * n.number("scale", 1);
  const double shift = n.number("shift", 0);
  return shift == 0 ? scaled : scaled + shift;
}

double log_of_base(LayerReader& n) {
  const double base = n.number("base", -1);
  expect(base > 0 || base == -1, "the base must be positive, or -1 for e, got {}", base);
  return base == -1 ? 1 : std::log(base);
}

Value power_layer(LayerReader& n) { return power(affine(n), n.number("power", 1)); }
Value exponential(LayerReader& n) { return exp(affine(n) * log_of_base(n)); }
Value logarithm(LayerReader& n) { return log(affine(n)) / log_of_base(n); }

Value dropout(LayerReader& n) {
  const double ratio = n.number("dropout_ratio", 0.5);
  return n.attributes.flag("scale_train", true) ? n.input() : n.input() * (1 - ratio);
}

Value eltwise(LayerReader& n) {
  constexpr Binary::Kind kKinds[] = {Binary::Kind::mul, Binary::Kind::add, Binary::Kind::max};
  const Binary::Kind kind = kKinds[n.choice("operation", {"PROD", "SUM", "MAX"}, 0, "SUM")];
  const Values& terms = n.inputs();
  const std::vector<double> factors = n.attributes.numbers("coeff", std::vector<double>(terms.size(), 1));
  expect(factors.size() == terms.size(), "expected one coeff for each of {} bottoms, got {}", terms.size(),
         factors.size());
  expect(kind == Binary::Kind::add || !n.attributes.has("coeff"), "only a sum takes coefficients");
  n.attributes.dismiss({"stable_prod_grad"});
  Value total = terms[0] * factors[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    const std::string complaint =
        fmt::format("the bottoms differ in shape: {} and {}", terms[0].shape(), terms[i].shape());
    n.b.require_equal(terms[i].rank(), total.rank(), complaint);
    for (int axis = 0; axis < total.rank(); ++axis) n.b.require_equal(terms[i].dim(axis), total.dim(axis), complaint);
    const Value term = reshape(terms[i], total.shape());
    total = factors[i] == -1 ? total - term : binary(kind, total, term * factors[i]);
  }
  return total;
}

/// The second operand of Scale and Bias: another bottom, or else a blob that spans `num_axes` axes.
Value operand(LayerReader& n) {
  const int64_t count = n.attributes.integer("num_axes", 1);
  if (n.bottoms.size() > 1) return n.input(1);
  if (count == 0) return n.blob({});
  const auto tail = std::span(n.input().shape()).subspan(n.axis("axis", 1));
  expect(count >= -1 && count <= std::ssize(tail), "{} has no {} axes from this one on", n.input().type(), count);
  return n.blob({tail.begin(), count == -1 ? tail.end() : tail.begin() + count});
}

/// The operand, with its first axis under the attribute `axis` of the input.
Value aligned(LayerReader& n, Value operand) {
  n.attributes.dismiss({"axis"});
  if (operand.rank() == 0) return operand;
  const Value x = n.input();
  const int axis = n.axis("axis", 1);
  const std::string complaint = fmt::format("{} does not match {} from axis {} on", operand.type(), x.type(), axis);
  n.b.require_at_least(x.rank(), axis + operand.rank(), complaint);
  for (int i = 0; i < operand.rank(); ++i) n.b.require_equal_or_one(operand.dim(i), x.dim(axis + i), complaint);
  Shape shape = operand.shape();
  shape.resize(x.rank() - axis, 1);
  return reshape(operand, shape);
}

Value bias(LayerReader& n) { return n.input() + aligned(n, operand(n)); }

Value scale(LayerReader& n) {
  const Value factor = operand(n);
  const Value scaled = n.input() * aligned(n, factor);
  return n.attributes.flag("bias_term") ? scaled + aligned(n, n.blob(factor.shape())) : scaled;
}

Value axpy(LayerReader& n) {
  const Value x = n.picture(1);
  return x * reshape(n.input(0), {x.dim(0), x.dim(1), 1, 1}) + n.picture(2);
}

constexpr Row kRows[] = {
    {"AbsVal", "", one<unary_layer<Unary::Kind::abs>>},
    {"Axpy", "", one<axpy>},
    {"BNLL", "", one<bnll>},
    {"Bias", "bias", one<bias>},
    {"Clip", "clip", one<clip>},
    {"Dropout", "dropout", one<dropout>},
    {"ELU", "elu", one<elu>},
    {"Eltwise", "eltwise", one<eltwise>},
    {"Exp", "exp", one<exponential>},
    {"Log", "log", one<logarithm>},
    {"PReLU", "prelu", one<parametric_relu>},
    {"Power", "power", one<power_layer>},
    {"ReLU", "relu", one<rectifier>},
    {"ReLU6", "relu6", one<relu6>},
    {"Scale", "scale", one<scale>},
    {"Sigmoid", "sigmoid", one<unary_layer<Unary::Kind::sigmoid>>},
    {"Swish", "swish", one<swish>},
    {"TanH", "tanh", one<unary_layer<Unary::Kind::tanh>>},
    {"Threshold", "threshold", one<threshold>},
};

}  // namespace

std::span<const Row> elementwise_rows() { return kRows; }

}  // namespace ferrule::caffe
