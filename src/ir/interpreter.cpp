#include "ir/interpreter.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/allowance.h"
#include "ir/rewriter.h"

namespace ferrule {
namespace {

class Interpreter final : public Executable {
 public:
  Interpreter(std::shared_ptr<const Graph> primitives, bool is_metered)
      : graph_(std::move(primitives)), is_metered_(is_metered) {
    for (const auto& node : graph_->nodes) {
      Executables& bodies = bodies_.emplace_back();
      for (const Body& body : node->bodies) bodies.push_back(std::make_unique<Interpreter>(body.graph, is_metered));
    }
  }

  void run(std::span<const Tensor> inputs, Tensors& outputs, Context& context) const override {
    if (is_metered_) Allowance::spend(Allowance::kNodeCost);
    ValueMap<Tensor> tensors(*graph_);
    ValueMap<int> reads(*graph_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      tensors[graph_->inputs[i]] = inputs[i];
      context.sizes.bind(graph_->inputs[i].shape(), inputs[i].shape());
    }
    for (const auto& node : graph_->nodes) {
      if (node->op.as<Input>()) continue;
      if (context.poll) context.poll();
      if (is_metered_) meter(*node, context.sizes);
      Tensors results;
      Eval::run(*node, std::as_const(tensors)[node->inputs], results, context, bodies_[node->id]);
      for (const Value output : node->outputs()) tensors[output] = std::move(results[output.index]);
      for (const Value input : node->inputs) {
        if (++reads[input] == result_of(input).readers) tensors[input] = {};
      }
    }
    outputs = std::as_const(tensors)[graph_->outputs];
  }

 private:
  static void meter(const Node& node, Bindings& sizes) {
    const bool is_known = node.op->defines().empty();
    Allowance::spend(Allowance::kNodeCost + (is_known ? static_cast<double>(sizes(node.op->work(node))) : 0));
  }

  std::shared_ptr<const Graph> graph_;
  bool is_metered_;
  std::vector<Executables> bodies_;
};

/// The nodes that a value depends on, in an order in which they can run.
std::vector<Node*> ancestors(Value value) {
  std::vector<Node*> found = {value.node};
  std::set<Node*> seen = {value.node};
  for (size_t i = 0; i < found.size(); ++i) {
    for (const Value input : found[i]->inputs) {
      if (seen.insert(input.node).second) found.push_back(input.node);
    }
  }
  std::ranges::sort(found, {}, &Node::id);
  return found;
}

}  // namespace

std::unique_ptr<Executable> compile_reference(const Graph& graph) {
  return std::make_unique<Interpreter>(std::make_shared<const Graph>(lower(graph)), false);
}

Tensors interpret(const Graph& graph, const Tensors& inputs) {
  Context context;
  Tensors outputs;
  compile_reference(graph)->run(inputs, outputs, context);
  return outputs;
}

Tensor evaluate(Value value) {
  if (const Tensor* tensor = constant_of(value)) return *tensor;
  const std::vector<Node*> nodes = ancestors(value);
  NeedsInputs needs;
  for (const Node* node : nodes) {
    if (node->op.as<Input>()) needs.values.push_back(node->results[0].name);
  }
  if (!needs.values.empty()) throw needs;  // NOLINT(misc-throw-by-value-catch-by-reference)

  Builder b;
  std::map<const Node*, Values> copies;
  for (const Node* node : nodes) {
    Values inputs;
    for (const Value input : node->inputs) inputs.push_back(copies[input.node][input.index]);
    b.sources = node->sources;
    copies[node] = b.copy(*node, std::move(inputs), node->bodies);
  }
  Context context;
  Tensors outputs;
  Interpreter(std::make_shared<const Graph>(lower(b.finish({copies[value.node][value.index]}))), true)
      .run({}, outputs, context);
  return outputs[0];
}

}  // namespace ferrule
