#include "backends/cpu/fused.h"

#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace ferrule::cpu {
namespace {

std::string label(const Op& op) {
  const std::string attributes = op->attributes();
  return attributes.empty() ? std::string(op->name) : attributes.substr(0, attributes.find(','));
}

}  // namespace

Value Linear::lower(Builder& b, const Values& in) const {
  Value y = method != Method::pointwise ? conv(in[0], in[1], in[2], window, groups)
                                        : matmul(in[0], transpose_matrices(flatten(in[1], 1, in[1].rank()))) + in[2];
  y = clamp(in.size() > 3 ? y + in[3] : y, low, high);
  return reshape(activation ? b.add(*activation, {y}) : y, type.shape);
}

Dim Linear::work(const Node& node) { return Conv::work(node); }

std::string Linear::attributes() const {
  return fmt::format("{}{}{}", method != Method::pointwise ? Conv{window, groups}.attributes() : "pointwise",
                     low == -HUGE_VAL && high == HUGE_VAL ? "" : fmt::format(", clamp {:g} {:g}", low, high),
                     activation ? ", " + label(*activation) : "");
}

Value Chain::lower(Builder& b, const Values& in) const {
  Values values = in;
  for (const Link& link : links) {
    Values operands;
    for (const size_t operand : link.operands) operands.push_back(values[operand]);
    values.push_back(b.add(link.op, operands));
  }
  return reshape(values.back(), type.shape);
}

std::string Chain::attributes() const {
  std::string text;
  for (const Link& link : links) text += (text.empty() ? "" : ", ") + label(link.op);
  return text;
}

std::optional<simd::Operation> operation_of(const Op& op) {
  std::optional<simd::Operation> operation;
  if (const auto* unary = op.as<Unary>()) operation = *unary;
  if (const auto* binary = op.as<Binary>()) operation = *binary;
  if (const auto* activation = op.as<Activation>()) operation = *activation;
  if (op.as<Select>()) operation = Select{};
  const std::array<simd::Source, 3> nothing = {};
  return operation && simd::apply(*operation, {}, nothing.data()) ? operation : std::nullopt;
}

}  // namespace ferrule::cpu
