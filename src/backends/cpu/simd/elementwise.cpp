#include <numbers>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/map-inl.h"
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

bool apply_op(const Unary& op, const Block& out, const Source* in) {
  using Kind = Unary::Kind;
  switch (op.kind) {
    case Kind::neg: return MAP1(hn::Neg(x));
    case Kind::abs: return MAP1(hn::Abs(x));
    // Where Highway rounds by way of integers, a zero loses its sign.
    case Kind::floor: return MAP1(hn::CopySign(hn::Floor(x), x));
    case Kind::ceil: return MAP1(hn::CopySign(hn::Ceil(x), x));
    case Kind::round: return MAP1(hn::CopySign(hn::Round(x), x));
    case Kind::trunc: return MAP1(hn::CopySign(hn::Trunc(x), x));
    case Kind::sqrt: return MAP1(hn::Sqrt(x));
    case Kind::reciprocal: return MAP1(splat(1) / x);
    case Kind::exp: return MAP1(exp(x));
    case Kind::expm1: return MAP1(expm1(x));
    case Kind::log: return MAP1(log(x));
    case Kind::erf: return MAP1(erf(x));
    case Kind::sigmoid: return MAP1(times_sigmoid(splat(1), x));
    case Kind::tanh: return MAP1(tanh(x));
    default: return false;
  }
}

bool apply_op(const Binary& op, const Block& out, const Source* in) {
  using Kind = Binary::Kind;
  switch (op.kind) {
    case Kind::add: return MAP2(x + y);
    case Kind::sub: return MAP2(x - y);
    case Kind::mul: return MAP2(x * y);
    case Kind::div: return MAP2(x / y);
    case Kind::min: return MAP2(minimum(x, y));
    case Kind::max: return MAP2(maximum(x, y));
    default: return false;
  }
}

bool apply_op(const Activation& op, const Block& out, const Source* in) {
  using Kind = Activation::Kind;
  const auto alpha = static_cast<float>(op.alpha);
  const auto beta = static_cast<float>(op.beta);
  const auto gate = [=](Vec x)
                        FERRULE_LAMBDA { return clamp(hn::MulAdd(x, splat(alpha), splat(beta)), zero(), splat(1)); };
  constexpr float kTanhScale = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  switch (op.kind) {
    case Kind::clamp: return MAP1(clamp(x, splat(alpha), splat(beta)));
    case Kind::leaky_relu: return MAP1(hn::IfThenElse(hn::Lt(x, zero()), x * splat(alpha), x));
    case Kind::hard_sigmoid: return MAP1(gate(x));
    case Kind::hard_swish: return MAP1(x * gate(x));
    case Kind::swish: return MAP1(times_sigmoid(x, x, alpha));
    case Kind::gelu: return MAP1(gelu(x));
    case Kind::gelu_tanh: return MAP1(times_sigmoid(x, x * polynomial(x * x, 1.0F, 0.044715F), kTanhScale));
    case Kind::elu: return MAP1(hn::IfThenElse(hn::Lt(x, zero()), expm1(x) * splat(alpha), x));
    case Kind::softplus: return MAP1(at_least(zero(), x) + hn::Log1p(kFloats, exp(hn::Neg(hn::Abs(x)))));
  }
  return false;
}

}  // namespace

HWY_NOINLINE Source spread(const Source& in, const Block& out) {
  for (int64_t row = 0; row < out.rows; ++row)
    std::fill_n(out.data + row * out.pitch, out.columns, in.data[row * in.pitch]);
  return {out.data, out.pitch};
}

bool apply(const Operation& operation, const Block& out, const Source* sources) {
  if (const auto* op = std::get_if<Activation>(&operation)) return apply_op(*op, out, sources);
  if (const auto* op = std::get_if<Unary>(&operation)) return apply_op(*op, out, sources);
  if (const auto* op = std::get_if<Binary>(&operation)) return apply_op(*op, out, sources);
  if (std::holds_alternative<MultiplyAdd>(operation)) {
    return map_sources<0, 1, 2>(out, sources,
                                [](Vec x, Vec y, Vec z) FERRULE_LAMBDA { return in_register(x * y) + z; });
  }
  return rescale(std::get<Rescaling>(operation), out, sources);
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(bool, apply, (const Operation& operation, const Block& out, const Source* sources),
                 (operation, out, sources))

}  // namespace ferrule::cpu::simd
#endif
