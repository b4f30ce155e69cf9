#include "formats/tensorflow/graph_def.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace ferrule::tensorflow {
namespace {

constexpr int kFunction = 10;
constexpr int kListedFunction = 9;

std::vector<std::string_view> functions_in(const Message& value) {
  std::vector<std::string_view> names;
  if (value.has(kFunction)) names.push_back(value.message(kFunction).text(1));
  for (const Message& function : value.message(kList).messages(kListedFunction)) names.push_back(function.text(1));
  return names;
}

Attributes::Content read_list(const Message& list) {
  if (list.has(kShape) || list.has(kTensor)) return std::any(list);
  if (const auto texts = list.texts(kText); !texts.empty()) return Attributes::Texts(texts.begin(), texts.end());
  if (const auto floats = list.float32s(kFloat); !floats.empty()) {
    return Attributes::Numbers(floats.begin(), floats.end());
  }
  return list.integers(list.has(kType) ? kType : list.has(kBool) ? kBool : kInteger);
}

Attributes::Content read_attribute(const Message& value) {
  if (const auto names = functions_in(value); !names.empty()) {
    if (value.has(kFunction)) return std::string(names[0]);
    return Attributes::Texts(names.begin(), names.end());
  }
  for (const int field : {kInteger, kBool, kType}) {
    if (value.has(field)) return value.integer(field);
  }
  if (value.has(kText)) return std::string(value.text(kText));
  if (value.has(kFloat)) return double{value.float32(kFloat)};
  if (value.has(kShape)) return std::any(read_shape(value.message(kShape)));
  if (value.has(kTensor)) return std::any(value.message(kTensor));
  if (value.has(kList)) return read_list(value.message(kList));
  return std::any();
}

/// Splits "name:3" at its last colon, if a number follows it.
std::pair<std::string_view, int> split_index(std::string_view tensor) {
  const size_t colon = tensor.rfind(':');
  if (colon == std::string_view::npos) return {tensor, 0};
  uint16_t index = 0;
  const auto [end, error] = std::from_chars(tensor.begin() + colon + 1, tensor.end(), index);
  if (error != std::errc() || end != tensor.end()) return {tensor, 0};
  return {tensor.substr(0, colon), index};
}

using Resolve = std::function<std::optional<Endpoint>(std::string_view)>;

void read_nodes(Function& function, const std::vector<Message>& nodes, const Resolve& resolve) {
  for (const Message& node : nodes) {
    // Freezing leaves a RefSwitch on what was a variable.
    function.add({std::string(node.text(1)), node.text(2) == "RefSwitch" ? "Switch" : node.text(2), {}, {}, node});
  }
  for (NodeDef& node : function.nodes) {
    for (const std::string_view input : node.message.texts(3)) {
      const bool is_control = input.starts_with('^');
      const std::optional<Endpoint> source = is_control ? function.find(input.substr(1)) : resolve(input);
      expect(source.has_value(), "node \"{}\" reads \"{}\", which is not in the graph; the file may be cut short",
             node.name, input);
      // These two yield one input as it is. The others are what to print, or the variable to assign to.
      const bool is_unused = (node.op == "Print" && !node.inputs.empty()) ||
                             (node.op == "Assign" && node.inputs.empty() && node.controls.empty());
      if (is_control || is_unused) {
        node.controls.push_back(source->node);
      } else {
        node.inputs.push_back(*source);
      }
    }
  }
}

/// The place of a word among those of a list, or -1.
int place_of(std::string_view word, std::string_view words) {
  for (int place = 0; !words.empty(); ++place) {
    const size_t end = std::min(words.find(' '), words.size());
    if (words.substr(0, end) == word) return place;
    words.remove_prefix(std::min(end + 1, words.size()));
  }
  return -1;
}

}  // namespace

bool is_one_of(std::string_view word, std::string_view words) { return place_of(word, words) >= 0; }

Message NodeDef::attribute(std::string_view key) const {
  for (const Message& entry : message.messages(5)) {
    if (entry.text(1) == key) return entry.message(2);
  }
  return {};
}

Attributes NodeDef::attributes() const {
  Attributes attributes;
  for (const Message& entry : message.messages(5)) {
    // The runtime's own notes, such as "_class".
    if (!entry.text(1).starts_with('_')) attributes.add(entry.text(1), read_attribute(entry.message(2)));
  }
  return attributes;
}

std::vector<std::string_view> NodeDef::functions() const {
  std::vector<std::string_view> names;
  for (const Message& entry : message.messages(5)) {
    if (!entry.text(1).starts_with('_')) std::ranges::copy(functions_in(entry.message(2)), std::back_inserter(names));
  }
  return names;
}

int Function::add(NodeDef node) {
  const int id = static_cast<int>(nodes.size());
  expect(node_named.emplace(node.name, id).second, "two nodes are named \"{}\"", node.name);
  nodes.push_back(std::move(node));
  return id;
}

std::optional<Endpoint> Function::find(std::string_view tensor) const {
  const auto [name, index] = split_index(tensor);
  const auto found = node_named.find(std::string(name));
  if (found == node_named.end()) return std::nullopt;
  return Endpoint{found->second, index};
}

std::string Function::name_of(Endpoint tensor) const {
  const std::string& name = nodes[tensor.node].name;
  return tensor.output == 0 ? name : fmt::format("{}:{}", name, tensor.output);
}

Endpoint Function::origin(Endpoint tensor) const {
  constexpr int kLongestChain = 1000;  // A cycle must end too.
  for (int step = 0; step < kLongestChain; ++step) {
    const NodeDef& node = nodes[tensor.node];
    const size_t input = node.op == "IdentityN" ? tensor.output : 0;
    const bool passes = is_one_of(node.op, "Identity IdentityN Switch Enter PlaceholderWithDefault");
    if (!passes || input >= node.inputs.size()) break;
    tensor = node.inputs[input];
  }
  return tensor;
}

Library read_library(const Message& graph_def) {
  Library library;
  for (const Message& part : graph_def.messages(2)) {
    for (const Message& function : part.messages(1)) library[function.message(1).text(1)] = function;
  }
  return library;
}

Function read_graph(const Message& graph_def) {
  Function graph;
  read_nodes(graph, graph_def.messages(1), [&](std::string_view tensor) { return graph.find(tensor); });
  return graph;
}

Function read_function(const Message& function_def, const Library& library,
                       std::string_view (*output_names)(std::string_view op)) {
  Function function;
  const Message signature = function_def.message(1);
  for (const Message& argument : signature.messages(2)) {
    // A node may have the name of an argument, so arguments are kept under a name that no node can have.
    function.parameters.push_back(function.add({fmt::format("<{}>", argument.text(1)), "_Arg"}));
  }
  // A tensor is an argument's name, or "node:output_name:index", where the index counts within that output.
  const Resolve resolve = [&](std::string_view tensor) -> std::optional<Endpoint> {
    const auto [output, index] = split_index(tensor);
    const size_t colon = output.find(':');
    if (colon == std::string_view::npos) return function.find(fmt::format("<{}>", output));
    std::optional<Endpoint> source = function.find(output.substr(0, colon));
    if (!source) return std::nullopt;
    const std::string_view op = function.nodes[source->node].op;
    std::string names(output_names(op));
    if (const auto callee = library.find(op); callee != library.end()) {
      names.clear();
      for (const Message& result : callee->second.message(1).messages(3)) names.append(result.text(1)) += ' ';
    }
    source->output = std::max(place_of(output.substr(colon + 1), names), 0) + index;
    return source;
  };
  read_nodes(function, function_def.messages(3), resolve);

  std::map<std::string_view, std::string_view> returned;
  for (const Message& entry : function_def.messages(4)) returned[entry.text(1)] = entry.text(2);
  for (const Message& result : signature.messages(3)) {
    const std::optional<Endpoint> source = resolve(returned[result.text(1)]);
    expect(source.has_value(), "the result \"{}\" is not in the function", result.text(1));
    function.results.push_back(*source);
  }
  return function;
}

PartialShape read_shape(const Message& shape) {
  if (shape.flag(3)) return std::nullopt;
  Sizes sizes;
  for (const Message& dim : shape.messages(2)) sizes.push_back(dim.integer(1));
  expect(std::ssize(sizes) <= kMaxRank, "the rank {} is over the limit of {}", sizes.size(), kMaxRank);
  expect(std::ranges::all_of(sizes, [](int64_t size) { return size >= -1; }), "the shape {} is not valid", sizes);
  return sizes;
}

DType dtype_of(int64_t data_type) {
  using enum DType;
  constexpr int64_t kReference = 100;  // Added to a type, for a reference to a variable of that type.
  constexpr DType none = optional;
  constexpr std::array kTypes = {none, f32, f64,  i32, u8,  i16, i8,   string, none, i64,      boolean, i8,
                                 u8,   i32, bf16, i16, u16, u16, none, f16,    none, sequence, u32,     u64};
  const auto code = static_cast<uint64_t>(data_type % kReference);
  expect(!is_complex(data_type), "complex numbers are not supported here");
  expect(code < kTypes.size() && kTypes[code] != none, "the element type {} is not supported", data_type);
  return kTypes[code];
}

bool is_complex(int64_t data_type) { return data_type == 8 || data_type == 18; }

}  // namespace ferrule::tensorflow
