#include "formats/tflite/tflite.h"

#include <algorithm>

#include "core/text.h"
#include "formats/sizes.h"
#include "formats/tflite/frame.h"
#include "formats/tflite/survey.h"
#include "ir/interpreter.h"
#include "ops/movement.h"

namespace ferrule::tflite {
namespace {

/// State starts as zeros, which in a quantised tensor is the zero point.
Tensor zeros(const TensorInfo& info) {
  Builder b;
  const auto zero = static_cast<double>(info.quantization ? info.quantization->zero_points[0] : 0);
  return evaluate(full(b, info.dtype(), to_shape(info.shape), zero));
}

class Model final : public ModelFile {
 public:
  explicit Model(const Origin& origin) : file_(origin.bytes) {
    format = file_.is_circle ? "circle" : "TFLite";
    metadata = file_.metadata;
    choose_ports(origin.selection);
    cone_ = choose_operators(!origin.selection.inputs.empty());
    Survey survey(file_);
    for (const Operator* op : cone_.operators) survey.add(*op);
    operators = survey.operators;
    unsupported.assign(survey.unsupported.begin(), survey.unsupported.end());
    describe_ports();
    if (!unsupported.empty()) return;
    initialize_variables(survey.initializers);
    find_state(survey);
  }

  Values build(Builder& b, const Values& arguments) const override {
    Variables variables;
    for (const auto& [name, tensor] : fixed_variables_) variables.values[name] = b.constant(tensor);
    for (size_t i = 0; i < state.size(); ++i) {
      variables.values[state[i].name] = arguments[inputs.size() + i];
      variables.changing.insert(state[i].name);
    }
    Frame frame(b, file_, ports_.subgraph, variables);
    for (size_t i = 0; i < inputs.size(); ++i) {
      frame.set(ports_.inputs[i].tensor, arguments[i]);
      frame.given.insert(ports_.inputs[i].tensor);
    }
    frame.translate(cone_);
    Values results;
    for (const Port& port : ports_.outputs) results.push_back(frame.get(port.tensor));
    for (const StateSpec& spec : state) {
      const Value next = variables.values[spec.name];
      expect(next.dtype() == spec.initial.dtype() && next.rank() == spec.initial.rank(),
             "the variable \"{}\" changes its type from {} to {}", spec.name, type_of(spec.initial), next.type());
      for (int axis = 0; axis < next.rank(); ++axis) {
        b.require_equal(next.dim(axis), spec.initial.shape()[axis], "a variable changes its shape");
      }
      results.push_back(reshape(next, to_shape(spec.initial.shape())));
    }
    return results;
  }

 private:
  const Subgraph& graph() const { return file_.subgraph(ports_.subgraph); }

  /// Without a signature, the ports are the main subgraph's, under the names of their tensors.
  void choose_ports(const Selection& selection) {
    std::vector<std::string> keys;
    for (const Signature& signature : file_.signatures) keys.push_back(signature.key);
    if (!keys.empty()) metadata["signatures"] = join(keys);
    if (selection.signature.empty()) {
      ports_ = {.inputs = ports_of(graph().inputs), .outputs = ports_of(graph().outputs)};
    } else {
      const auto found = std::ranges::find(file_.signatures, selection.signature, &Signature::key);
      expect(found != file_.signatures.end(), "there is no signature \"{}\": the file has {}", selection.signature,
             keys.empty() ? "none" : join(keys));
      ports_ = *found;
    }
    for (const Port& cache : ports_of(graph().caches)) ports_.outputs.push_back(cache);
    if (!selection.inputs.empty()) ports_.inputs = named(selection.inputs, ports_.inputs);
    if (!selection.outputs.empty()) ports_.outputs = named(selection.outputs, ports_.outputs);
  }

  std::vector<Port> ports_of(const Sizes& tensors) const {
    std::vector<Port> ports;
    std::set<int64_t> seen;
    for (const int64_t tensor : tensors) {
      if (seen.insert(tensor).second) ports.push_back({graph().tensors[tensor].name, tensor});
    }
    return ports;
  }

  std::vector<Port> named(const std::vector<std::string>& names, const std::vector<Port>& known) const {
    std::vector<Port> ports;
    for (const std::string& name : names) {
      const auto port = std::ranges::find(known, name, &Port::name);
      const auto tensor = std::ranges::find(graph().tensors, name, &TensorInfo::name);
      expect(port != known.end() || tensor != graph().tensors.end(), "there is no tensor \"{}\"", name);
      ports.push_back({name, port != known.end() ? port->tensor : tensor - graph().tensors.begin()});
    }
    return ports;
  }

  Cone choose_operators(bool is_cut) const {
    Survey whole(file_);
    for (const Operator& op : graph().operators) whole.add(op);
    Sizes wanted;
    std::set<int64_t> given;
    for (const Port& port : ports_.outputs) wanted.push_back(port.tensor);
    for (const Port& port : ports_.inputs) given.insert(port.tensor);
    return {file_, graph(), wanted, given, is_cut};
  }

  /// Only newer files tell a scalar from a tensor of unknown rank.
  std::optional<Shape> shape_of(const Port& port) const {
    const TensorInfo& info = graph().tensors[port.tensor];
    expect(info.storage != Storage::complex64 && info.storage != Storage::variant,
           "\"{}\" is {}, which only inner tensors may be", port.name,
           info.storage == Storage::variant ? "a list" : "complex");
    if (info.shape.empty() && !info.has_rank && std::ranges::any_of(graph().tensors, &TensorInfo::has_rank)) return {};
    return open_shape(port.name + "_", info.signature);
  }

  void describe_ports() {
    for (const bool is_input : {true, false}) {
      for (const Port& port : is_input ? ports_.inputs : ports_.outputs) {
        const TensorInfo& info = graph().tensors[port.tensor];
        if (is_input) inputs.push_back({port.name, info.dtype(), shape_of(port)});
        if (!is_input) outputs.push_back({port.name, info.dtype(), shape_of(port)});
        if (!info.quantization || !info.quantization->is_per_tensor() || !is_integer(info.dtype())) continue;
        metadata[port.name + ".scale"] = fmt::format("{}", info.quantization->scales[0]);
        metadata[port.name + ".zero_point"] = std::to_string(info.quantization->zero_points[0]);
      }
    }
  }

  /// Runs the subgraphs of CALL_ONCE now.
  void initialize_variables(const std::set<int64_t>& initializers) {
    Builder b;
    Variables variables;
    for (const int64_t index : initializers) Frame(b, file_, index, variables).call({});
    for (const auto& [name, value] : variables.values) fixed_variables_[name] = evaluate(value);
  }

  /// The state is the recurrent tensors, and each variable that any subgraph but an initialiser may assign to. Other
  /// variables are constants.
  void find_state(const Survey& survey) {
    std::map<std::string, Tensor> found;
    for (int64_t index = 0; index < std::ssize(file_.subgraphs); ++index) {
      const Subgraph& subgraph = file_.subgraphs[index];
      if (!survey.initializers.contains(index)) find_assigned(subgraph, found);
      if (index != ports_.subgraph && !survey.subgraphs.contains(index)) continue;
      for (const TensorInfo& info : subgraph.tensors) {
        if (info.is_variable) found[state_name(index, info)] = zeros(info);
      }
    }
    for (auto& [name, initial] : found) {
      fixed_variables_.erase(name);
      state.push_back({name, std::move(initial)});
    }
  }

  void find_assigned(const Subgraph& subgraph, std::map<std::string, Tensor>& found) const {
    std::map<int64_t, std::string> handles;
    for (const Operator& op : subgraph.operators) {
      if (op.kind == "VAR_HANDLE" && op.outputs.size() == 1) handles[op.outputs[0]] = variable_name(op);
      if (op.kind != "ASSIGN_VARIABLE" || op.inputs.size() != 2 || op.inputs[1] < 0) continue;
      if (const auto handle = handles.find(op.inputs[0]); handle == handles.end()) {
        found.insert(fixed_variables_.begin(), fixed_variables_.end());  // A handle that was passed in may be any.
      } else if (const auto initial = fixed_variables_.find(handle->second); initial != fixed_variables_.end()) {
        found.insert(*initial);
      } else if (!found.contains(handle->second)) {
        found[handle->second] = zeros(subgraph.tensors[op.inputs[1]]);
      }
    }
  }

  File file_;
  Signature ports_;
  Cone cone_;
  std::map<std::string, Tensor> fixed_variables_;
};

bool recognizes(std::string_view content) {
  return content.size() >= 8 && (content.substr(4, 4) == "TFL3" || content.substr(4, 4) == "CIR0");
}

std::unique_ptr<ModelFile> open(const Origin& origin) { return std::make_unique<Model>(origin); }

}  // namespace

const Format kFormat = {"TFLite, circle", recognizes, open};

}  // namespace ferrule::tflite
