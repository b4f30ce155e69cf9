#include "backends/cpu/fused.h"

#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace ferrule::cpu {
namespace {

std::string label(const Op& op) {
  const std::string attributes = op->attributes();
  return attributes.empty() ? std::string(op->name) : attributes.substr(0, attributes.find(','));
}

}  // namespace

Value Linear::lower(Builder& b, const Values& in) const {
  Value y = method >= Method::direct ? conv(in[0], in[1], in[2], window, groups)
                                     : matmul(in[0], transpose_matrices(flatten(in[1], 1, in[1].rank()))) + in[2];
  y = clamp(in.size() > 3 ? y + in[3] : y, low, high);
  return reshape(activation ? b.add(*activation, {y}) : y, type.shape);
}

Dim Linear::work(const Node& node) { return Conv::work(node); }

std::string Linear::attributes() const {
  return fmt::format("{}{}{}", method >= Method::direct ? Conv{window, groups}.attributes() : "pointwise",
                     low == -HUGE_VAL && high == HUGE_VAL ? "" : fmt::format(", clamp {:g} {:g}", low, high),
                     activation ? ", " + label(*activation) : "");
}

Value IntegerLinear::lower(Builder& b, const Values& in) const {
  const Value sums = form.lower(b, {cast(in[0], DType::i32) - in[3], in[1], in[2]});
  return requantize ? b.add(*requantize, {sums}) : sums;
}

Value Chain::lower(Builder& b, const Values& in) const {
  Values values = in;
  for (const Link& link : links) {
    Values operands;
    for (const size_t operand : link.operands) operands.push_back(values[operand]);
    for (size_t i = 1; i < operands.size() && (link.op.as<Quantize>() || link.op.as<Dequantize>()); ++i) {
      if (operands[i].rank() > 1) operands[i] = flatten(operands[i], 0, operands[i].rank());
    }
    values.push_back(b.add(link.op, operands));
  }
  return reshape(values.back(), type.shape);
}

std::string Chain::attributes() const {
  std::string text;
  for (const Link& link : links) text += (text.empty() ? "" : ", ") + label(link.op);
  return text;
}

std::optional<simd::Operation> operation_of(const Op& op, DType input) {
  std::optional<simd::Operation> operation;
  if (input == DType::f32) {
    if (const auto* unary = op.as<Unary>()) operation = *unary;
    if (const auto* binary = op.as<Binary>()) operation = *binary;
    if (const auto* activation = op.as<Activation>()) operation = *activation;
  } else if (const auto* scaled = op.as<Requantize>(); scaled && input == DType::i32 && scaled->factors.size() == 1) {
    if (auto rescaling = simd::Rescaling::of(*scaled, 1)) operation = std::move(*rescaling);
  }
  const std::array<simd::Source, 3> nothing = {};
  return operation && simd::apply(*operation, {}, nothing.data()) ? operation : std::nullopt;
}

}  // namespace ferrule::cpu
