#include "formats/onnx/graph.h"

#include <algorithm>
#include <unordered_set>

#include "formats/onnx/tensors.h"

// Numbers in calls on a `Message` are the field numbers of onnx.proto.
namespace ferrule::onnx {
namespace {

std::string_view domain_named(std::string_view name) { return name == "ai.onnx" ? "" : name; }

Opsets parse_opsets(const std::vector<Message>& imports) {
  Opsets opsets;
  for (const Message& entry : imports) {
    int64_t& version = opsets[domain_named(entry.text(1))];
    version = std::max(version, entry.integer(2));
  }
  return opsets;
}

std::vector<ValueDef> parse_values(const std::vector<Message>& messages) {
  std::vector<ValueDef> values;
  values.reserve(messages.size());
  for (const Message& value : messages) values.push_back({.name = value.text(1), .type = value.message(2)});
  return values;
}

GraphDef parse_graph(const Message& graph);

void schedule_body(GraphDef& graph) {
  const Names inputs = names_of(graph.inputs);
  graph.body = graph.schedule(names_of(graph.outputs), inputs);
  const std::unordered_set<std::string_view> own(inputs.begin(), inputs.end());
  for (const std::string_view name : graph.body.reads) {
    if (!own.contains(name) && !graph.initializers.contains(name)) graph.captures.push_back(name);
  }
}

std::vector<AttributeDef> parse_attributes(const std::vector<Message>& messages) {
  std::vector<AttributeDef> attributes;
  for (const Message& message : messages) {
    attributes.push_back({.name = message.text(1), .reference = message.text(21), .message = message});
    if (!message.has(6)) continue;
    auto graph = std::make_shared<GraphDef>(parse_graph(message.message(6)));
    schedule_body(*graph);
    attributes.back().graph = std::move(graph);
  }
  return attributes;
}

void add_nodes(GraphDef& graph, const std::vector<Message>& messages) {
  graph.nodes.reserve(messages.size());
  for (const Message& message : messages) {
    NodeDef node = {.name = message.text(3),
                    .domain = domain_named(message.text(7)),
                    .op_type = message.text(4),
                    .overload = message.text(8),
                    .inputs = message.texts(1),
                    .outputs = message.texts(2),
                    .attributes = parse_attributes(message.messages(5))};
    node.reads = node.inputs;
    std::erase(node.reads, "");
    for (const AttributeDef& attribute : node.attributes) {
      if (attribute.graph) std::ranges::copy(attribute.graph->captures, std::back_inserter(node.reads));
    }
    for (const std::string_view output : node.outputs) {
      if (output.empty()) continue;
      if (node.name.empty()) node.name = output;
      expect(graph.producers.emplace(output, graph.nodes.size()).second, "the tensor \"{}\" is written twice", output);
    }
    graph.nodes.push_back(std::move(node));
  }
}

GraphDef parse_graph(const Message& message) {
  GraphDef graph = {.inputs = parse_values(message.messages(11)), .outputs = parse_values(message.messages(12))};
  for (const Message& tensor : message.messages(5)) graph.initializers[tensor.text(8)] = {tensor, false};
  for (const Message& tensor : message.messages(15)) graph.initializers[tensor.message(1).text(8)] = {tensor, true};
  add_nodes(graph, message.messages(1));
  return graph;
}

void parse_function(const Message& message, FunctionDef& function) {
  for (const std::string_view name : message.texts(4)) function.graph.inputs.push_back({name});
  for (const std::string_view name : message.texts(5)) function.graph.outputs.push_back({name});
  add_nodes(function.graph, message.messages(7));
  schedule_body(function.graph);
  function.opsets = parse_opsets(message.messages(9));
  function.defaults = parse_attributes(message.messages(11));
}

}  // namespace

TypeDef TypeDef::parse(const Message& type) {
  enum Kind : uint8_t { kTensor = 1, kSequence = 4, kMap = 5, kOpaque = 7, kSparseTensor = 8, kOptional = 9 };
  expect(!type.has(kMap), "maps are not supported");
  expect(!type.has(kOpaque), "opaque types are not supported");
  for (const auto& [kind, dtype] : {std::pair(kSequence, DType::sequence), std::pair(kOptional, DType::optional)}) {
    if (type.has(kind)) return {dtype, {}, std::make_shared<const TypeDef>(parse(type.message(kind).message(1)))};
  }
  const Message tensor = type.message(type.has(kSparseTensor) ? kSparseTensor : kTensor);
  TypeDef result;
  if (tensor.integer(1) != 0) result.dtype = dtype_of(tensor.integer(1));
  if (!tensor.has(2)) return result;
  result.shape.emplace();
  for (const Message& size : tensor.message(2).messages(1))
    result.shape->push_back({size.integer(1, -1), size.text(2)});
  return result;
}

std::shared_ptr<const Type> TypeDef::as_item() const {
  if (item) return std::make_shared<const Type>(Type{*dtype, {-1}, item->as_item()});
  if (!dtype || !shape) return nullptr;
  Shape sizes;
  for (const Size& size : *shape) sizes.emplace_back(std::max<int64_t>(size.value, -1));
  return std::make_shared<const Type>(Type{*dtype, std::move(sizes)});
}

std::string NodeDef::kind() const {
  return domain.empty() ? std::string(op_type) : fmt::format("{}.{}", domain, op_type);
}

Schedule GraphDef::schedule(const Names& wanted, const Names& given) const {
  enum class State : uint8_t { unseen, open, done };
  const std::unordered_set<std::string_view> known(given.begin(), given.end());
  std::unordered_set<std::string_view> read;
  std::vector<State> states(nodes.size());
  std::vector<std::pair<size_t, size_t>> path;  // Of a depth-first search: each node, and the next of its reads.
  Schedule result;
  const auto reach = [&](std::string_view name) {
    const auto producer = known.contains(name) ? producers.end() : producers.find(name);
    if (producer == producers.end()) {
      if (read.insert(name).second) result.reads.push_back(name);
      return;
    }
    State& state = states[producer->second];
    expect(state != State::open, "the graph has a cycle through the tensor \"{}\"", name);
    if (state == State::done) return;
    state = State::open;
    path.emplace_back(producer->second, 0);
  };
  bool file_order_works = true;
  for (const std::string_view name : wanted) {
    for (reach(name); !path.empty();) {
      const auto [node, next] = path.back();
      if (next < nodes[node].reads.size()) {
        ++path.back().second;
        const auto producer = producers.find(nodes[node].reads[next]);
        file_order_works = file_order_works && (producer == producers.end() || producer->second < node);
        reach(nodes[node].reads[next]);
      } else {
        states[node] = State::done;
        result.nodes.push_back(&nodes[node]);
        path.pop_back();
      }
    }
  }
  if (file_order_works) std::ranges::sort(result.nodes);
  return result;
}

ModelDef::ModelDef(const Message& model)
    : ir_version(model.integer(1)), opsets(parse_opsets(model.messages(8))), graph_message_(model.message(7)) {
  expect(model.has(7), "the file is cut short or damaged: it has no graph");
  if (ir_version < 3) opsets.try_emplace("", 1);
  expect(!opsets.empty(), "the file is cut short or damaged: it names no opset");
  graph = parse_graph(graph_message_);
  for (const Message& function : model.messages(25)) {
    const auto [entry, is_new] =
        functions_.try_emplace({domain_named(function.text(10)), function.text(1), function.text(13)});
    expect(is_new, "the function \"{}\" is defined twice", function.text(1));
    parse_function(function, entry->second);
    entry->second.opsets.insert(opsets.begin(), opsets.end());
  }

  const auto note = [&](const char* key, std::string_view text) {
    if (!text.empty()) metadata[key] = text;
  };
  note("producer_name", model.text(2));
  note("producer_version", model.text(3));
  note("domain", model.text(4));
  note("description", model.text(6));
  note("graph_name", graph_message_.text(2));
  note("graph_description", graph_message_.text(10));
  if (model.has(5)) note("model_version", std::to_string(model.integer(5)));
  if (opsets.contains("")) note("opset", std::to_string(opsets[""]));
  for (const Message& entry : model.messages(14)) metadata[custom_keys.emplace_back(entry.text(1))] = entry.text(2);
}

const FunctionDef* ModelDef::function_of(const NodeDef& node) const {
  const auto found = functions_.find({node.domain, node.op_type, node.overload});
  return found == functions_.end() ? nullptr : &found->second;
}

std::unordered_map<std::string_view, Message> ModelDef::declared_types() const {
  std::unordered_map<std::string_view, Message> types;
  for (const int list : {11, 12, 13}) {
    for (const ValueDef& value : parse_values(graph_message_.messages(list))) types.emplace(value.name, value.type);
  }
  return types;
}

Names names_of(std::span<const ValueDef> values) {
  Names names;
  names.reserve(values.size());
  for (const ValueDef& value : values) names.push_back(value.name);
  return names;
}

}  // namespace ferrule::onnx
