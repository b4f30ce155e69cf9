#include "formats/onnx_writer/statements.h"

#include <algorithm>

namespace ferrule::onnx_writer {

std::string UniqueNames::claim(std::string_view wanted) {
  std::string name(wanted);
  int& uses = uses_[name];
  if (uses++ == 0) return name;
  while (!uses_.try_emplace(name = fmt::format("{}_{}", wanted, uses - 1), 1).second) ++uses;
  return name;
}

std::string Statements::constant(const Tensor& tensor, std::string_view wanted_name, bool keep_local) {
  expect_type(type_of(tensor), module.opset);
  // Small tensors are alike if their elements are, and large ones if they lie in the same place.
  const bool is_small = is_numeric(tensor.dtype()) && tensor.bytes() <= 256;
  const std::string content =
      is_small ? std::string(bytes_of(tensor)) : fmt::format("{}", static_cast<const void*>(tensor.data()));
  auto& entry = (is_small || keep_local ? own_constants : module.weights)[to_string(type_of(tensor)) + content];
  if (!entry.second) entry = {module.tensor_names.claim(wanted_name.empty() ? "constant" : wanted_name), tensor};
  return entry.first;
}

Names Statements::add(Statement statement, bool may_merge) {
  if (may_merge) {
    Encoder key;
    key.text(1, statement.type).integer(2, std::ssize(statement.outputs));
    for (const std::string& input : statement.inputs) key.text(3, input);
    for (const Attribute& attribute : statement.attributes) key.message(4, attribute.encoded);
    const auto [entry, is_new] = results_by_node.try_emplace(key.bytes, statement.outputs);
    if (!is_new) return entry->second;
  }
  return list.emplace_back(std::move(statement)).outputs;
}

std::string Statements::add(std::string_view type, Names inputs, AttributeList attributes) {
  return add({type, std::move(inputs), {module.tensor_names.claim(type)}, std::move(attributes)}, true)[0];
}

Encoder Statements::encode(std::set<std::string>& needed) const {
  std::vector<const Statement*> live;
  for (size_t i = list.size(); i-- > 0;) {
    if (std::ranges::none_of(list[i].outputs, [&](const std::string& name) { return needed.contains(name); })) continue;
    live.push_back(&list[i]);
    for (const Names* names : {&list[i].inputs, &list[i].captures}) needed.insert(names->begin(), names->end());
  }
  Encoder graph;
  for (; !live.empty(); live.pop_back()) {
    const Statement& statement = *live.back();
    Encoder node;
    for (const std::string& name : statement.inputs) node.text(1, name);
    for (const std::string& name : statement.outputs) node.text(2, name);
    node.text(3, module.node_names.claim(statement.name.empty() ? statement.type : statement.name));
    node.text(4, statement.type);
    for (const Attribute& attribute : statement.attributes) node.message(5, attribute.encoded);
    graph.message(1, node);
  }
  for (const auto& [key, constant] : own_constants) {
    const auto& [name, tensor] = constant;
    if (needed.contains(name)) graph.message(5, tensor_head(name, tensor).text(9, bytes_of(raw_data(tensor))));
  }
  return graph;
}

}  // namespace ferrule::onnx_writer
