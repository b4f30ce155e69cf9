#pragma once

#include "ops/elementwise.h"

namespace ferrule {

/// The elementwise composites.
struct Activation {
  enum class Kind : uint8_t {
    clamp,         ///< To [alpha, beta], either of which may be infinite. Also takes integers.
    leaky_relu,    ///< x where it is positive, else alpha·x.
    hard_sigmoid,  ///< clamp(alpha·x + beta, 0, 1)
    hard_swish,    ///< x·clamp(alpha·x + beta, 0, 1)
    swish,         ///< x·sigmoid(alpha·x)
    gelu,          ///< x·Φ(x)
    gelu_tanh,     ///< Its approximation by tanh.
    elu,           ///< x where it is positive, else alpha·(exp(x) - 1).
    softplus,      ///< log(1 + exp(x))
  };
  static constexpr std::string_view name = "activation";
  Kind kind;
  double alpha = 0;
  double beta = 0;

  Type infer(Builder&, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return product(node.type().shape); }
  std::string attributes() const;
  bool operator==(const Activation&) const = default;
};

Value activate(Value x, const Activation& activation);
Value clamp(Value x, double low, double high);
Value relu(Value x);
/// Like `clamp`, for bounds that broadcast. Each may be no value, and where they cross the upper one wins.
Value clip(Value x, Value low, Value high);

/// x where it is positive, else slope·x.
Value prelu(Value x, Value slope);
/// gamma·elu(x), by default with the constants that make it self-normalising.
Value selu(Value x, double alpha = 1.6732632423543772, double gamma = 1.0507009873554805);
/// alpha·elu(x / alpha)
Value celu(Value x, double alpha);
/// x·tanh(softplus(x))
Value mish(Value x);
/// x / (1 + |x|)
Value softsign(Value x);
/// x where it is over the threshold, else 0.
Value thresholded_relu(Value x, double threshold);
/// 0 within ±limit, and elsewhere x moved toward 0 by the bias.
Value shrink(Value x, double limit, double bias);

/// Half-precision and narrower floats as float32, so that a lowering's steps lose nothing; other types unchanged.
Value promoted(Value x);
/// The same, with integers and booleans made floats too.
Value as_float(Value x, DType for_integers = DType::f32);

}  // namespace ferrule
