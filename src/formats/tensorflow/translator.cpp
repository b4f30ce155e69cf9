#include "formats/tensorflow/translator.h"

#include <algorithm>
#include <cctype>

#include "formats/model_file.h"
#include "formats/tensorflow/complex.h"
#include "formats/tensorflow/control_flow.h"
#include "formats/tensorflow/table.h"
#include "formats/while_loop.h"
#include "ops/elementwise.h"

namespace ferrule::tensorflow {
namespace {

// Functions are inlined, so a small file could otherwise ask for any amount of work.
constexpr int kMaxCallDepth = 32;
constexpr int64_t kMostNodes = 1'000'000;

/// Attributes with a capital letter, such as T, Tidx and N, restate the types and the number of the inputs.
bool restates_inputs(std::string_view name) { return !name.empty() && std::isupper(name[0] & 0x7f) != 0; }

}  // namespace

/// One translation of a graph or function: the values of its nodes so far.
class Translator::Frame {
 public:
  Frame(Translator& owner, const Dataflow& graph) : owner_(owner), graph_(graph), nodes_(graph.function().nodes) {}

  void give(int node, Value value) { values_[node] = {value}; }

  /// Translates the nodes of a region that some tensors need, and returns their values.
  Values translate(const Endpoints& tensors, int region) {
    const std::vector<int> needed = graph_.needed(tensors, region);
    const Forget forget{values_, needed};
    for (const int id : needed) {
      if (graph_.region(id) != region || values_.contains(id)) continue;
      const NodeDef& node = nodes_[id];
      expect(++owner_.translated_ <= kMostNodes, "the graph has more than {} nodes, with its calls", kMostNodes);
      translate_node(owner_.b_, {node.name, std::string(node.op)}, [&] { add(id, needed); });
      for (int i = 0; const Value value : values_[id]) Builder::name(value, graph_.function().name_of({id, i++}));
    }
    return values(tensors);
  }

 private:
  using ValuesByNode = std::unordered_map<int, Values>;

  /// Drops the values of some nodes at the end of a scope: they belong to a body, which may be built again.
  struct Forget {
    ValuesByNode& values;
    const std::vector<int>& nodes;
    ~Forget() {
      for (const int id : nodes) values.erase(id);
    }
  };

  Value value(Endpoint tensor) {
    const auto found = values_.find(tensor.node);
    if (found != values_.end() && tensor.output < std::ssize(found->second)) return found->second[tensor.output];
    fail("node \"{}\" does not give an output {}", nodes_[tensor.node].name, tensor.output);
  }

  Values values(const Endpoints& tensors) {
    Values found;
    for (const Endpoint tensor : tensors) found.push_back(value(tensor));
    return found;
  }

  void add(int id, const std::vector<int>& needed) {
    const NodeDef& node = nodes_[id];
    if (const Dataflow::Choice* choice = graph_.choice(id)) return add_choice(*choice, needed);
    if (const Dataflow::Loop* loop = graph_.loop(id)) return add_loop(*loop, needed);
    Values outputs;
    if (node.op == "Merge") {
      const int live = graph_.merged_input(id);
      outputs = {value(node.inputs[live]), owner_.b_.scalar(DType::i32, live)};
    } else if (node.op == "Switch" || node.op == "_SwitchN") {
      outputs.assign(node.op == "Switch" ? 2 : node.attribute("num_outs").integer(kInteger), value(node.inputs[0]));
    } else {
      outputs = owner_.translate(node, values(node.inputs));
    }
    values_[id] = std::move(outputs);
  }

  void add_choice(const Dataflow::Choice& choice, const std::vector<int>& needed) {
    std::vector<int> merges = choice.merges;
    std::erase_if(merges, [&](int id) { return !graph_.is_among(id, needed); });
    const Value selector = value(choice.selector);
    const int sides = static_cast<int>(choice.regions.size());
    const Values results = choose(selector, sides, [&](int side) {
      Endpoints merged;
      for (const int id : merges) merged.push_back(nodes_[id].inputs[graph_.merged_input(id, choice.regions[side])]);
      return translate(merged, choice.regions[side]);
    });
    for (size_t i = 0; i < merges.size(); ++i) {
      // The second output is the place of the input that was taken.
      const auto place = [&](int side) {
        return owner_.b_.scalar(DType::i32, graph_.merged_input(merges[i], choice.regions[side]));
      };
      Value taken = place(sides - 1);
      for (int side = 0; side + 1 < sides; ++side) taken = where(is_equal(selector, side), place(side), taken);
      values_[merges[i]] = {results[i], taken};
    }
  }

  void add_loop(const Dataflow::Loop& loop, const std::vector<int>& needed) {
    std::vector<int> merges;
    Endpoints next;
    Values initial;
    std::vector<bool> is_fixed;
    for (const Dataflow::Loop::Variable& variable : loop.variables) {
      if (!graph_.is_among(variable.merge, needed)) continue;
      merges.push_back(variable.merge);
      next.push_back(variable.next);
      initial.push_back(value(variable.initial));
      is_fixed.push_back(graph_.function().origin(variable.next) == Endpoint{variable.merge});
    }
    const auto step = [&](const Endpoints& tensors, const Values& state) {
      const Forget forget{values_, merges};
      for (size_t i = 0; i < merges.size(); ++i) give(merges[i], state[i]);
      return translate(tensors, loop.region);
    };
    const Values last = while_loop(
        initial, is_fixed, [&](const Values& state) { return step({*loop.condition}, state); },
        [&](const Values& state) { return step(next, state); });
    for (const auto& [exit, merge] : loop.exits) {
      if (graph_.is_among(exit, needed)) give(exit, last[std::ranges::find(merges, merge) - merges.begin()]);
    }
  }

  Translator& owner_;
  const Dataflow& graph_;
  const std::vector<NodeDef>& nodes_;
  ValuesByNode values_;
};

const Dataflow& Translator::function(std::string_view name) const {
  const auto found = functions_.find(name);
  expect(found != functions_.end(), "the function \"{}\" is not in the graph's library", name);
  return found->second;
}

Values Translator::run(const Dataflow& graph, const std::vector<int>& parameters, const Values& arguments,
                       const Endpoints& results) {
  expect(parameters.size() == arguments.size(), "{} arguments are given for {}", arguments.size(), parameters.size());
  Frame frame(*this, graph);
  for (size_t i = 0; i < parameters.size(); ++i) frame.give(parameters[i], arguments[i]);
  return frame.translate(results, Dataflow::kTop);
}

Values Translator::call(std::string_view name, const Values& arguments) {
  const Dataflow& callee = function(name);
  expect(depth_ < kMaxCallDepth && ++translated_ <= kMostNodes, "functions call each other too deeply");
  ++depth_;
  const std::unique_ptr<int, void (*)(int*)> leave(&depth_, [](int* depth) { --*depth; });
  return run(callee, callee.function().parameters, arguments, callee.function().results);
}

Values Translator::translate(const NodeDef& node, Values inputs) {
  if (functions_.contains(node.op)) return call(node.op, inputs);
  const auto by_row = [&](Values operands) -> Values {
    NodeReader reader(b_, *this, node, std::move(operands));
    Values outputs = find_row(node.op)->translate(reader);
    reader.dismiss_if(restates_inputs);
    reader.expect_all_read();
    return outputs;
  };
  return needs_parts(node) ? translate_by_parts(node.op, inputs, by_row) : by_row(std::move(inputs));
}

}  // namespace ferrule::tensorflow
