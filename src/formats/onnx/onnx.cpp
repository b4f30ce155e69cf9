#include "formats/onnx/onnx.h"

#include <algorithm>
#include <set>

#include "formats/onnx/scope.h"

namespace ferrule::onnx {
namespace {

constexpr int kMaxNesting = 100;
// Calls of functions may add this many nodes to those that the file holds.
constexpr int64_t kMostInlined = 2'000'000;
// Bodies that are built again, and loops that are unrolled, may add this many, and some for each node of the model.
constexpr int64_t kMostRepeated = 200'000;
constexpr int64_t kRepeatsPerNode = 16;

// Fields of an attribute, a sparse tensor and a tensor.
enum Field : uint8_t { kTensor = 5, kSparseTensor = 22, kValues = 1, kIndices = 2, kDataLocation = 14 };

/// Lists the operators of the selected nodes in the `ModelFile`, each function being looked at once. It also opens
/// their external data, so that a build that waits for a call needs no file.
class Survey {
 public:
  Survey(const ModelDef& model, ModelFile& file, TensorStore& tensors)
      : model_(model), file_(file), tensors_(tensors) {}

  /// The number of nodes once functions are inlined.
  int64_t visit(const Schedule& schedule, const Opsets& opsets, int depth = 0) {
    expect(depth <= kMaxNesting, "functions and subgraphs are nested more than {} deep", kMaxNesting);
    int64_t count = 0;
    for (const NodeDef* node : schedule.nodes) {
      ++count;
      ++seen_;
      if (const FunctionDef* function = callee_of(*node, model_, opsets)) {
        count += visit(*function, node->op_type, depth);
      } else {
        const std::string kind = node->kind();
        ++file_.operators[kind];
        if (row_of(*node, opsets) == nullptr) unsupported.insert(kind);
      }
      for (const AttributeDef& attribute : node->attributes) {
        open_external_data(attribute);
        if (attribute.graph) count += visit(attribute.graph->body, opsets, depth + 1);
      }
      expect(count - seen_ <= kMostInlined, "the model's functions expand to more than {} nodes", kMostInlined);
    }
    return count;
  }

  std::set<std::string> unsupported;

 private:
  int64_t visit(const FunctionDef& function, std::string_view name, int depth) {
    const auto [count, is_new] = counts_.try_emplace(&function, -1);
    if (is_new) {
      for (const AttributeDef& attribute : function.defaults) open_external_data(attribute);
      count->second = visit(function.graph.body, function.opsets, depth + 1);
    }
    expect(count->second >= 0, "the function \"{}\" calls itself", name);
    return count->second;
  }

  void open_external_data(const AttributeDef& attribute) {
    open_external_data(attribute.message.message(kTensor), false);
    open_external_data(attribute.message.message(kSparseTensor), true);
    if (!attribute.graph) return;
    for (const std::string_view name : attribute.graph->body.reads) {
      const auto found = attribute.graph->initializers.find(name);
      if (found != attribute.graph->initializers.end())
        open_external_data(found->second.tensor, found->second.is_sparse);
    }
  }

  void open_external_data(const Message& tensor, bool is_sparse) {
    const bool is_external =
        is_sparse ? tensor.message(kValues).flag(kDataLocation) || tensor.message(kIndices).flag(kDataLocation)
                  : tensor.flag(kDataLocation);
    if (is_external) tensors_.read(tensor, is_sparse);
  }

  const ModelDef& model_;
  ModelFile& file_;
  TensorStore& tensors_;
  std::map<const FunctionDef*, int64_t> counts_;
  int64_t seen_ = 0;
};

class OnnxFile final : public ModelFile {
 public:
  explicit OnnxFile(const Origin& origin) : model_(Message(origin.bytes.view)), tensors_(origin) {
    expect(origin.selection.signature.empty(), "ONNX models have no signatures");
    format = "ONNX";
    metadata = model_.metadata;
    custom_keys = model_.custom_keys;
    const Selection& selection = origin.selection;
    std::unordered_map<std::string_view, Message> types;
    if (!selection.inputs.empty() || !selection.outputs.empty()) types = model_.declared_types();
    for (const std::string& name : selection.outputs) declare_output({known(name), types[name]});
    if (selection.outputs.empty()) {
      for (const ValueDef& output : model_.graph.outputs) declare_output(output);
    }
    expect(!outputs.empty(), "the graph has no outputs");

    Names cuts;
    for (const std::string& name : selection.inputs) cuts.push_back(known(name));
    schedule_ = model_.graph.schedule(output_names_, cuts);
    Survey survey(model_, *this, tensors_);
    budget_ = kMostRepeated + kRepeatsPerNode * survey.visit(schedule_, model_.opsets);
    unsupported.assign(survey.unsupported.begin(), survey.unsupported.end());

    for (const std::string_view name : cuts) inputs.push_back(cut_at(name, types[name]));
    const std::set<std::string_view> reads(schedule_.reads.begin(), schedule_.reads.end());
    for (const ValueDef& input : model_.graph.inputs) {
      if (cuts.empty() || (reads.contains(input.name) && std::ranges::count(cuts, input.name) == 0))
        declare_input(input);
    }
    for (const std::string_view name : schedule_.reads)
      initializer(name);  // Bad weights fail now, not in a later build.
  }

  Values build(Builder& b, const Values& arguments) const override {
    Import import = {b, model_, tensors_, budget_};
    const Scope::Frame frame = {model_.opsets};
    Scope scope(import, model_.graph, frame);
    for (size_t i = 0; i < inputs.size(); ++i) scope.define(inputs[i].name, arguments[i]);
    return scope.run(schedule_, output_names_);
  }

 private:
  /// The file's own copy of a name that the user gave.
  std::string_view known(std::string_view name) const {
    const GraphDef& graph = model_.graph;
    if (const auto found = graph.producers.find(name); found != graph.producers.end()) return found->first;
    if (const auto found = graph.initializers.find(name); found != graph.initializers.end()) return found->first;
    const auto input = std::ranges::find(graph.inputs, name, &ValueDef::name);
    expect(input != graph.inputs.end(), "the model has no tensor \"{}\"", name);
    return input->name;
  }

  Tensor initializer(std::string_view name) const {
    const auto found = model_.graph.initializers.find(name);
    return found == model_.graph.initializers.end() ? Tensor()
                                                    : tensors_.read(found->second.tensor, found->second.is_sparse);
  }

  /// Exporters write these for any size that they do not know, and do not mean that two such sizes are equal.
  static bool is_placeholder(std::string_view name) {
    return name.empty() || name == "?" || name == "None" || name == "-1" || name == "*" || name == "unknown";
  }

  std::optional<Shape> shape_of(const TypeDef& type) {
    if (type.item) return Shape{Dim::symbol()};
    if (!type.shape) return std::nullopt;
    Shape shape;
    for (const auto& [value, name] : *type.shape) {
      if (value >= 0) {
        shape.emplace_back(value);
      } else {
        shape.push_back(is_placeholder(name)
                            ? Dim::symbol()
                            : symbols_.try_emplace(name, Dim::symbol(std::string(name))).first->second);
      }
    }
    return shape;
  }

  InputSpec spec_of(const ValueDef& input) {
    return with_context([&] { return fmt::format("input \"{}\"", input.name); },
                        [&]() -> InputSpec {
                          const TypeDef type = TypeDef::parse(input.type);
                          expect(type.dtype.has_value(), "its element type is not given");
                          return {std::string(input.name), *type.dtype, shape_of(type),
                                  type.item ? type.item->as_item() : nullptr};
                        });
  }

  void declare_input(const ValueDef& input) {
    // Before IR version 4, every initializer had to be listed as an input.
    if (model_.ir_version < 4 && model_.graph.initializers.contains(input.name)) return;
    inputs.push_back(spec_of(input));
    inputs.back().fallback = initializer(input.name);
  }

  void declare_output(const ValueDef& output) {
    expect(!output.name.empty(), "an output has no name");
    output_names_.push_back(output.name);
    outputs.push_back({std::string(output.name)});
    try {
      const TypeDef type = TypeDef::parse(output.type);
      outputs.back().dtype = type.dtype;
      outputs.back().shape = shape_of(type);
    } catch (const Error&) {
      return;  // The declaration is only for display, and the operator that makes such a value is refused by name.
    }
  }

  /// An input in the place of any tensor. If the file does not declare its type, what lies before it tells.
  InputSpec cut_at(std::string_view name, const Message& declared) {
    if (const Tensor tensor = initializer(name)) return {std::string(name), tensor.dtype(), to_shape(tensor.shape())};
    if (TypeDef::parse(declared).dtype) return spec_of({name, declared});
    Builder b;
    Import import = {b, model_, tensors_, kMostRepeated + kRepeatsPerNode * std::ssize(model_.graph.nodes)};
    const Scope::Frame frame = {model_.opsets};
    Scope scope(import, model_.graph, frame);
    try {
      for (const ValueDef& input : model_.graph.inputs) {
        if (model_.graph.initializers.contains(input.name)) continue;
        const InputSpec spec = spec_of(input);
        if (!spec.shape) throw NeedsInputs{};
        scope.define(input.name, b.input(spec.name, {spec.dtype, *spec.shape, spec.item}));
      }
      Type type = scope.run(model_.graph.schedule({name}, {}), {name})[0].type();
      for (Dim& size : type.shape) size = size.is_constant() ? size : Dim::symbol();
      return {std::string(name), type.dtype, type.shape};
    } catch (const NeedsInputs&) {
      fail("cannot make \"{}\" an input: its type is not declared, and depends on the model's inputs", name);
    }
  }

  ModelDef model_;
  mutable TensorStore tensors_;
  Names output_names_;
  Schedule schedule_;
  int64_t budget_ = 0;
  std::map<std::string_view, Dim> symbols_;
};

bool recognizes(std::string_view content) {
  // Writers put the IR version first. What follows it tells a model from other messages that start with a number.
  const std::vector<Message::Field> fields = Message::peek(content, 2);
  if (fields.empty() || fields[0].number != 1 || fields[0].wire != Message::Wire::varint) return false;
  if (fields[0].varint == 0 || fields[0].varint > 100) return false;
  return fields.size() == 1 || (fields[1].wire == Message::Wire::varint) == (fields[1].number == 5);
}

std::unique_ptr<ModelFile> open(const Origin& origin) { return std::make_unique<OnnxFile>(origin); }

}  // namespace

const Format kFormat = {"ONNX", recognizes, open};

}  // namespace ferrule::onnx
