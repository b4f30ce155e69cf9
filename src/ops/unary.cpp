#include <array>
#include <cmath>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/elementwise.h"

namespace ferrule {
namespace {

using enum Unary::Kind;

struct Function {
  std::string_view name;
  double (*of_float)(double);
};

// In the order of `Unary::Kind`.
constexpr auto kFunctions = std::to_array<Function>({
    {"neg", [](double x) { return -x; }},
    {"abs", std::fabs},
    {"sign", [](double x) { return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x); }},
    {"bit_not", nullptr},
    {"floor", std::floor},
    {"ceil", std::ceil},
    {"round", std::nearbyint},
    {"trunc", std::trunc},
    {"sqrt", std::sqrt},
    {"reciprocal", [](double x) { return 1 / x; }},
    {"exp", std::exp},
    {"expm1", std::expm1},
    {"log", std::log},
    {"log1p", std::log1p},
    {"erf", std::erf},
    {"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"sin", std::sin},
    {"cos", std::cos},
    {"tan", std::tan},
    {"asin", std::asin},
    {"acos", std::acos},
    {"atan", std::atan},
    {"sinh", std::sinh},
    {"cosh", std::cosh},
    {"tanh", std::tanh},
    {"asinh", std::asinh},
    {"acosh", std::acosh},
    {"atanh", std::atanh},
    {"is_nan", [](double x) { return std::isnan(x) ? 1.0 : 0.0; }},
    {"is_inf", [](double x) { return std::isinf(x) ? 1.0 : 0.0; }},
});
static_assert(kFunctions.size() == static_cast<size_t>(is_inf) + 1);

template <class T>
T of_integer(Unary::Kind kind, T x, DType dtype) {
  const auto negated = static_cast<T>(0 - static_cast<uint64_t>(x));
  switch (kind) {
    case neg: return negated;
    case Unary::Kind::abs: return x > 0 ? x : negated;
    case sign: return x > 0 ? 1 : x == 0 ? 0 : -1;
    case bit_not: return dtype == DType::boolean ? 1 - x : ~x;
    default: return x;  // Rounding.
  }
}

}  // namespace

Type Unary::infer(Builder&, const Values& in) const {
  const DType dtype = in[0].dtype();
  expect(is_float(dtype) ? kind != bit_not : is_numeric(dtype) && kind <= Kind::trunc, "{} does not take {}",
         attributes(), in[0].type());
  return in[0].type().with(kind >= is_nan ? DType::boolean : dtype);
}

void Unary::eval(Eval& e) const {
  visit_wide(e.input(0).dtype(), [&]<class T>(T) {
    std::vector<T> values = widen<T>(e.input(0));
    for (T& x : values) {
      if constexpr (std::floating_point<T>) {
        x = kFunctions[static_cast<size_t>(kind)].of_float(x);
      } else {
        x = of_integer(kind, x, e.input(0).dtype());
      }
    }
    narrow(values, e.output());
  });
}

Value Unary::simplify(Builder& b, const Values& in, const Type& out) const {
  std::vector<Shape> known = known_operands(in, out);
  if (known.empty()) return {};
  for (Dim& x : known[0]) {
    if (kind == neg) x = -x;
    if (kind == Kind::abs) x = max(x, -x);
    if (kind == sign) x = clamp(x, -1, 1);
    if (kind == bit_not) x = (out.dtype == DType::boolean ? 1 : -1) - x;
  }
  return b.sizes(known[0], to_sizes(out.shape), out.dtype);
}

std::string Unary::attributes() const { return std::string(kFunctions[static_cast<size_t>(kind)].name); }

Value unary(Unary::Kind kind, Value x) { return x.builder().add(Unary{kind}, {x}); }

}  // namespace ferrule
