#include "ir/graph.h"

namespace ferrule {
namespace {

std::string list(const Values& values, bool with_types) {
  std::string text;
  for (const Value value : values) {
    text += fmt::format("{}%{}", text.empty() ? "" : ", ", value.node->id);
    if (value.node->results.size() > 1) text += fmt::format(".{}", value.index);
    if (!with_types) continue;
    const Result& result = result_of(value);
    text += fmt::format(": {}", result.type);
    if (!result.name.empty()) text += fmt::format(" \"{}\"", result.name);
    if (!result.permutation.empty()) text += to_string(result.permutation);
  }
  return text;
}

std::string print(const Graph& graph, const std::string& indent) {
  std::string text;
  for (const auto& node : graph.nodes) {
    const std::string attributes = node->op->attributes();
    text += indent + (node->results.empty() ? "" : list(node->outputs(), true) + " = ");
    text += fmt::format("{}{}({})\n", node->op->name, attributes.empty() ? "" : "<" + attributes + ">",
                        list(node->inputs, false));
    for (const Body& body : node->bodies) text += print(*body.graph, indent + "  ");
  }
  return text + indent + "return " + list(graph.outputs, false) + "\n";
}

}  // namespace

Values Node::outputs() {
  Values values;
  for (size_t i = 0; i < results.size(); ++i) values.push_back({this, static_cast<int>(i)});
  return values;
}

std::string Node::describe() const {
  if (sources.empty()) return std::string(op->name);
  return fmt::format("node \"{}\" ({})", sources.front()->name, sources.front()->kind);
}

Types types_of(const Values& values) {
  Types types;
  types.reserve(values.size());
  for (const Value value : values) types.push_back(value.type());
  return types;
}

std::string to_string(const Graph& graph) { return print(graph, ""); }

}  // namespace ferrule
