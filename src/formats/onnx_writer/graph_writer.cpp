#include "formats/onnx_writer/graph_writer.h"

#include "formats/onnx_writer/node_writer.h"
#include "ir/interpreter.h"

namespace ferrule::onnx_writer {
namespace {

bool is_alias(const Node& node) { return node.op.as<OnnxNode>() != nullptr && node.op.as<OnnxNode>()->type.empty(); }

/// The name that the value has in the user's file, if it is that very tensor.
std::string_view own_name(Value value) {
  return result_of(value).permutation.empty() ? std::string_view(name_of(value)) : std::string_view();
}

}  // namespace

GraphWriter::GraphWriter(Module& module, const Graph& graph, const GraphWriter* outer)
    : graph_(graph),
      is_body_(outer != nullptr),
      statements_{module},
      sizes_(statements_, outer != nullptr ? &outer->sizes_ : nullptr),
      names_(graph),
      reserved_(graph) {}

/// Constants and sizes are written when they are first read.
const std::string& GraphWriter::read(Value value, bool keep_local) {
  std::string& name = names_[value];
  if (!name.empty()) return name;
  if (const auto* sizes = value.as<SizeValues>()) return name = sizes_.write(*sizes);
  return name = statements_.constant(evaluate(value), own_name(value), keep_local);
}

Attribute GraphWriter::write_body(std::string_view attribute, const Node& node, const Body& body, Names& captures) {
  const Graph& graph = *body.graph;
  UniqueNames& unique = statements_.module.tensor_names;
  const size_t declared = graph.inputs.size() - body.captures;
  Names inputs;
  Names outputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    inputs.push_back(i < declared ? unique.claim("body_input") : read(node.inputs[body.first_capture + i - declared]));
  }
  for (const Value output : graph.outputs)
    outputs.push_back(unique.claim(own_name(output).empty() ? "body_output" : own_name(output)));
  std::set<std::string> needed;
  Encoder encoded = GraphWriter(statements_.module, graph, this)
                        .write(inputs, declared, outputs, needed, {}, node.op.as<OnnxNode>()->type == "Loop");
  captures.insert(captures.end(), needed.begin(), needed.end());
  return {attribute, encoded.text(2, attribute)};
}

std::string GraphWriter::claim_name(Value value, std::string_view type) {
  if (!reserved_[value].empty()) return reserved_[value];
  const Sources& sources = value.node->sources;
  const std::string made_up =
      sources.empty() || sources[0]->name.empty() ? std::string(type) : fmt::format("{}/{}", sources[0]->name, type);
  return statements_.module.tensor_names.claim(own_name(value).empty() ? made_up : own_name(value));
}

void GraphWriter::write_node(Node& node) {
  if (const auto* reads = node.op.as<ReadSizes>()) {
    return sizes_.observe_elements(read(node.inputs[0]), node.inputs[0].type(), reads->symbols);
  }
  const auto* op = node.op.as<OnnxNode>();
  if (op == nullptr) return;
  Statement statement{op->type, {}, {}, op->list, node.sources.empty() ? "" : node.sources.front()->name};
  const size_t operands = node.bodies.empty() ? node.inputs.size() : node.bodies[0].first_capture;
  // ONNX Runtime's optimiser fails on quantised weights that lie outside the graph that dequantises them.
  const bool keep_local = is_body_ && op->type == "DequantizeLinear";
  for (size_t i = 0; i < operands; ++i) statement.inputs.push_back(read(node.inputs[i], keep_local));
  for (const size_t gap : op->gaps) statement.inputs.emplace(statement.inputs.begin() + static_cast<int64_t>(gap));
  while (!statement.inputs.empty() && statement.inputs.back().empty()) statement.inputs.pop_back();
  for (size_t i = 0; i < node.bodies.size(); ++i) {
    statement.attributes.push_back(write_body(op->graphs[i], node, node.bodies[i], statement.captures));
  }
  bool may_merge = node.bodies.empty() && !op->type.starts_with("Random");
  for (const Value result : node.outputs()) {
    expect_type(result.type(), statements_.module.opset);
    may_merge &= reserved_[result].empty();
    statement.outputs.push_back(is_alias(node) ? statement.inputs[result.index] : claim_name(result, op->type));
  }
  const Names results = is_alias(node) ? statement.outputs : statements_.add(std::move(statement), may_merge);
  for (const Value result : node.outputs()) sizes_.observe(names_[result] = results[result.index], result.type());
}

Encoder GraphWriter::write(const Names& inputs, size_t declared, const Names& outputs, std::set<std::string>& needed,
                           const SizeNamer& name_size, bool is_loop) {
  const int opset = statements_.module.opset;
  Encoder interface;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type& type = graph_.inputs[i].type();
    expect_type(type, opset);
    sizes_.observe(names_[graph_.inputs[i]] = inputs[i], type);
    if (i < declared) interface.message(11, value_info(inputs[i], type, name_size));
    if (i == 0 && is_loop) {  // ONNX also passes the condition to the body.
      interface.message(11, value_info(statements_.module.tensor_names.claim("condition"), {DType::boolean, {}}, {}));
    }
  }
  for (size_t i = outputs.size(); i-- > 0;) {
    Value value = graph_.outputs[i];
    while (is_alias(*value.node)) value = value.operand(value.index);
    reserved_[value] = outputs[i];
  }
  for (const auto& node : graph_.nodes) with_context([&] { return node->describe(); }, [&] { write_node(*node); });
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value value = graph_.outputs[i];
    if (const std::string name = read(value); name != outputs[i]) {
      expect(opset >= (value.dtype() == DType::optional ? 16
                       : is_container(value.dtype())    ? 14
                                                        : 1),
             "a {} cannot be copied", value.dtype());
      statements_.list.push_back({"Identity", {name}, {outputs[i]}});
    }
    interface.message(12, value_info(outputs[i], value.type(), name_size));
  }
  needed.insert(outputs.begin(), outputs.end());
  return {statements_.encode(needed).bytes + interface.bytes};
}

}  // namespace ferrule::onnx_writer
