// The protobuf form of a program, which Paddle 1 and 2 write.
#include <algorithm>
#include <array>

#include "formats/paddle/program.h"
#include "formats/protobuf.h"

namespace ferrule::paddle {
namespace {

using Content = Attributes::Content;
using Kind = Operation::Kind;

// Field numbers and enumerations of framework.proto.
// clang-format off
struct ProgramDesc { enum : uint8_t { blocks = 1, version = 4 }; };
struct BlockDesc { enum : uint8_t { vars = 3, ops = 4 }; };
struct VarDesc { enum : uint8_t { name = 1, type, persistable }; };
struct VarType { enum : uint8_t { kind = 1, dense_tensor = 3, tensor_array }; };
struct VarKind { enum : uint8_t { dense_tensor = 7, tensor_array = 13 }; };
struct OpDesc { enum : uint8_t { inputs = 1, outputs, type, attrs }; };
struct Attr {
  enum : uint8_t { name = 1, type, i, f, s, ints, floats, strings, b = 10, bools, block_idx, l, blocks_idx, longs,
                   float64s, var_name, vars_name, float64, scalar, scalars };
};
enum class AttrType : uint8_t { i, f, s, ints, floats, strings, b, bools, block, l, blocks, longs, float64s, var, vars,
                                float64, scalar, scalars };
struct Scalar { enum : uint8_t { b = 2, i, r }; };
// clang-format on

Names names_in(const Message& message, int field) {
  const std::vector<std::string_view> texts = message.texts(field);
  return {texts.begin(), texts.end()};
}

std::vector<Slot> slots_in(const Message& op, int field) {
  std::vector<Slot> slots;
  for (const Message& slot : op.messages(field)) {
    if (slot.has(2)) slots.push_back({std::string(slot.text(1)), names_in(slot, 2)});
  }
  return slots;
}

Content scalar_of(const Message& scalar) {
  if (scalar.has(Scalar::r)) return scalar.float64(Scalar::r);
  return scalar.integer(scalar.has(Scalar::b) ? Scalar::b : Scalar::i);
}

Content content_of(const Message& attr, AttrType type) {
  switch (type) {
    case AttrType::i: return attr.integer(Attr::i);
    case AttrType::l: return attr.integer(Attr::l);
    case AttrType::b: return attr.integer(Attr::b);
    case AttrType::block: return attr.integer(Attr::block_idx);
    case AttrType::f: return double{attr.float32(Attr::f)};
    case AttrType::float64: return attr.float64(Attr::float64);
    case AttrType::s: return std::string(attr.text(Attr::s));
    case AttrType::ints: return attr.integers(Attr::ints);
    case AttrType::longs: return attr.integers(Attr::longs);
    case AttrType::bools: return attr.integers(Attr::bools);
    case AttrType::float64s: return attr.float64s(Attr::float64s);
    case AttrType::strings: return names_in(attr, Attr::strings);
    case AttrType::scalar: return scalar_of(attr.message(Attr::scalar));
    case AttrType::floats: {
      const std::vector<float> floats = attr.float32s(Attr::floats);
      return Attributes::Numbers(floats.begin(), floats.end());
    }
    case AttrType::scalars: {
      std::vector<Content> items;
      for (const Message& scalar : attr.messages(Attr::scalars)) items.push_back(scalar_of(scalar));
      return list_of(items);
    }
    default: return std::any();
  }
}

/// Whether this is the switch of a fusion, turned off. One that is on stays, and is refused as unread.
bool is_idle_fusion(std::string_view name, const Content& content) {
  if (!name.starts_with("fuse")) return false;
  if (const auto* flag = std::get_if<int64_t>(&content)) return *flag == 0;
  if (const auto* text = std::get_if<std::string>(&content)) return text->empty();
  const auto* list = std::get_if<Sizes>(&content);
  return list != nullptr && list->empty();
}

Operation read_operation(const Message& desc) {
  Operation op{Kind::plain, std::string(desc.text(OpDesc::type)), slots_in(desc, OpDesc::inputs),
               slots_in(desc, OpDesc::outputs)};
  for (const Message& attr : desc.messages(OpDesc::attrs)) {
    const std::string_view name = attr.text(Attr::name);
    const auto type = static_cast<AttrType>(std::clamp<int64_t>(attr.integer(Attr::type), 0, UINT8_MAX));
    if (name.starts_with("op_")) continue;  // Roles and Python call stacks, which are most of a file.
    if (type == AttrType::var || type == AttrType::vars) {
      op.inputs.push_back(
          {std::string(name), names_in(attr, type == AttrType::var ? Attr::var_name : Attr::vars_name)});
    } else if (Content content = content_of(attr, type); !is_idle_fusion(name, content)) {
      op.attributes.add(name, std::move(content));
    }
  }
  return op;
}

const Names& variables_of(const std::vector<Slot>& slots, std::string_view name, size_t count = 1) {
  const auto slot = std::ranges::find(slots, name, &Slot::name);
  expect(slot != slots.end() && slot->variables.size() == count, "a node needs {} of \"{}\"", count, name);
  return slot->variables;
}

/// Builds a block. An if/else is stored as two conditional blocks with opposite conditions and a `select_input` for
/// each result: they are joined into one branch.
class BlockWriter {
 public:
  Block block;

  void add(Operation op) {
    if (op.type == "select_input" && select_in_branch(op)) return;
    for (const Slot& slot : op.outputs) {
      for (const std::string& name : slot.variables) writers_[name] = block.size();
    }
    block.push_back(std::move(op));
  }

  void add_conditional(const std::string& condition, Block body) {
    if (last_branch_ + 2 == block.size() && last_branch_ < block.size() && negates(condition, tested()) &&
        block[last_branch_].blocks[1].empty()) {
      block[last_branch_].blocks[1] = std::move(body);
      return;
    }
    last_branch_ = block.size();
    block.push_back({Kind::branch, "conditional_block", {{"Cond", {condition}}}, {}, {}, {std::move(body), {}}});
  }

 private:
  /// What a variable was made from, if by an operator of this type; otherwise empty.
  std::string operand(const std::string& variable, std::string_view type) const {
    const auto writer = writers_.find(variable);
    if (writer == writers_.end() || block[writer->second].type != type) return {};
    return variables_of(block[writer->second].inputs, "X")[0];
  }

  bool negates(const std::string& a, const std::string& b) const { return operand(a, "logical_not") == b; }
  const std::string& tested() const { return block[last_branch_].inputs[0].variables[0]; }

  bool select_in_branch(const Operation& select) {
    const std::string condition = operand(variables_of(select.inputs, "Mask")[0], "cast");
    if (last_branch_ >= block.size() || condition.empty()) return false;
    const bool is_inverse = negates(tested(), condition);  // The first block had nothing to do, and was left out.
    if (!is_inverse && tested() != condition) return false;
    std::array<Block, 2> endings;
    for (const size_t side : {0, 1}) {
      const std::string& source = variables_of(select.inputs, "X", 2)[is_inverse ? side : 1 - side];
      if (const auto writer = writers_.find(source); writer != writers_.end() && writer->second > last_branch_) {
        if (!block[writer->second].inputs.empty()) return false;
        endings[side].push_back(block[writer->second]);  // A Python number, made a tensor after the blocks.
      }
      endings[side].push_back(Operation::move({source}, variables_of(select.outputs, "Out")));
    }
    for (const size_t side : {0, 1})
      std::ranges::move(endings[side], std::back_inserter(block[last_branch_].blocks[side]));
    return true;
  }

  std::map<std::string, size_t> writers_;
  size_t last_branch_ = SIZE_MAX;
};

class LegacyReader {
 public:
  explicit LegacyReader(const Message& desc) : blocks_(desc.messages(ProgramDesc::blocks)), used_(blocks_.size()) {
    program.version = desc.message(ProgramDesc::version).integer(1);
    for (const Message& block : blocks_) {
      for (const Message& variable : block.messages(BlockDesc::vars)) declare(variable);
    }
    program.main = read_block(0, 0);
    for (auto& [column, port] : feeds_) program.inputs.push_back(std::move(port));
    for (auto& [column, port] : fetches_) program.outputs.push_back(std::move(port));
  }

  Program program;

 private:
  void declare(const Message& variable) {
    const std::string name(variable.text(VarDesc::name));
    const Message type = variable.message(VarDesc::type);
    const bool is_array = type.integer(VarType::kind) == VarKind::tensor_array;
    if (!is_array && type.integer(VarType::kind) != VarKind::dense_tensor) return;
    const Message tensor = type.message(is_array ? VarType::tensor_array : VarType::dense_tensor).message(1);
    if (const auto dtype = dtype_of_code(tensor.integer(1))) {
      program.declarations.try_emplace(name, Declaration{*dtype, tensor.integers(2)});
    }
    if (!is_array && variable.flag(VarDesc::persistable)) program.parameters.insert(name);
  }

  Block read_block(int64_t index, int depth) {
    expect(index >= 0 && index < std::ssize(blocks_) && !used_[index], "block {} is missing or used twice", index);
    expect(depth <= kMaxNesting, "blocks are nested more than {} deep", kMaxNesting);
    used_[index] = true;
    BlockWriter writer;
    for (const Message& variable : blocks_[index].messages(BlockDesc::vars)) {
      if (variable.message(VarDesc::type).integer(VarType::kind) != VarKind::tensor_array) continue;
      writer.add({Kind::plain, "create_array", {}, {{"Out", {std::string(variable.text(VarDesc::name))}}}});
    }
    for (const Message& desc : blocks_[index].messages(BlockDesc::ops)) {
      Operation op = read_operation(desc);
      const auto body = [&] { return read_block(op.attributes.integer("sub_block"), depth + 1); };
      if (op.type == "feed" || op.type == "fetch") {
        const bool is_feed = op.type == "feed";
        const std::string& name = (is_feed ? variables_of(op.outputs, "Out") : variables_of(op.inputs, "X"))[0];
        (is_feed ? feeds_ : fetches_).emplace(op.attributes.integer("col", 0), Port{name, name});
      } else if (op.type == "while") {
        writer.add({Kind::loop, op.type, {{"Condition", variables_of(op.inputs, "Condition")}}, {}, {}, {body()}});
      } else if (op.type.starts_with("conditional_block") && op.attributes.flag("is_scalar_condition")) {
        writer.add_conditional(variables_of(op.inputs, "Cond")[0], body());
      } else {
        if (op.type == "write_to_array") op.inputs.push_back({"Array", variables_of(op.outputs, "Out")});
        writer.add(std::move(op));
      }
    }
    return std::move(writer.block);
  }

  std::vector<Message> blocks_;
  std::vector<bool> used_;
  std::multimap<int64_t, Port> feeds_;
  std::multimap<int64_t, Port> fetches_;
};

}  // namespace

std::optional<DType> dtype_of_code(int64_t code) {
  switch (code) {
    case 0: return DType::boolean;
    case 1: return DType::i16;
    case 2: return DType::i32;
    case 3: return DType::i64;
    case 4: return DType::f16;
    case 5: return DType::f32;
    case 6: return DType::f64;
    case 20: return DType::u8;
    case 21: return DType::i8;
    case 22: return DType::bf16;
    default: return std::nullopt;
  }
}

Program read_legacy(std::string_view content) { return LegacyReader(Message(content)).program; }

}  // namespace ferrule::paddle
