#include <algorithm>

#include "backends/cuda/passes.h"
#include "core/elements.h"
#include "ir/rewriter.h"
#include "rewrite/layout.h"
#include "rewrite/rules.h"

namespace ferrule::cuda {
namespace {

Graph with_own_operators(const Engine& engine, const Graph& graph) {
  Graph own = {{}, graph.inputs, graph.outputs, graph.output_names};
  const auto redirect = [&](Values& values) {
    for (Value& value : values) value.node = own.nodes[value.node->id].get();
  };
  for (const auto& original : graph.nodes) {
    Node& node = *own.nodes.emplace_back(std::make_unique<Node>(*original));
    if (const Identity identity = engine.identify(node.op); identity.attributes != nullptr) {
      node.op = SharedOperators::make(identity);
    }
    node.bodies = transform_bodies(node, [&](const Graph& body) { return with_own_operators(engine, body); });
    redirect(node.inputs);
  }
  redirect(own.inputs);
  redirect(own.outputs);
  return own;
}

bool has_attention_kernel(const Node& node, bool uses_halves) {
  const auto suits = [](const Dim& size) {
    return size.is_constant() && size.value() % 16 == 0 && size.value() > 0 && size.value() <= 128;
  };
  const DType dtype = node.type().dtype;
  return (dtype == DType::f16 || (uses_halves && dtype == DType::f32)) &&
         std::ranges::all_of(std::span(node.inputs).first(3), [&](Value input) { return suits(input.dim(-1)); });
}

/// The first place of the best element is the least of all its places.
Value as_reductions(const ArgReduce& op, Value x) {
  Value is_best = is_equal(x, reduce(op.largest ? Reduce::Kind::max : Reduce::Kind::min, x, {op.axis}));
  if (is_float(x.dtype())) is_best = is_best | unary(Unary::Kind::is_nan, x);
  const Value places = positions(x, op.axis);
  return reduce(Reduce::Kind::min, where(is_best, places, size_like(places, x.dim(op.axis))), {op.axis});
}

Value as_arithmetic(const Requantize& op, Value sums) {
  const auto table = [&](DType dtype, const std::function<double(double)>& entry) {
    std::vector<double> entries(op.factors.size());
    std::ranges::transform(op.factors, entries.begin(), entry);
    const Value vector = sums.builder().constant(make_tensor(dtype, {std::ssize(entries)}, entries));
    return entries.size() == 1 ? reshape(vector, {}) : along(vector, sums, op.axis);
  };
  const auto whole = [&](int64_t number) {
    return sums.builder().constant(make_tensor(DType::i64, {}, Sizes{number}));
  };
  Value y;
  if (op.rounding == Rounding::float_product) {
    y = cast(round(clamp(cast(sums, DType::f32) * table(DType::f32, std::identity()), -0x1p62, 0x1p62)), DType::i64);
  } else {
    const auto shifted = [](Value x, Value by) { return binary(Binary::Kind::shift_right, x, by); };
    const auto half_of = [&](Value shift) { return shifted(binary(Binary::Kind::shift_left, 1, shift), whole(1)); };
    const Value exponent = table(DType::i64, [](double factor) { return FixedPoint::of(factor).exponent; });
    const Value multiplier = table(DType::i64, [](double factor) { return FixedPoint::of(factor).multiplier; });
    const Value first = 31 - maximum(exponent, 0);
    const Value second = maximum(-exponent, 0);
    y = shifted(cast(sums, DType::i64) * multiplier + half_of(first), first);
    y = shifted(y + half_of(second) - where(is_less(y, 0), minimum(second, 1), 0), second);
  }
  return cast(minimum(maximum(y + whole(op.zero_point), whole(op.low)), whole(op.high)), op.to);
}

/// Two primitives that need no kernel of their own.
Values as_fusible(Builder&, Node& node) {
  if (node.is_constant || !has_kernel_types(node)) return {};
  if (const auto* op = node.op.as<ArgReduce>()) return {as_reductions(*op, node.inputs[0])};
  const auto* op = node.op.as<Requantize>();
  if (op == nullptr) return {};
  const bool needs_128_bits = op->rounding == Rounding::fixed_point && node.inputs[0].dtype() == DType::i64;
  return needs_128_bits ? Values() : Values{as_arithmetic(*op, node.inputs[0])};
}

}  // namespace

Graph adopt(const Engine& engine, const Graph& graph) { return with_own_operators(engine, engine.lower(graph)); }

bool gains_from_halves(const Graph& graph) {
  const auto is_no_product = [](const Node& node) {
    const bool is_product = node.op.as<Conv>() || node.op.as<MatMul>() || node.op.as<Attention>();
    return !is_product || node.type().dtype != DType::f32;
  };
  const auto is_not_quantized = [](const Node& node) {
    return node.is_constant || (!node.op.as<Quantize>() && !node.op.as<Requantize>());
  };
  return !all_nodes(graph, is_no_product) && all_nodes(graph, is_not_quantized);
}

Graph optimize(const Graph& graph, bool uses_halves) {
  Graph result = with_layout(apply_rules(graph, join({portable_rules(), attention_rules()})), true);
  result = lower(result, [&](const Node& node) {
    return node.is_constant || !node.op.as<Attention>() || has_attention_kernel(node, uses_halves);
  });
  result = apply_rules(result, layer_rules());
  if (uses_halves) result = with_halves(result);
  return fuse(lower(rewrite(result, as_fusible), [](const Node& node) {
    return node.is_constant || node.op.as<Layer>() || node.op.as<Attention>();
  }));
}

}  // namespace ferrule::cuda
