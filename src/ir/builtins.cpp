#include "ir/builtins.h"

#include <algorithm>

#include "core/elements.h"
#include "ir/eval.h"

namespace ferrule {

void Constant::eval(Eval& e) const { e.yield(0, tensor); }

std::string Constant::attributes() const {
  if (!is_numeric(tensor.dtype()) || tensor.size() > 8) return {};
  std::string text;
  for (const double value : widen<double>(tensor)) text += fmt::format("{}{:g}", text.empty() ? "" : ",", value);
  return text;
}

void SizeValues::eval(Eval& e) const { narrow(e(elements), e.output()); }

void ReadSizes::eval(Eval& e) const {
  // Beyond the limit a number can only mean "to the end", as in a slice; no tensor could have such a size.
  const Sizes values = widen<int64_t>(e.input(0));
  for (size_t i = 0; i < symbols.size(); ++i) e.define(symbols[i], std::clamp(values[i], -Dim::kLimit, Dim::kLimit));
}

void Check::eval(Eval& e) const {
  const int64_t a = e(left);
  const int64_t b = e(right);
  const bool holds =
      a == b || (relation == Relation::at_least && a > b) || (relation == Relation::equal_or_one && a == 1);
  expect(holds, "{} (here {} against {})", complaint, a, b);
}

const Tensor* constant_of(Value value) {
  const auto* constant = value.as<Constant>();
  return constant != nullptr ? &constant->tensor : nullptr;
}

std::optional<double> scalar_of(Value value) {
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr || tensor->size() != 1 || !is_numeric(tensor->dtype())) return std::nullopt;
  return widen<double>(*tensor)[0];
}

std::optional<Shape> known_elements(Value value) {
  if (const auto* sizes = value.as<SizeValues>()) return sizes->elements;
  const Tensor* tensor = constant_of(value);
  if (tensor == nullptr || tensor->size() > kMostSizeValues) return std::nullopt;
  if (!is_signed_integer(tensor->dtype()) && tensor->dtype() != DType::boolean) return std::nullopt;
  return to_shape(widen<int64_t>(*tensor));
}

}  // namespace ferrule
