// The JSON form of a program, which Paddle 3 writes. This is the importer's only user of the JSON library.
#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "formats/paddle/program.h"

namespace ferrule::paddle {
namespace {

using Json = nlohmann::json;
using Kind = Operation::Kind;

const std::string& text_of(const Json& json) { return json.get_ref<const std::string&>(); }
const Json::array_t& items_of(const Json& json) { return json.get_ref<const Json::array_t&>(); }

/// The name of an operator or a type, without the number of its dialect.
std::string kind_of(const Json& json) {
  const std::string& name = text_of(json.at("#"));
  return name.substr(name.find('.') + 1);
}

int64_t integer_of(const Json& json) {
  expect(json.is_number_integer(), "expected an integer, got a {}", json.type_name());
  return json.get<int64_t>();
}

Attributes::Content content_of(const Json& json, int depth = 0) {
  expect(depth <= kMaxNesting, "an attribute is nested more than {} deep", kMaxNesting);
  if (json.is_boolean()) return int64_t{json.get<bool>() ? 1 : 0};
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return text_of(json);
  if (json.is_array()) {
    std::vector<Attributes::Content> items;
    for (const Json& item : items_of(json)) items.push_back(content_of(item, depth + 1));
    return list_of(items);
  }
  if (json.contains("VD")) {
    const std::string& special = text_of(json.at("VD"));
    return special == "INF" ? HUGE_VAL : special == "-INF" ? -HUGE_VAL : std::nan("");
  }
  if (!json.contains("D")) return std::any();
  return content_of(kind_of(json) == "a_scalar" ? json.at("D").at(1) : json.at("D"), depth + 1);
}

std::optional<DType> element_type(const Json& type) {
  constexpr std::array<std::pair<std::string_view, DType>, 10> kTypes = {{
      {"t_f32", DType::f32},
      {"t_f64", DType::f64},
      {"t_f16", DType::f16},
      {"t_bf16", DType::bf16},
      {"t_i64", DType::i64},
      {"t_i32", DType::i32},
      {"t_i16", DType::i16},
      {"t_i8", DType::i8},
      {"t_ui8", DType::u8},
      {"t_bool", DType::boolean},
  }};
  for (const auto& [name, dtype] : kTypes) {
    if (name == kind_of(type)) return dtype;
  }
  return std::nullopt;
}

bool is_persistable(const Json& op) {
  return op.contains("OA") && std::ranges::any_of(items_of(op.at("OA")), [](const Json& note) {
           return text_of(note.at("N")) == "persistable" && note.at("AT").at("D").at(0).at("D").get<bool>();
         });
}

Names joined(std::span<const Slot> slots) {
  Names names;
  for (const Slot& slot : slots) names.insert(names.end(), slot.variables.begin(), slot.variables.end());
  return names;
}

/// Each value becomes a variable, and a value that packs several becomes a list of them.
class PirReader {
 public:
  explicit PirReader(const Json& root) {
    program.is_pir = true;
    program.version = integer_of(root.at("base_code").at("version"));
    read_block(block_of(root.at("program"), 0), program.main, 0);
    for (auto& [column, port] : fetches_) program.outputs.push_back(std::move(port));
  }

  Program program;

 private:
  static const Json& block_of(const Json& owner, size_t region) {
    return owner.at("regions").at(region).at("blocks").at(0);
  }

  void declare(const std::string& name, const Json& type) {
    if (!type.contains("D") || kind_of(type) == "t_vec") return;
    const std::optional<DType> dtype = element_type(type.at("D").at(0));
    if (!dtype) return;
    Sizes shape;
    for (const Json& size : items_of(type.at("D").at(1))) shape.push_back(integer_of(size));
    program.declarations[name] = {*dtype, std::move(shape)};
  }

  /// Gives a result or a block's argument its variables.
  const Names& define(const Json& value, std::string name = {}) {
    const int64_t id = integer_of(value.at(value.contains("%") ? "%" : "#"));
    if (name.empty()) name = fmt::format("%{}", id);
    Names& names = values_[id] = {};
    if (id == 0) return names;
    const Json& type = value.at("TT");
    if (kind_of(type) != "t_vec") {
      declare(names.emplace_back(name), type);
      return names;
    }
    for (const Json& item : items_of(type.at("D"))) {
      declare(names.emplace_back(fmt::format("{}.{}", name, names.size())), item);
    }
    return names;
  }

  void alias(const Json& result, Names names) { values_[integer_of(result.at("%"))] = std::move(names); }

  Operation read_operation(const Json& json) const {
    Operation op{Kind::plain, kind_of(json)};
    if (text_of(json.at("#")).starts_with("3.")) op.type = "custom_op." + op.type;
    for (const Json& operand : items_of(json.at("I"))) {
      const auto value = values_.find(integer_of(operand.at("%")));
      expect(value != values_.end(), "a node ({}) reads a value that nothing defines", op.type);
      op.inputs.push_back({{}, value->second});
    }
    for (const Json& attribute : items_of(json.at("A"))) {
      op.attributes.add(text_of(attribute.at("N")), content_of(attribute.at("AT")));
    }
    return op;
  }

  /// Appends the operations to `block`, and returns what the last one yields.
  Names read_block(const Json& json, Block& block, int depth) {
    expect(depth <= kMaxNesting, "blocks are nested more than {} deep", kMaxNesting);
    for (const Json& node : items_of(json.at("ops"))) {
      if (text_of(node.at("#")) == "p") {
        read_parameter(node, block);
        continue;
      }
      Operation op = read_operation(node);
      if (op.type == "yield") return joined(op.inputs);
      if (text_of(node.at("#")).starts_with("0.") && read_packing(node, op)) continue;
      if (read_port(node, op)) continue;
      if (op.type == "if") {
        read_branch(node, op, depth);
      } else if (op.type == "while") {
        block.push_back(read_loop(node, op, depth));
      } else {
        read_results(node, op);
      }
      block.push_back(std::move(op));
    }
    return {};
  }

  void read_parameter(const Json& node, Block& block) {
    const std::string name = define(node.at("O"), text_of(node.at("A").at(3))).at(0);
    if (!node.contains("OA") || integer_of(node.at("OA").at(0)) != 0) {
      program.parameters.insert(name);
    } else {  // Not persistable, so not in the weights file: the dropout state of a recurrent layer, which is not used.
      block.push_back({Kind::plain, "empty", {}, {{{}, {name}}}});
    }
  }

  bool read_packing(const Json& node, Operation& op) {
    const Names all = joined(op.inputs);
    const Json::array_t& results = items_of(node.at("O"));
    if (op.type == "combine") {
      alias(results.at(0), all);
    } else if (op.type == "slice") {
      alias(results.at(0), {all.at(op.attributes.integer("index"))});
    } else if (op.type == "split") {
      for (size_t i = 0; i < results.size(); ++i) alias(results[i], {all.at(i)});
    } else {
      return false;
    }
    return true;
  }

  bool read_port(const Json& node, Operation& op) {
    if (op.type != "fetch" && op.type != "data" && op.type != "feed") return false;
    const std::string name = op.attributes.text("name");
    if (op.type == "fetch") {
      fetches_.emplace(op.attributes.integer("col", 0), Port{name, joined(op.inputs).at(0)});
    } else if (is_persistable(node)) {
      program.parameters.insert(define(node.at("O").at(0), name).at(0));
    } else {
      program.inputs.push_back({name, define(node.at("O").at(0), name).at(0)});
    }
    return true;
  }

  void read_results(const Json& node, Operation& op) {
    const Json::array_t& results = items_of(node.at("O"));
    const bool in_place = op.type.ends_with('_');
    if (in_place) op.type.pop_back();
    if (in_place && results.size() == 1) {  // Those with more results update only statistics for training.
      op.outputs = {op.inputs.at(op.type == "assign_out" ? 1 : 0)};
      alias(results[0], op.outputs[0].variables);
      return;
    }
    for (const Json& result : results) op.outputs.push_back({{}, define(result)});
    if (op.type == "array_pop") alias(results.at(0), (op.outputs.at(0) = op.inputs.at(0)).variables);
  }

  Names define_all(const Json& values) {
    Names names;
    for (const Json& value : items_of(values)) names.push_back(define(value).at(0));
    return names;
  }

  static Operation move(Names from, Names to) {
    expect(from.size() == to.size(), "a block passes on {} values where {} are needed", from.size(), to.size());
    return Operation::move(std::move(from), std::move(to));
  }

  void read_branch(const Json& node, Operation& op, int depth) {
    op.kind = Kind::branch;
    op.inputs = {{"Cond", {joined(op.inputs).at(0)}}};
    const Names results = define_all(node.at("O"));
    for (const size_t side : {0, 1}) {
      Block& body = op.blocks.emplace_back();
      if (node.at("regions").at(side).at("blocks").empty()) continue;
      Names yielded = read_block(block_of(node, side), body, depth + 1);
      body.push_back(move(std::move(yielded), results));
    }
  }

  /// Returns the operation that gives the loop's variables their first values.
  Operation read_loop(const Json& node, Operation& op, int depth) {
    Names carried = define_all(block_of(node, 0).at("args"));
    const Json::array_t& results = items_of(node.at("O"));
    for (size_t i = 0; i < results.size(); ++i) alias(results[i], {carried.at(i)});
    carried.insert(carried.begin(), fmt::format("%condition{}", loops_++));
    Operation start = move(joined(op.inputs), carried);
    op.kind = Kind::loop;
    op.inputs = {{"Condition", {carried[0]}}};
    Block& body = op.blocks.emplace_back();
    Names yielded = read_block(block_of(node, 0), body, depth + 1);
    body.push_back(move(std::move(yielded), carried));
    return start;
  }

  std::map<int64_t, Names> values_ = {{0, {}}};
  std::multimap<int64_t, Port> fetches_;
  int loops_ = 0;
};

}  // namespace

Program read_pir(std::string_view content) {
  try {
    return PirReader(Json::parse(content)).program;
  } catch (const Json::exception& error) {
    fail("{}", error.what());
  } catch (const std::out_of_range&) {
    fail("a node has too few operands or results");
  }
}

}  // namespace ferrule::paddle
