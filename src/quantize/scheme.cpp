#include "quantize/scheme.h"

#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "rewrite/rules.h"

namespace ferrule {
namespace {

bool is_layer(const Node& node) {
  if (node.is_constant || (!node.op.as<Conv>() && !node.op.as<MatMul>())) return false;
  const Value weights = node.inputs[1];
  const bool has_fixed_bias = node.inputs.size() < 3 || node.inputs[2].node->is_constant;
  return weights.dtype() == DType::f32 && are_plain_weights(weights) && product(weights.shape()) != 0 &&
         has_fixed_bias && !node.inputs[0].as<Dequantize>() && (node.op.as<Conv>() || weights.rank() == 2);
}

/// Whether a value's elements are all among those of its operand, and so have its range.
bool picks(Value value) {
  return value.as<Reshape>() || value.as<Transpose>() ||
         (value.as<Pool>() && value.as<Pool>()->kind == Pool::Kind::max);
}

bool is_sum(Value value) { return value.as<Binary>() && value.as<Binary>()->kind == Binary::Kind::add; }

Value origin_of(Value value) {
  while (picks(value)) value = value.operand(0);
  return value;
}

}  // namespace

int Layer::weight_axis() const { return result.as<Conv>() ? 0 : 1; }
int Layer::channel_axis() const {
  return result.as<Conv>() ? result.as<Conv>()->window.channel_axis() : result.rank() - 1;
}

Scheme::Scheme(const Graph& graph) : graph_(graph), clamp_of_(graph) {
  for (const auto& node : graph.nodes) {
    const auto* activation = node->op.as<Activation>();
    if (activation != nullptr && activation->kind == Activation::Kind::clamp &&
        result_of(node->inputs[0]).readers == 1) {
      clamp_of_[node->inputs[0]] = {node.get()};
    }
  }
  for (const auto& node : graph.nodes) {
    if (!is_layer(*node)) continue;
    const Value result = {node.get()};
    layer_of_[node.get()] = layers.size();
    layers.push_back({result, result.as<Conv>() && clamp_of_[result] ? clamp_of_[result] : result});
  }
}

std::pair<size_t, int> Scheme::key(Value value) {
  const Value origin = origin_of(value);
  return {origin.node->id, origin.index};
}

/// The tensors that every reader sees rounded. The graph's outputs, and what is only moved into them, are not.
ValueMap<uint8_t> Scheme::rounded_for_all() const {
  ValueMap<uint8_t> is_output(graph_);
  for (const Value output : graph_.outputs) is_output[origin_of(output)] = 1;
  ValueMap<uint8_t> marked(graph_);
  const auto mark = [&](Value value) { marked[value] = 1 - is_output[origin_of(value)]; };
  for (const Layer& layer : layers) {
    if (layer.is_quantized && layer.result.as<Conv>()) mark(layer.ending);
  }
  for (const auto& node : graph_.nodes) {
    const Value value = {node.get()};
    if (node->inputs.empty() || !std::ranges::all_of(node->inputs, [&](Value input) { return marked[input] != 0; }))
      continue;
    if (picks(value)) mark(value);
    if (is_sum(value)) mark(clamp_of_[value] ? clamp_of_[value] : value);
  }
  return marked;
}

Values Scheme::measured() const {
  ValueMap<uint8_t> needed = rounded_for_all();
  for (const Layer& layer : layers) needed[origin_of(layer.result.operand(0))] = 1;
  Values values;
  for (const auto& node : graph_.nodes) {
    for (const Value value : node->outputs()) {
      if (needed[value] != 0 && !picks(value)) values.push_back(value);
    }
  }
  return values;
}

/// Copies the graph. `replace` is shown each result once its node is copied, and returns what stands for it.
Graph Scheme::rebuild(const Replace& replace, const std::function<Values(const ValueMap<Value>&)>& outputs) const {
  Builder b;
  ValueMap<Value> copies(graph_);
  for (const Value input : graph_.inputs) copies[input] = b.input(name_of(input), input.type());
  for (const auto& node : graph_.nodes) {
    if (node->op.as<Input>()) continue;
    b.sources = node->sources;
    const Values inputs = std::as_const(copies)[node->inputs];
    const Values results = b.copy(*node, inputs, node->bodies);
    for (const Value old : node->outputs()) {
      copies[old] = replace ? replace(old, results[old.index], inputs) : results[old.index];
      Builder::name(copies[old], name_of(old));
    }
  }
  return outputs ? b.finish(outputs(copies)) : b.finish(std::as_const(copies)[graph_.outputs], graph_.output_names);
}

Graph Scheme::exposing(const Values& values) const {
  // Convolutions run with their channels last, so this transpose cancels the one that would follow them.
  ValueMap<uint8_t> has_channels_first(graph_);
  for (const auto& node : graph_.nodes) {
    if (node->inputs.empty() || node->results.empty()) continue;
    const Value value = {node.get()};
    const bool keeps_layout = value.as<Activation>() || value.as<Unary>() || value.as<Binary>() || value.as<Pool>();
    has_channels_first[value] = value.as<Conv>() ? !value.as<Conv>()->window.channels_last
                                                 : keeps_layout && has_channels_first[value.operand(0)] != 0;
  }
  return rebuild({}, [&](const ValueMap<Value>& copies) {
    Values outputs = copies[graph_.outputs];
    for (const Value value : values) {
      const bool turns = has_channels_first[value] != 0 && value.rank() == 4;
      outputs.push_back(turns ? transpose(copies[value], {0, 2, 3, 1}) : copies[value]);
    }
    return outputs;
  });
}

Value Scheme::rounded(Value value, Value old) const {
  if (ranges.empty() || value.as<Dequantize>()) return value;
  const Quantization& range = ranges.at(key(old));
  return dequantize(quantize(value, DType::u8, range), range);
}

Value Scheme::apply(const Layer& layer, const Values& inputs) const {
  Builder& b = inputs[0].builder();
  const auto& [codes, scales, granularity, error] = layer.weights;
  const Value x = rounded(inputs[0], layer.result.operand(0));
  const Value weights = dequantize(b.constant(codes), b.constant(scales),
                                   full(b, codes.dtype(), to_shape(scales.shape()), 0), {DType::f32, granularity});
  Value bias = inputs.size() > 2 ? inputs[2] : Value();
  if (!layer.correction.empty()) {
    const Value correction = b.constant(make_tensor(DType::f32, {std::ssize(layer.correction)}, layer.correction));
    bias = bias ? bias + correction : correction;
  }
  const auto* op = layer.result.as<Conv>();
  if (op == nullptr) return bias ? matmul(x, weights) + bias : matmul(x, weights);
  if (bias && !ranges.empty()) {
    const Value units = b.constant(scales) * ranges.at(key(layer.result.operand(0))).scales[0];
    bias = dequantize(b.constant(evaluate(quantize(bias, units, {}, {DType::i32}))), units, {});
  }
  return conv(x, weights, bias, op->window, op->groups);
}

Graph Scheme::probing(std::span<const Scheme> schemes) {
  const Scheme& first = schemes[0];
  const ValueMap<uint8_t> marked = first.rounded_for_all();
  Values outputs;
  const auto probe = [&](Value old, Value right, const Values& inputs) {
    const auto found = first.layer_of_.find(old.node);
    if (found == first.layer_of_.end()) return right;
    const Value ending = first.layers[found->second].ending;
    const auto ended = [&](Value value) {
      return ending == old ? value : value.builder().add(ending.node->op, {value});
    };
    const Sizes all = axes_from(right, 0);
    Sizes places = all;
    std::erase(places, first.layers[found->second].channel_axis());
    const Value wanted = ended(right);
    outputs.push_back(sum(wanted * wanted, all));
    for (const Scheme& scheme : schemes) {
      const Value rough = scheme.apply(scheme.layers[found->second], inputs);
      const Value miss = (marked[ending] != 0 ? scheme.rounded(ended(rough), ending) : ended(rough)) - wanted;
      outputs.insert(outputs.end(), {mean(rough - right, places), sum(miss * miss, all)});
    }
    return right;
  };
  return first.rebuild(probe, [&](const ValueMap<Value>&) { return outputs; });
}

Graph Scheme::quantized() const {
  const ValueMap<uint8_t> marked = rounded_for_all();
  const auto replace = [&](Value old, Value value, const Values& inputs) {
    const auto found = layer_of_.find(old.node);
    if (found != layer_of_.end() && layers[found->second].is_quantized) value = apply(layers[found->second], inputs);
    return marked[old] != 0 ? rounded(value, old) : value;
  };
  // A matmul's correction joins the bias that follows it.
  const Pattern sums = patterns::made_by<MatMul>({});
  const Pattern first = patterns::any_constant();
  const Pattern second = patterns::any_constant();
  return apply_rules(rebuild(replace, {}), {{"merge-offsets", sums + first + second,
                                             [=](const Match& m) { return m[sums] + (m[first] + m[second]); }}});
}

}  // namespace ferrule
