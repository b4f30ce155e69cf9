#include <algorithm>

#include "core/elements.h"
#include "formats/tensorflow/complex.h"
#include "formats/tensorflow/constant.h"
#include "formats/tensorflow/interface.h"
#include "formats/tensorflow/table.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tensorflow/translator.h"
#include "ir/interpreter.h"

namespace ferrule::tensorflow {
namespace {

constexpr size_t kMostInputs = 4096;

std::string_view output_names(std::string_view op) {
  const Row* row = find_row(op);
  return row != nullptr ? row->outputs : std::string_view();
}

bool makes_complex(const NodeDef& node, int output) {
  const Sizes types = node.attribute(node.attribute("Tout").has(kList) ? "Tout" : "T").message(kList).integers(kType);
  return gives_complex(node) || (output < std::ssize(types) && is_complex(types[output]));
}

/// Gives the end of a dilated convolution the inputs of its start, so that its row can put the three nodes together.
void link_dilated_convolutions(std::vector<NodeDef>& nodes) {
  for (NodeDef& end : nodes) {
    if (end.op != "BatchToSpaceND") continue;
    expect(end.inputs.size() == 3, "node \"{}\" should have three inputs", end.name);
    const NodeDef& middle = nodes[end.inputs[0].node];
    if (!is_one_of(middle.op, "Conv2D DepthwiseConv2dNative") || middle.inputs.empty()) continue;
    const NodeDef& start = nodes[middle.inputs[0].node];
    if (start.op == "SpaceToBatchND") end.inputs.insert(end.inputs.end(), start.inputs.begin(), start.inputs.end());
  }
}

class FrozenGraph final : public ModelFile {
 public:
  explicit FrozenGraph(const Origin& origin) : file_(origin.bytes) {
    const Selection& selection = origin.selection;
    expect(selection.signature.empty(), "a frozen graph has no signatures: name its inputs and outputs instead");
    const Message graph_def(file_.view);
    with_context([] { return "the TensorFlow graph is damaged or cut short"; }, [&] { graph_def.fields(); });
    format = "TensorFlow";
    const int64_t producer = graph_def.message(4).integer(1);
    if (producer != 0) metadata["producer_version"] = std::to_string(producer);

    Function graph = read_graph(graph_def);
    const bool is_legacy = has_legacy_shapes(graph, producer);
    for (const std::string& name : selection.outputs) results_.push_back(named_tensor(graph, name));
    if (selection.outputs.empty()) results_ = unread_tensors(graph);
    const Endpoints cuts = cut_inputs(graph, selection.inputs);
    const std::map<int, Tensor> defaults = open_defaults(graph);
    graph_.emplace(analyze(std::move(graph)));

    const Function& nodes = graph_->function();
    if (selection.outputs.empty()) {
      std::erase_if(results_, [&](Endpoint result) { return graph_->region(result.node) != Dataflow::kTop; });
    }
    expect(!results_.empty(), "the graph has no output that could be found: name its outputs");
    for (size_t i = 0; i < results_.size(); ++i) {
      outputs.push_back({selection.outputs.empty() ? nodes.name_of(results_[i]) : selection.outputs[i]});
      expect(!makes_complex(nodes.nodes[results_[i].node], results_[i].output),
             "the output \"{}\" is complex, which is not supported: name its parts or its magnitude", outputs[i].name);
      const auto cut = std::ranges::find(cuts, results_[i]);
      if (cut != cuts.end()) results_[i] = {parameters_[cut - cuts.begin()]};
    }

    std::vector<int> needed = graph_->needed(results_);
    survey(nodes, needed, read_library(graph_def));
    for (size_t i = 0; i < cuts.size(); ++i) {
      inputs.push_back(describe_input(nodes, parameters_[i], cuts[i], is_legacy));
      inputs.back().name = selection.inputs[i];
    }
    std::ranges::sort(needed);
    for (const int id : needed) {
      if (nodes.nodes[id].op != "Placeholder") continue;
      if (std::count(parameters_.begin(), parameters_.begin() + std::ssize(cuts), id) > 0) continue;
      expect(parameters_.size() < kMostInputs, "the graph has more than {} inputs", kMostInputs);
      parameters_.push_back(id);
      inputs.push_back(describe_input(nodes, id, {id}, is_legacy));
      if (defaults.contains(id)) inputs.back().fallback = defaults.at(id);
    }
  }

  Values build(Builder& b, const Values& arguments) const override {
    return Translator(b, file_, functions_).run(*graph_, parameters_, arguments, results_);
  }

 private:
  Endpoints cut_inputs(Function& graph, const std::vector<std::string>& names) {
    Endpoints cuts;
    for (const std::string& name : names) {
      const Endpoint tensor = named_tensor(graph, name);
      expect(std::ranges::count(cuts, tensor) == 0, "the input \"{}\" is named twice", name);
      cuts.push_back(tensor);
      parameters_.push_back(cut_at(graph, tensor));
    }
    return cuts;
  }

  /// Turns placeholders whose default is a small constant into inputs, and returns those constants. Booleans stay as
  /// they are, since they switch training code off.
  std::map<int, Tensor> open_defaults(Function& graph) const {
    constexpr int64_t kLargest = 4096;
    std::map<int, Tensor> defaults;
    for (int id = 0; id < std::ssize(graph.nodes); ++id) {
      const NodeDef& node = graph.nodes[id];
      if (node.op != "PlaceholderWithDefault" || node.inputs.size() != 1) continue;
      const NodeDef& source = graph.nodes[node.inputs[0].node];
      if (source.op != "Const" || source.attribute("dtype").integer(kType) == kBooleanType) continue;
      Builder b;
      const Value value = read_constant(b, file_, source.attribute("value").message(kTensor));
      if (product(value.shape()).value() <= kLargest) defaults[cut_at(graph, {id})] = evaluate(value);
    }
    return defaults;
  }

  Dataflow analyze(Function function) const {
    link_dilated_convolutions(function.nodes);
    return {std::move(function), [this](const NodeDef& constant) {
              Builder b;
              const Value flag = read_constant(b, file_, constant.attribute("value").message(kTensor));
              expect(product(flag.shape()) == 1, "node \"{}\" is a condition, but not a scalar", constant.name);
              return widen<double>(evaluate(flag))[0] != 0;
            }};
  }

  /// Counts the operators of the needed nodes, and reads the functions that they call.
  void survey(const Function& graph, const std::vector<int>& needed, const Library& library) {
    std::vector<const NodeDef*> nodes;
    for (const int id : needed) nodes.push_back(&graph.nodes[id]);
    for (size_t i = 0; i < nodes.size(); ++i) {
      const NodeDef& node = *nodes[i];
      const bool is_resource = node.op == "Placeholder" && node.attribute("dtype").integer(kType) == kResourceType;
      expect(!is_resource && !is_one_of(node.op, "Variable VariableV2 VarHandleOp"),
             "the graph is not frozen: the values of the variable \"{}\" are in a checkpoint, not in this file. Freeze "
             "it with TensorFlow's convert_variables_to_constants, and open the result",
             node.name);
      std::vector<std::string_view> callees = node.functions();
      if (library.contains(node.op)) {
        callees = {node.op};
      } else if (node.op != "_Arg" && ++operators[std::string(node.op)] == 1 && find_row(node.op) == nullptr) {
        unsupported.emplace_back(node.op);
      }
      for (const std::string_view name : callees) {
        if (functions_.contains(name) || !library.contains(name)) continue;
        with_context([&] { return fmt::format("function \"{}\"", name); },
                     [&] {
                       Dataflow body = analyze(read_function(library.at(name), library, output_names));
                       const Dataflow& callee = functions_.emplace(name, std::move(body)).first->second;
                       const Function& function = callee.function();
                       for (const int id : callee.needed(function.results)) nodes.push_back(&function.nodes[id]);
                     });
      }
    }
    std::ranges::sort(unsupported);
  }

  Bytes file_;
  std::optional<Dataflow> graph_;
  Functions functions_;
  std::vector<int> parameters_;
  Endpoints results_;
};

/// A GraphDef starts with a node, which starts with its name and its operator.
bool recognizes(std::string_view content) {
  const auto is_text = [](const std::vector<Message::Field>& fields, size_t i, int number) {
    return i < fields.size() && fields[i].number == number && fields[i].wire == Message::Wire::bytes;
  };
  const auto is_printable = [](std::string_view text) {
    return std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
  };
  const std::vector<Message::Field> graph = Message::peek(content, 1);
  if (!is_text(graph, 0, 1)) return false;
  const std::vector<Message::Field> node = Message::peek(graph[0].bytes, 2);
  return is_text(node, 0, 1) && is_text(node, 1, 2) && is_printable(node[1].bytes);
}

std::unique_ptr<ModelFile> open(const Origin& origin) { return std::make_unique<FrozenGraph>(origin); }

}  // namespace

const Format kFormat = {"TensorFlow", recognizes, open};

}  // namespace ferrule::tensorflow
