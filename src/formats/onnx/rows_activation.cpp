#include <cmath>

#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/softmax.h"

namespace ferrule::onnx {
namespace {

using enum Activation::Kind;

Value clip_row(NodeReader& n) {
  const auto bound = [&](size_t i) { return n.has_input(i) ? reshape(n.input(i), {}) : Value(); };
  return clip(n.input(0), bound(1), bound(2));
}

Value clip_by_attributes(NodeReader& n) {
  const double high = n.number("max", HUGE_VAL);
  return ferrule::clamp(n.input(0), std::min(n.number("min", -HUGE_VAL), high), high);
}

Value prelu_row(NodeReader& n) {
  const Value x = n.input(0);
  const Value slope = n.input(1);
  return prelu(x, n.opset < 7 && slope.rank() == 1 && x.rank() > 1 ? along(slope, x, 1) : slope);
}

Value gelu_of(NodeReader& n) {
  return activate(n.input(0), {n.choice("approximate", {"none", "tanh"}) == 0 ? gelu : gelu_tanh});
}

Value swish_of(NodeReader& n) { return activate(n.input(0), {swish, n.number("alpha", 1)}); }

Value selu_row(NodeReader& n) { return selu(n.input(0), n.number("alpha", 1.6732632F), n.number("gamma", 1.050701F)); }

/// Before opset 13, all axes from `axis` on are normalised together.
Value over_flattened_tail(NodeReader& n, Value (*normalize)(Value, int64_t)) {
  const Value x = n.input(0);
  const int64_t axis = n.integer("axis", 1);
  const int first = axis == x.rank() ? x.rank() : normalize_axis(axis, x.rank());
  return reshape(normalize(flatten(x, first, x.rank()), -1), x.shape());
}

// clang-format off
constexpr Row kRows[] = {
    {"Celu", 12, [](NodeReader& n) { return celu(n.input(0), n.number("alpha", 1)); }},
    {"Clip", 1, clip_by_attributes},
    {"Clip", 11, clip_row},
    {"Elu", 1, [](NodeReader& n) { return activate(n.input(0), {elu, n.number("alpha", 1)}); }},
    {"GeGLU", 29, [](NodeReader& n) { return gelu_of(n) * n.input(1); }},
    {"Gelu", 20, gelu_of},
    {"HardSigmoid", 1, [](NodeReader& n) {
       return activate(n.input(0), {hard_sigmoid, n.number("alpha", 0.2F), n.number("beta", 0.5)}); }},
    {"HardSwish", 14, [](NodeReader& n) { return activate(n.input(0), {hard_swish, 1.0 / 6, 0.5}); }},
    {"LeakyRelu", 1, [](NodeReader& n) { return activate(n.input(0), {leaky_relu, n.number("alpha", 0.01F)}); }},
    {"LogSoftmax", 1, [](NodeReader& n) { return over_flattened_tail(n, log_softmax); }},
    {"LogSoftmax", 13, [](NodeReader& n) { return log_softmax(n.input(0), n.integer("axis", -1)); }},
    {"Mish", 18, [](NodeReader& n) { return mish(n.input(0)); }},
    {"PRelu", 1, prelu_row},
    {"Relu", 1, [](NodeReader& n) { return relu(n.input(0)); }},
    {"Selu", 1, selu_row},
    {"Shrink", 9, [](NodeReader& n) { return shrink(n.input(0), n.number("lambd", 0.5), n.number("bias", 0)); }},
    {"Softmax", 1, [](NodeReader& n) { return over_flattened_tail(n, softmax); }},
    {"Softmax", 13, [](NodeReader& n) { return softmax(n.input(0), n.integer("axis", -1)); }},
    {"Softplus", 1, [](NodeReader& n) { return activate(n.input(0), {softplus}); }},
    {"Softsign", 1, [](NodeReader& n) { return softsign(n.input(0)); }},
    {"SwiGLU", 28, [](NodeReader& n) { return swish_of(n) * n.input(1); }},
    {"Swish", 24, swish_of},
    {"ThresholdedRelu", 1, [](NodeReader& n) { return thresholded_relu(n.input(0), n.number("alpha", 1)); }},
};
// clang-format on

}  // namespace

Rows activation_rows() { return kRows; }

}  // namespace ferrule::onnx
