#include "formats/tensorflow/interface.h"

#include <algorithm>

#include "formats/sizes.h"
#include "formats/tensorflow/table.h"

namespace ferrule::tensorflow {
namespace {

bool is_placeholder(const NodeDef& node) { return node.op.starts_with("Placeholder"); }

bool is_bookkeeping(const NodeDef& node) {
  for (const auto* prefix : {"Save", "Restore", "Assign", "Apply", "ResourceApply", "Variable", "Var", "Initialize"}) {
    if (node.op.starts_with(prefix)) return true;
  }
  return is_placeholder(node) || node.op.ends_with("Summary") || node.name.starts_with("save/") ||
         is_one_of(node.op, "Const NoOp Assert PrintV2 ReadVariableOp IsVariableInitialized Switch TensorArrayCloseV3");
}

int64_t output_count(const NodeDef& node) {
  if (is_one_of(node.op, "Split SplitV")) return node.attribute("num_split").integer(kInteger);
  if (node.op == "Unpack") return node.attribute("num").integer(kInteger);
  if (is_one_of(node.op, "IdentityN ShapeN While StatelessWhile")) return std::ssize(node.inputs);
  if (const Message types = node.attribute("Tout"); types.has(kList)) {
    return std::ssize(types.message(kList).integers(kType));
  }
  const Row* row = find_row(node.op);
  if (row == nullptr || node.op.starts_with("FusedBatchNorm") || node.op == "Merge") return 1;
  return std::ranges::count(row->outputs, ' ') + 1;
}

DType dtype_of_output(const NodeDef& node, int output) {
  if (is_one_of(node.op, "AudioSpectrogram CropAndResize LRN Mfcc ResizeArea ResizeBicubic ResizeBilinear") ||
      (is_one_of(node.op, "DecodeWav Dequantize") && output == 0 && !node.attribute("dtype").has(kType))) {
    return DType::f32;
  }
  if (node.op.starts_with("Logical") ||
      is_one_of(node.op, "All Any Equal NotEqual Less LessEqual Greater GreaterEqual")) {
    return DType::boolean;
  }
  for (const auto* key : {"output_types", "component_types", "Tout", "T"}) {
    const Sizes types = node.attribute(key).message(kList).integers(kType);
    if (output < std::ssize(types)) return dtype_of(types[output]);
  }
  if (output == 1 && is_one_of(node.op, "DecodeWav TopKV2 Unique")) return DType::i32;
  for (const auto* key : {"dtype", "DstT", "out_type", "output_type", "Tout"}) {
    if (node.attribute(key).has(kType)) return dtype_of(node.attribute(key).integer(kType));
  }
  if (node.op.starts_with("NonMaxSuppression") || is_one_of(node.op, "Rank Shape Size")) return DType::i32;
  if (is_one_of(node.op, "ArgMax ArgMin Where")) return DType::i64;
  if (is_one_of(node.op, "DecodeBmp DecodeGif DecodeJpeg DecodePng")) return DType::u8;
  for (const auto* key : {"T", "Tparams", "Tidx"}) {
    if (node.attribute(key).has(kType)) return dtype_of(node.attribute(key).integer(kType));
  }
  fail("the file does not tell its element type");
}

PartialShape shape_of_output(const NodeDef& node, int output, bool is_legacy) {
  if (is_placeholder(node) && node.attribute("shape").has(kShape)) {
    PartialShape shape = read_shape(node.attribute("shape").message(kShape));
    if (!is_legacy || shape != Sizes()) return shape;
  }
  if (node.op == "DecodeWav") {
    const auto wanted = [&](std::string_view key) { return node.attribute(key).integer(kInteger, -1); };
    return output == 0 ? Sizes{wanted("desired_samples"), wanted("desired_channels")} : Sizes();
  }
  for (const auto* key : {"_output_shapes", "output_shapes"}) {
    const std::vector<Message> shapes = node.attribute(key).message(kList).messages(kShape);
    if (output < std::ssize(shapes)) return read_shape(shapes[output]);
  }
  return std::nullopt;
}

/// The rank that a tensor's readers demand, if they do. Knowing it lets one graph serve every size.
std::optional<int> demanded_rank(const Function& graph, Endpoint tensor) {
  constexpr int kLongestSearch = 8;
  size_t widest_operand = 0;
  for (int step = 0; step < kLongestSearch; ++step) {
    std::optional<Endpoint> passed_on;
    for (int id = 0; id < std::ssize(graph.nodes); ++id) {
      const NodeDef& node = graph.nodes[id];
      if (node.inputs.empty() || node.inputs[0] != tensor) continue;
      const int rank = is_one_of(node.op,
                                 "Conv2D DepthwiseConv2dNative MaxPool AvgPool FusedBatchNorm "
                                 "ResizeBilinear ResizeNearestNeighbor")
                           ? 4
                       : is_one_of(node.op, "MatMul AudioSpectrogram") ? 2
                       : node.op == "DecodeWav"                        ? 0
                                                                       : -1;
      // An operand of that rank could have raised the tensor's own.
      if (rank >= 0 && (widest_operand == 0 || widest_operand < static_cast<size_t>(rank))) return rank;
      if (is_one_of(node.op, "Identity Cast Pad BiasAdd")) passed_on = {id};
      if (!is_one_of(node.op, "Add AddV2 Sub Mul RealDiv") || node.inputs.size() != 2) continue;
      const NodeDef& operand = graph.nodes[graph.origin(node.inputs[1]).node];
      if (operand.op != "Const") continue;
      widest_operand =
          std::max(widest_operand, operand.attribute("value").message(kTensor).message(2).messages(2).size());
      passed_on = {id};
    }
    if (!passed_on) break;
    tensor = *passed_on;
  }
  return std::nullopt;
}

}  // namespace

Endpoint named_tensor(const Function& graph, const std::string& name) {
  const std::optional<Endpoint> tensor = graph.find(name);
  expect(tensor.has_value(), "the graph has no tensor \"{}\"", name);
  return *tensor;
}

Endpoints unread_tensors(const Function& graph) {
  constexpr int64_t kMostOutputs = 4096;
  std::vector<bool> is_read(graph.nodes.size());
  for (const NodeDef& node : graph.nodes) {
    for (const Endpoint input : node.inputs) is_read[input.node] = true;
    for (const int control : node.controls) is_read[control] = true;
  }
  Endpoints unread;
  Endpoints copies;  // Of constants and inputs.
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    if (is_read[id] || is_bookkeeping(graph.nodes[id])) continue;
    const int64_t count = output_count(graph.nodes[id]);
    expect(count <= kMostOutputs, "node \"{}\" has more than {} outputs", graph.nodes[id].name, kMostOutputs);
    for (int output = 0; output < count; ++output) {
      const NodeDef& source = graph.nodes[graph.origin({id, output}).node];
      (is_bookkeeping(source) && !is_placeholder(source) ? copies : unread).push_back({id, output});
    }
  }
  return unread.empty() ? copies : unread;
}

int cut_at(Function& graph, Endpoint tensor) {
  NodeDef& source = graph.nodes[tensor.node];
  if (is_placeholder(source) && tensor.output == 0) {
    source.op = "Placeholder";
    source.inputs.clear();
    return tensor.node;
  }
  const int id = graph.add({fmt::format("<{}>", graph.name_of(tensor)), "Placeholder"});
  for (NodeDef& node : graph.nodes) std::ranges::replace(node.inputs, tensor, Endpoint{id});
  return id;
}

InputSpec describe_input(const Function& graph, int node, Endpoint original, bool is_legacy) {
  const NodeDef& source = graph.nodes[original.node];
  InputSpec spec = {graph.name_of(original), DType::f32, std::nullopt};
  with_context([&] { return fmt::format("the input \"{}\"", spec.name); },
               [&] {
                 spec.dtype = dtype_of_output(source, original.output);
                 expect(!is_container(spec.dtype), "a tensor list cannot be an input");
               });
  PartialShape shape = shape_of_output(source, original.output, is_legacy);
  if (const std::optional<int> rank = shape ? std::nullopt : demanded_rank(graph, {node})) shape = Sizes(*rank, -1);
  if (shape) spec.shape = open_shape(spec.name + "_", *shape);
  return spec;
}

bool has_legacy_shapes(const Function& graph, int64_t producer) {
  // Freezing drops the version. But those writers gave the empty shape to every input with an open size, so an open
  // size anywhere shows a later one.
  const auto is_modern = [](const NodeDef& node) {
    if (node.op != "Placeholder") return false;
    const PartialShape shape = read_shape(node.attribute("shape").message(kShape));
    return !shape || std::ranges::count(*shape, -1) > 0;
  };
  return producer <= 21 && (producer > 0 || std::ranges::none_of(graph.nodes, is_modern));
}

}  // namespace ferrule::tensorflow
