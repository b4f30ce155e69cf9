// From the last node to the first, each joins the group of its readers, if they are all in one and it fits there.
#include <algorithm>
#include <map>

#include "backends/cuda/passes.h"
#include "ir/rewriter.h"

namespace ferrule::cuda {
namespace {

constexpr size_t kMostMembers = 64;

bool is_fusible(const Node& node) {
  const Op& op = node.op;
  const bool has_code = op.as<Unary>() || op.as<Binary>() || op.as<Select>() || op.as<Cast>() || op.as<Reduce>();
  return has_code && !node.is_constant && has_kernel_types(node);
}

/// Every reader does better to repeat such a cast than to read its result.
bool widens(const Node& node) {
  return is_fusible(node) && node.op.as<Cast>() && size_of(node.type().dtype) > size_of(node.inputs[0].dtype());
}

struct Group {
  const Node* root;
  const Node* reduction = nullptr;
  size_t members = 1;

  bool takes(const Node& node) const {
    const auto* op = node.op.as<Reduce>();
    if (op == nullptr || members >= kMostMembers) return members < kMostMembers;
    const Shape& whole = node.inputs[0].shape();
    if (reduction != nullptr)
      return op->axes == reduction->op.as<Reduce>()->axes && whole == reduction->inputs[0].shape();
    // A second pass is cheap only over a row that lies together, and so is still in cache.
    const bool is_over_rows = op->axes.front() + op->axes.size() == whole.size();
    return root->type().shape == node.type().shape || (is_over_rows && root->type().shape == whole);
  }
};

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : graph_(graph), roots_(graph.nodes.size()), mapped_(graph) { find_groups(); }

  Graph build() {
    for (const Value input : graph_.inputs) mapped_[input] = b_.input({}, input.type());
    for (const auto& node : graph_.nodes) {
      if (node->op.as<Input>() || roots_[node->id] != node.get()) continue;
      b_.sources = node->sources;
      const Values results = is_fusible(*node)
                                 ? Values{fused(*node)}
                                 : b_.copy(*node, std::as_const(mapped_)[node->inputs], transform_bodies(*node, fuse));
      for (const Value output : node->outputs()) mapped_[output] = results[output.index];
    }
    return b_.finish(std::as_const(mapped_)[graph_.outputs], graph_.output_names);
  }

 private:
  void find_groups() {
    std::vector<Group> groups(graph_.nodes.size());
    std::vector<std::optional<Group*>> readers(graph_.nodes.size());  // Null where the value must be stored.
    for (const Value output : graph_.outputs) readers[output.node->id] = nullptr;
    for (size_t id = graph_.nodes.size(); id-- > 0;) {
      const Node& node = *graph_.nodes[id];
      Group* group = readers[id].value_or(nullptr);
      if (group != nullptr && is_fusible(node) && group->takes(node)) {
        ++group->members;
      } else {
        group = &(groups[id] = {&node});
      }
      if (node.op.as<Reduce>()) group->reduction = &node;
      roots_[id] = group->root;
      if (!is_fusible(node) ||
          (group->root == &node && widens(node) && result_of({graph_.nodes[id].get()}).readers > 1)) {
        group = nullptr;
      }
      for (const Value input : node.inputs) {
        std::optional<Group*>& known = readers[input.node->id];
        known = known.value_or(group) == group ? group : nullptr;
      }
    }
  }

  Value fused(Node& root) {
    Builder formula;
    Values inputs;
    Sources sources;
    std::map<const Result*, Value> copies;
    const std::function<Value(Value)> copy = [&](Value value) {
      Value& known = copies[&result_of(value)];
      if (known) return known;
      const Node& node = *value.node;
      const bool is_repeated = widens(node) && roots_[node.inputs[0].node->id] == node.inputs[0].node;
      if (scalar_of(value)) return known = formula.constant(*constant_of(value));
      if (roots_[node.id] != &root && !is_repeated) {
        inputs.push_back(mapped_[value]);
        return known = formula.input({}, value.type());
      }
      Values operands;
      for (const Value input : node.inputs) operands.push_back(copy(input));
      for (const auto& source : node.sources) {
        if (roots_[node.id] == &root && std::ranges::count(sources, source) == 0) sources.push_back(source);
      }
      return known = formula.copy(node, operands, {})[0];
    };
    const Value result = copy({&root});
    b_.sources = sources;
    return b_.add(Fused{std::make_shared<const Graph>(formula.finish({result}))}, inputs);
  }

  const Graph& graph_;
  std::vector<const Node*> roots_;  ///< Of each node's group. One that is not fused is its own.
  ValueMap<Value> mapped_;
  Builder b_;
};

}  // namespace

Graph fuse(const Graph& graph) { return Fuser(graph).build(); }

}  // namespace ferrule::cuda
