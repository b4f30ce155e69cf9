#include "ir/rewriter.h"

#include <algorithm>

namespace ferrule {
namespace {

constexpr size_t kLargestPattern = 32;

/// The sources of `root` and of the nodes behind it that the `fresh` nodes and `replacements` make needless, in the
/// order of the graph.
Sources absorbed_sources(Node& root, const Values& replacements, std::span<const std::unique_ptr<Node>> fresh) {
  std::vector<const Node*> kept;
  for (const Value value : replacements) kept.push_back(value.node);
  for (const auto& node : fresh) {
    for (const Value input : node->inputs) kept.push_back(input.node);
  }
  std::erase_if(kept, [&](const Node* node) { return node->id > root.id; });
  // The builder may have answered with a reshape or a cast that it had already, and what that reads stays too.
  std::vector<const Node*> needed = kept;
  for (const Node* node : kept) {
    for (int depth = 0; depth < 3 && node->inputs.size() == 1; ++depth) needed.push_back(node = node->inputs[0].node);
  }
  std::ranges::sort(needed);

  std::vector<const Node*> absorbed = {&root};
  for (size_t i = 0; i < absorbed.size(); ++i) {
    for (const Value input : absorbed[i]->inputs) {
      if (input.node->is_constant || std::ranges::binary_search(needed, input.node)) continue;
      if (absorbed.size() < kLargestPattern && std::ranges::count(absorbed, input.node) == 0) {
        absorbed.push_back(input.node);
      }
    }
  }
  std::ranges::sort(absorbed, {}, &Node::id);
  Sources sources;
  for (const Node* node : absorbed) {
    const bool is_helper = node != &root && node->op->work(*node) == 0;
    for (const auto& source : node->sources) {
      // A source that an earlier node still stands for is not passed down the graph with the helpers around it.
      const auto has_source = [&](const Node* other) { return std::ranges::count(other->sources, source) > 0; };
      if (is_helper && std::ranges::any_of(kept, has_source)) continue;
      if (std::ranges::count(sources, source) == 0) sources.push_back(source);
    }
  }
  return sources;
}

void inherit(const Result& old, Value value) {
  Result& result = result_of(value);
  result.readers += old.readers;
  if (result.name.empty()) std::tie(result.name, result.permutation) = std::tie(old.name, old.permutation);
}

Values apply(Builder& b, const Rewrite& rewrite, Node& node) {
  const size_t first_new = b.nodes().size();
  b.sources = node.sources;
  const Values replacements = rewrite(b, node);
  if (replacements.empty()) return node.outputs();
  const auto fresh = b.nodes().subspan(first_new);
  const Sources sources = absorbed_sources(node, replacements, fresh);
  for (const auto& added : fresh) added->sources = sources;
  Values settled;
  for (const Value value : replacements) {
    const bool again = replacements.size() == 1 && value.node->id >= first_new;
    settled.push_back(again ? apply(b, rewrite, *value.node)[value.index] : value);
  }
  return settled;
}

}  // namespace

Graph rewrite(const Graph& graph, const Rewrite& rewrite) {
  Builder b;
  ValueMap<Value> mapped(graph);
  for (const Value input : graph.inputs) {
    mapped[input] = b.input({}, input.type());
    inherit(result_of(input), mapped[input]);
  }
  const auto rewrite_body = [&](const Graph& body) { return ferrule::rewrite(body, rewrite); };
  for (const auto& node : graph.nodes) {
    if (node->op.as<Input>()) continue;
    b.sources = node->sources;
    const size_t first_new = b.nodes().size();
    Values values = b.copy(*node, std::as_const(mapped)[node->inputs], transform_bodies(*node, rewrite_body));
    if (!values.empty() && values[0].node->id >= first_new && values == values[0].node->outputs()) {
      values = with_context([&] { return node->describe(); }, [&] { return apply(b, rewrite, *values[0].node); });
    }
    for (size_t i = 0; i < values.size(); ++i) {
      mapped[Value{node.get(), static_cast<int>(i)}] = values[i];
      inherit(node->results[i], values[i]);
    }
  }
  return b.finish(std::as_const(mapped)[graph.outputs], graph.output_names);
}

Graph lower(const Graph& graph, const std::function<bool(const Node&)>& keep) {
  const auto is_final = [&](const Node& node) { return node.op->is_primitive || (keep && keep(node)); };
  const auto lower_node = [&](Builder& b, const Node& node) {
    return is_final(node) ? Values() : node.op->lower(b, node.inputs);
  };
  Graph result = rewrite(graph, lower_node);
  while (!all_nodes(result, is_final)) result = rewrite(result, lower_node);  // A lowering may use other composites.
  return result;
}

bool all_nodes(const Graph& graph, const std::function<bool(const Node&)>& condition) {
  return std::ranges::all_of(graph.nodes, [&](const auto& node) {
    return condition(*node) &&
           std::ranges::all_of(node->bodies, [&](const Body& body) { return all_nodes(*body.graph, condition); });
  });
}

std::vector<Body> transform_bodies(const Node& node, const std::function<Graph(const Graph&)>& pass) {
  std::vector<Body> bodies = node.bodies;
  for (Body& body : bodies) body.graph = std::make_shared<const Graph>(pass(*body.graph));
  return bodies;
}

}  // namespace ferrule
