#include <algorithm>
#include <numbers>
#include <utility>

#include "backends/cpu/simd/kernels.h"
#include "core/convert.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

/// Fills a block with a function of one vector from each source.
template <size_t... kSource, class Function>
HWY_NOINLINE bool map_sources(const Block out, const Source* given, const Function function) {
  constexpr size_t kCount = sizeof...(kSource);
  if constexpr (kCount == 1)
    if (given->repeats) {  // Rare, so the loop below does not allow for it.
      for (int64_t row = 0; row < out.rows; ++row)
        std::fill_n(out.data + row * out.pitch, out.columns, given->data[row * given->pitch]);
      const Source filled{out.data, out.pitch};
      return map_sources<kSource...>(out, &filled, function);
    }
  const Source sources[] = {given[kSource]...};
  const bool is_flat =
      out.pitch == out.columns && ((sources[kSource].pitch == (sources[kSource].repeats ? 0 : out.columns)) && ...);
  const int64_t columns = is_flat ? out.rows * out.columns : out.columns;
  // A repeated element is read from a vector of copies, with an index that is masked to 0.
  float copies[kCount][kLanes];
  const int64_t masks[] = {(kCount > 1 && sources[kSource].repeats ? 0 : -1)...};
  for (int64_t row = 0; row < (is_flat ? 1 : out.rows); ++row) {
    const float* from[] = {(sources[kSource].data + row * sources[kSource].pitch)...};
    FERRULE_UNROLL
    for (size_t i = 0; i < kCount; ++i) {
      if (kCount > 1 && sources[i].repeats) store(splat(*std::exchange(from[i], copies[i])), copies[i]);
    }
    float* to = out.data + row * out.pitch;
    for_each_vector({0, columns}, [&](int64_t i, auto at) FERRULE_LAMBDA {
      at.store(function(at.load(from[kSource] + (i & masks[kSource]))...), to + i);
    });
  }
  return true;
}

HWY_INLINE Vec as_number(hn::Mask<Floats> condition) { return hn::IfThenElseZero(condition, splat(1)); }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MAP1(formula) map_sources<0>(out, in, [=](Vec x) FERRULE_LAMBDA { return formula; })
#define MAP2(formula) map_sources<0, 1>(out, in, [=](Vec x, Vec y) FERRULE_LAMBDA { return formula; })
// NOLINTEND(bugprone-macro-parentheses)

bool apply_op(const Unary& op, const Block& out, const Source* in) {
  using Kind = Unary::Kind;
  switch (op.kind) {
    case Kind::neg: return MAP1(hn::Neg(x));
    case Kind::abs: return MAP1(hn::Abs(x));
    case Kind::bit_not: return MAP1(splat(1) - x);
    case Kind::floor: return MAP1(hn::Floor(x));
    case Kind::ceil: return MAP1(hn::Ceil(x));
    case Kind::round: return MAP1(hn::Round(x));
    case Kind::trunc: return MAP1(hn::Trunc(x));
    case Kind::sqrt: return MAP1(hn::Sqrt(x));
    case Kind::reciprocal: return MAP1(splat(1) / x);
    case Kind::exp: return MAP1(exp(x));
    case Kind::expm1: return MAP1(expm1(x));
    case Kind::log: return MAP1(log(x));
    case Kind::erf: return MAP1(erf(x));
    case Kind::sigmoid: return MAP1(times_sigmoid(splat(1), x));
    case Kind::tanh: return MAP1(tanh(x));
    case Kind::is_nan: return MAP1(as_number(hn::IsNaN(x)));
    default: return false;
  }
}

bool apply_op(const Binary& op, const Block& out, const Source* in) {
  using Kind = Binary::Kind;
  switch (op.kind) {
    case Kind::add: return MAP2(x + y);
    case Kind::sub: return MAP2(x - y);
    case Kind::bit_and:
    case Kind::mul: return MAP2(x * y);
    case Kind::div: return MAP2(x / y);
    case Kind::min: return MAP2(minimum(x, y));
    case Kind::bit_or:
    case Kind::max: return MAP2(maximum(x, y));
    case Kind::equal: return MAP2(as_number(hn::Eq(x, y)));
    case Kind::less: return MAP2(as_number(hn::Lt(x, y)));
    case Kind::less_equal: return MAP2(as_number(hn::Le(x, y)));
    default: return false;
  }
}

bool apply_op(const Select& /*op*/, const Block& out, const Source* in) {
  return map_sources<0, 1, 2>(out, in, [](Vec condition, Vec yes, Vec no) FERRULE_LAMBDA {
    return hn::IfThenElse(hn::Eq(condition, zero()), no, yes);
  });
}

bool apply_op(const Cast& /*op*/, const Block& out, const Source* in) {
  return MAP1(splat(1) - as_number(hn::Eq(x, zero())));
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

#undef MAP1
#undef MAP2

/// Calls `visit` with a zero of the C++ type, for the types that are converted here. The compiler vectorises the loops.
template <class Visit>
HWY_INLINE bool visit_convertible(DType type, const Visit& visit) {
  switch (type) {
    case DType::boolean: visit(bool{}); return true;
    case DType::u8: visit(uint8_t{}); return true;
    case DType::i8: visit(int8_t{}); return true;
    case DType::i16: visit(int16_t{}); return true;
    case DType::i32: visit(int32_t{}); return true;
    case DType::i64: visit(int64_t{}); return true;
    default: return false;
  }
}

}  // namespace

bool apply(const Operation& operation, const Block& out, const Source* sources) {
  return std::visit([&](const auto& op) { return apply_op(op, out, sources); }, operation);
}

bool to_floats(DType type, const std::byte* from, float* to, int64_t count) {
  return visit_convertible(type, [=]<class T>(T) FERRULE_LAMBDA {
    using Stored = std::conditional_t<std::same_as<T, bool>, uint8_t, T>;
    for (int64_t i = 0; i < count; ++i)
      to[i] = static_cast<float>(static_cast<T>(reinterpret_cast<const Stored*>(from)[i]));
  });
}

bool from_floats(DType type, const float* from, std::byte* to, int64_t count) {
  return visit_convertible(type, [=]<class T>(T) FERRULE_LAMBDA {
    int outliers = 0;
    for (int64_t i = 0; i < count; ++i) outliers |= !(std::abs(from[i]) < 0x1p31F);
    T* out = reinterpret_cast<T*>(to);
    if (std::same_as<T, bool>) {
      for (int64_t i = 0; i < count; ++i) out[i] = from[i] != 0;
    } else if (outliers == 0) {
      for (int64_t i = 0; i < count; ++i) out[i] = static_cast<T>(static_cast<int32_t>(from[i]));
    } else {
      for (int64_t i = 0; i < count; ++i) out[i] = convert<T>(from[i]);
    }
  });
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(bool, apply, (const Operation& operation, const Block& out, const Source* sources),
                 (operation, out, sources))
FERRULE_DISPATCH(bool, to_floats, (DType type, const std::byte* from, float* to, int64_t count),
                 (type, from, to, count))
FERRULE_DISPATCH(bool, from_floats, (DType type, const float* from, std::byte* to, int64_t count),
                 (type, from, to, count))

}  // namespace ferrule::cpu::simd
#endif
