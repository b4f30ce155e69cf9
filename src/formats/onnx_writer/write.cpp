#include "formats/onnx_writer/write.h"

#include <algorithm>
#include <filesystem>

#include "core/output_file.h"
#include "formats/onnx_writer/graph_writer.h"

namespace ferrule {
namespace onnx_writer {
namespace {

struct Initializer {
  Encoder head;
  Tensor data;  ///< None for strings, which are in the head.

  std::string_view bytes() const { return data ? bytes_of(data) : std::string_view(); }
};

struct EncodedModel {
  int opset;
  Encoder graph;
  std::vector<Initializer> initializers;
};

/// Gives the open sizes of the inputs and outputs their names, and different sizes different ones.
class SizeNames {
 public:
  SizeNames(const Graph& graph, const std::vector<OutputSpec>& outputs) {
    for (const Value input : graph.inputs) {
      for (int axis = 0; axis < input.rank(); ++axis) {
        const std::string name = to_string(input.dim(axis));
        add(input.dim(axis), name != "?" ? name : fmt::format("{}.{}", name_of(input), axis));
      }
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Shape& shape = graph.outputs[i].shape();
      for (size_t axis = 0; outputs[i].shape && outputs[i].shape->size() == shape.size() && axis < shape.size();
           ++axis) {
        const Dim& declared = (*outputs[i].shape)[axis];
        if (declared.is_symbol() && to_string(declared) != "?") add(shape[axis], to_string(declared));
      }
    }
  }

  std::string operator()(const Dim& size) const {
    const auto found = names_.find(size);
    return found != names_.end() ? found->second : std::string();
  }

 private:
  void add(const Dim& size, std::string_view name) {
    if (!size.is_constant() && (*this)(size).empty()) names_.emplace(size, unique_.claim(name));
  }

  UniqueNames unique_;
  std::unordered_map<Dim, std::string, SizeHash> names_;
};

EncodedModel encode(const Graph& portable, int opset, const OnnxOptions& options) {
  const Graph graph = translate(portable, opset);
  Module module{opset};
  Names inputs;
  Names outputs;
  for (const Value input : graph.inputs)
    inputs.push_back(module.tensor_names.claim(name_of(input).empty() ? "input" : name_of(input)));
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const std::string& name = graph.output_names.at(i);
    const bool is_that_input = graph.outputs[i].as<Input>() != nullptr && name_of(graph.outputs[i]) == name;
    outputs.push_back(is_that_input ? name : module.tensor_names.claim(name.empty() ? "output" : name));
  }
  std::set<std::string> needed;
  EncodedModel model{
      opset,
      GraphWriter(module, graph).write(inputs, inputs.size(), outputs, needed, SizeNames(graph, options.outputs))};
  const auto name = options.metadata.find("graph_name");
  model.graph.text(2, name != options.metadata.end() && !name->second.empty() ? name->second : "main");
  std::map<std::string, Tensor> by_name = options.defaults;  // The file must not depend on where tensors lie in memory.
  for (const auto& [key, weights] : module.weights) by_name.insert(weights);
  for (const auto& [name, tensor] : by_name) {
    if (needed.contains(name))
      model.initializers.push_back(
          {tensor_head(name, tensor), is_numeric(tensor.dtype()) ? raw_data(tensor) : Tensor()});
  }
  return model;
}

/// A newer ONNX file keeps its opset, so that none of its operators has to be spelled out.
int default_opset(const OnnxOptions& options) {
  const auto own = options.metadata.find("opset");
  const int64_t opset = own != options.metadata.end() ? std::atoll(own->second.c_str()) : 0;
  return static_cast<int>(std::clamp<int64_t>(opset, kDefaultWrittenOpset, kNewestWrittenOpset));
}

/// Tries one opset after another, which is how the lowest that serves is found.
EncodedModel encode_in_an_opset(const Graph& graph, const OnnxOptions& options) {
  std::string complaint;
  for (int opset = options.opset != 0 ? options.opset : default_opset(options);; ++opset) {
    try {
      EncodedModel model = encode(graph, opset, options);
      if (options.opset == 0 || opset == options.opset) return model;
    } catch (const Error& error) {
      expect(opset < kNewestWrittenOpset,
             "cannot write this model as ONNX: {}; --from and --output can leave that part out", error.what());
      if (complaint.empty()) complaint = error.what();
      continue;
    }
    fail("{} in opset {}; the lowest opset that can express this model is {}", complaint, options.opset, opset);
  }
}

/// The fields of the `ModelProto` other than its graph.
Encoder model_head(int opset, const OnnxOptions& options) {
  // The first opset of each IR version from 7 on. The oldest version that serves is the one that most runtimes read.
  constexpr std::array kFirstOpsets = {12, 15, 19, 21, 23, 24, 25, 28};
  Encoder head;
  head.integer(1, 6 + std::ranges::count_if(kFirstOpsets, [&](int first) { return first <= opset; }));
  head.text(2, "ferrule").message(8, Encoder().text(1, "").integer(2, opset));
  for (const auto& [key, value] : options.metadata) {
    constexpr std::string_view kLeftOut[] = {"producer_name", "producer_version", "opset", "graph_name"};
    if (key == "domain" || key == "description") {
      head.text(key == "domain" ? 4 : 6, value);
    } else if (key == "model_version" && value == std::to_string(std::atoll(value.c_str()))) {
      head.integer(5, std::atoll(value.c_str()));
    } else if (std::ranges::count(kLeftOut, key) == 0) {
      head.message(14, Encoder().text(1, key).text(2, value));
    }
  }
  return head;
}

/// Moves all but small tensors into a file of their own, each at the start of a page so that it can be mapped.
void write_external_data(std::vector<Initializer>& initializers, OutputFile& file, const std::string& location) {
  constexpr int64_t kPage = 4096;
  int64_t end = 0;
  for (Initializer& initializer : initializers) {
    const std::string_view bytes = initializer.bytes();
    if (bytes.size() < kPage) continue;
    const int64_t offset = round_up(end, kPage);
    file.write(std::string(offset - end, 0));
    file.write(bytes);
    end = offset + std::ssize(bytes);
    for (const auto& [key, value] : {std::pair("location", location),
                                     {"offset", std::to_string(offset)},
                                     {"length", std::to_string(bytes.size())}}) {
      initializer.head.message(13, Encoder().text(1, key).text(2, value));
    }
    initializer.head.integer(14, 1);
    initializer.data = {};
  }
}

/// All that comes before an initializer's data in a `GraphProto`.
std::string prefix(Initializer initializer) {
  if (initializer.data) initializer.head.header(9, initializer.bytes().size());
  return Encoder().header(5, initializer.head.bytes.size() + initializer.bytes().size()).bytes + initializer.head.bytes;
}

size_t graph_bytes(const EncodedModel& model) {
  size_t bytes = model.graph.bytes.size();
  for (const Initializer& initializer : model.initializers)
    bytes += prefix(initializer).size() + initializer.bytes().size();
  return bytes;
}

void save(EncodedModel& model, const std::string& path, const OnnxOptions& options) {
  const auto head = [&] { return model_head(model.opset, options).header(7, graph_bytes(model)).bytes; };
  OutputFile file(path);
  std::optional<OutputFile> data;
  if (head().size() + graph_bytes(model) > options.most_bytes) {
    write_external_data(model.initializers, data.emplace(path + ".data"),
                        std::filesystem::path(path + ".data").filename());
    expect(head().size() + graph_bytes(model) <= INT32_MAX, "even without its weights, the model is over 2 GB");
  }
  file.write(head());
  file.write(model.graph.bytes);
  for (const Initializer& initializer : model.initializers) {
    file.write(prefix(initializer));
    file.write(initializer.bytes());
  }
  data ? file.commit_with(*data) : file.commit();
}

}  // namespace
}  // namespace onnx_writer

int write_onnx(const Graph& graph, const std::string& path, const OnnxOptions& options) {
  expect(options.opset == 0 || (options.opset >= kOldestWrittenOpset && options.opset <= kNewestWrittenOpset),
         "expected an opset from {} to {}, got {}", kOldestWrittenOpset, kNewestWrittenOpset, options.opset);
  onnx_writer::EncodedModel model = onnx_writer::encode_in_an_opset(onnx_writer::prepare(graph), options);
  onnx_writer::save(model, path, options);
  return model.opset;
}

}  // namespace ferrule
