#include "formats/onnx/scope.h"

#include <algorithm>
#include <array>

namespace ferrule::onnx {
namespace {

enum AttributeField : uint8_t {
  kFloat = 2,
  kInt = 3,
  kString = 4,
  kTensor = 5,
  kFloats = 7,
  kInts = 8,
  kStrings = 9,
  kTypeProto = 14,
  kType = 20,
  kSparseTensor = 22,
};

/// The field that holds an attribute's value, or 0. The earliest files do not give the type.
int field_of(const Message& attribute) {
  constexpr std::array<int, 14> kFieldOfType = {0,     kFloat,   kInt, kString, kTensor,       0, kFloats,
                                                kInts, kStrings, 0,    0,       kSparseTensor, 0, kTypeProto};
  const auto type = static_cast<uint64_t>(attribute.integer(kType));
  if (type != 0) return type < kFieldOfType.size() ? kFieldOfType[type] : 0;
  const auto* found = std::ranges::find_if(kFieldOfType, [&](int field) { return field != 0 && attribute.has(field); });
  return found == kFieldOfType.end() ? 0 : *found;
}

template <class To, class From>
To converted(const From& list) {
  return To(list.begin(), list.end());
}

Attributes::Content decode(const Message& attribute, TensorStore& tensors) {
  switch (const int field = field_of(attribute)) {
    case kFloat: return static_cast<double>(attribute.float32(field));
    case kInt: return attribute.integer(field);
    case kString: return std::string(attribute.text(field));
    case kFloats: return converted<Attributes::Numbers>(attribute.float32s(field));
    case kInts: return attribute.integers(field);
    case kStrings: return converted<Attributes::Texts>(attribute.texts(field));
    case kTensor:
    case kSparseTensor: return tensors.read(attribute.message(field), field == kSparseTensor);
    case kTypeProto: return std::any(TypeDef::parse(attribute.message(field)));
    default: return std::any();
  }
}

int64_t opset_of(const NodeDef& node, const Opsets& opsets) {
  const auto opset = opsets.find(node.domain);
  return opset == opsets.end() ? 1 : opset->second;
}

}  // namespace

const Row* row_of(const NodeDef& node, const Opsets& opsets) { return find_row(node.kind(), opset_of(node, opsets)); }

const FunctionDef* callee_of(const NodeDef& node, const ModelDef& model, const Opsets& opsets) {
  const FunctionDef* function = model.function_of(node);
  return function != nullptr && node.domain.empty() && row_of(node, opsets) != nullptr ? nullptr : function;
}

Values Scope::run(const Schedule& schedule, const Names& outputs) {
  for (const NodeDef* node : schedule.nodes) {
    expect(--import_.budget >= 0, "the model's subgraphs expand to too many nodes");
    translate_node(import_.b, {frame_.prefix + std::string(node->name), node->kind()}, [&] {
      const Values results = translate(*node);
      for (size_t i = 0; i < node->outputs.size(); ++i) {
        const std::string_view name = node->outputs[i];
        if (name.empty()) continue;
        expect(i < results.size() && results[i], "output {} is not supported", i);
        Builder::name(results[i], frame_.prefix + std::string(name));
        define(name, results[i]);
      }
    });
  }
  return lookup(outputs);
}

Value Scope::lookup(std::string_view name) {
  if (name.empty()) return {};
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  const auto initializer = graph_.initializers.find(name);
  expect(initializer != graph_.initializers.end(), "the tensor \"{}\" is not defined", name);
  const Value value =
      import_.b.constant(import_.tensors.read(initializer->second.tensor, initializer->second.is_sparse));
  Builder::name(value, name);
  define(name, value);
  return value;
}

Values Scope::lookup(const Names& names) {
  Values values;
  values.reserve(names.size());
  for (const std::string_view name : names) values.push_back(lookup(name));
  return values;
}

Values Scope::translate(const NodeDef& node) {
  if (const FunctionDef* function = callee_of(node, import_.model, frame_.opsets)) return call(node, *function);
  const Row* row = row_of(node, frame_.opsets);
  expect(row != nullptr, "the operator is not supported");
  NodeReader reader(import_.b, opset_of(node, frame_.opsets), lookup(node.inputs), node.outputs);
  for (const AttributeDef& attribute : node.attributes) {
    if (auto content = content_of(attribute)) reader.add(attribute.name, std::move(*content));
  }
  // A hint from before opset 6, and the mark that the checker puts on what it need not know.
  reader.dismiss_if([](std::string_view name) { return name == "consumed_inputs" || name.starts_with("__"); });
  Values results = row->translate(reader);
  reader.finish();
  return results;
}

Values Scope::call(const NodeDef& node, const FunctionDef& function) {
  Frame frame = {function.opsets, fmt::format("{}{}/", frame_.prefix, node.name)};
  for (const auto* attributes : {&node.attributes, &function.defaults}) {
    for (const AttributeDef& attribute : *attributes) {
      if (auto content = content_of(attribute)) frame.attributes.try_emplace(attribute.name, std::move(*content));
    }
  }
  Values arguments = lookup(node.inputs);
  expect(arguments.size() <= function.graph.inputs.size(), "the function takes {} inputs, but {} are given",
         function.graph.inputs.size(), arguments.size());
  arguments.resize(function.graph.inputs.size());
  Values results = Scope(import_, function.graph, frame).run_body(arguments);
  for (const Value result : results) {  // The caller's names are those that the user knows.
    if (result && name_of(result).starts_with(frame.prefix)) result_of(result).name.clear();
  }
  return results;
}

std::optional<Attributes::Content> Scope::content_of(const AttributeDef& attribute) {
  if (attribute.graph) return std::any(subgraph(*attribute.graph));
  if (attribute.reference.empty()) return decode(attribute.message, import_.tensors);
  const auto given = frame_.attributes.find(attribute.reference);
  if (given == frame_.attributes.end()) return std::nullopt;
  return given->second;
}

Subgraph Scope::subgraph(const GraphDef& graph) {
  // Old files also list a subgraph's initializers as its last inputs.
  size_t inputs = graph.inputs.size();
  while (inputs > 0 && graph.initializers.contains(graph.inputs[inputs - 1].name)) --inputs;
  // Captures are looked up now, so that an initializer of this graph becomes a value of it, and not of some body.
  return {inputs, graph.outputs.size(),
          [this, &graph, inputs, captured = lookup(graph.captures)](const Values& arguments) {
            expect(arguments.size() >= inputs && arguments.size() <= graph.inputs.size(),
                   "the subgraph takes {} inputs, but {} are given", inputs, arguments.size());
            Scope inner(import_, graph, frame_);
            for (size_t i = 0; i < captured.size(); ++i) inner.define(graph.captures[i], captured[i]);
            Values results = inner.run_body(arguments);
            expect(std::ranges::count(results, Value()) == 0, "an output of the subgraph is missing");
            return results;
          }};
}

Values Scope::run_body(const Values& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) define(graph_.inputs[i].name, arguments[i]);
  Sources outer = import_.b.sources;
  Values results = run(graph_.body, names_of(graph_.outputs));
  import_.b.sources = std::move(outer);
  return results;
}

}  // namespace ferrule::onnx
