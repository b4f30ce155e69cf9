#include "formats/paddle/program.h"

#include <algorithm>

namespace ferrule::paddle {
namespace {

using Kind = Operation::Kind;

/// What a block does to variables.
struct Effects {
  NameSet read;  ///< Before the block has surely written them.
  NameSet written;
  NameSet surely_written;
};

Effects effects_of(std::span<const Operation> block) {
  Effects all;
  const auto note_read = [&](const auto& names) {
    for (const std::string& name : names) {
      if (!all.surely_written.contains(name)) all.read.insert(name);
    }
  };
  for (const Operation& op : block) {
    for (const Slot& slot : op.inputs) note_read(slot.variables);
    std::vector<Effects> inner;
    for (const Block& body : op.blocks) {
      note_read(inner.emplace_back(effects_of(body)).read);
      all.written.merge(inner.back().written);
    }
    if (op.kind == Kind::branch) {
      for (const std::string& name : inner[0].surely_written) {
        if (inner[1].surely_written.contains(name)) all.surely_written.insert(name);
      }
    }
    for (const Slot& slot : op.outputs) {
      all.written.insert(slot.variables.begin(), slot.variables.end());
      all.surely_written.insert(slot.variables.begin(), slot.variables.end());
    }
  }
  return all;
}

/// Steps the set of live variables back over a branch or a loop. Returns whether it is needed.
bool prune_control_flow(Operation& op, NameSet& live) {
  const Effects effects = effects_of({&op, 1});
  NameSet handed;
  for (const std::string& name : effects.written) {
    if (live.contains(name)) handed.insert(name);
  }
  if (handed.empty()) return false;
  for (const std::string& name : effects.written) {
    if (op.kind == Kind::loop && effects.read.contains(name)) handed.insert(name);
    if (op.kind == Kind::branch) live.erase(name);
  }
  NameSet read;
  for (Block& body : op.blocks) read.merge(prune(body, handed));
  op.inputs.push_back({"Read", {read.begin(), read.end()}});
  op.outputs = {{"Out", {handed.begin(), handed.end()}}};
  return true;
}

/// The same for any other operation, whose unread results lose their names.
bool prune_results(Operation& op, NameSet& live) {
  bool needed = false;
  for (Slot& slot : op.outputs) {
    for (std::string& name : slot.variables) {
      if (live.erase(name) == 0) name.clear();
      needed |= !name.empty();
    }
  }
  return needed;
}

}  // namespace

const Declaration& Program::declaration(const std::string& variable) const {
  const auto found = declarations.find(variable);
  expect(found != declarations.end(), "the model has no tensor \"{}\" of a supported type", variable);
  return found->second;
}

Attributes::Content list_of(const std::vector<Attributes::Content>& items) {
  Sizes integers;
  Attributes::Numbers numbers;
  Attributes::Texts texts;
  for (const Attributes::Content& item : items) {
    if (const auto* integer = std::get_if<int64_t>(&item)) {
      integers.push_back(*integer);
      numbers.push_back(static_cast<double>(*integer));
    }
    if (const auto* number = std::get_if<double>(&item)) numbers.push_back(*number);
    if (const auto* text = std::get_if<std::string>(&item)) texts.push_back(*text);
  }
  if (integers.size() == items.size()) return integers;
  if (numbers.size() == items.size()) return numbers;
  if (texts.size() == items.size()) return texts;
  return std::any();
}

NameSet prune(Block& block, const NameSet& wanted, const NameSet& given) {
  NameSet live = wanted;
  Block kept;
  for (size_t i = block.size(); i-- > 0;) {
    Operation& op = block[i];
    for (const std::string& name : given) live.erase(name);
    if (!(op.blocks.empty() ? prune_results(op, live) : prune_control_flow(op, live))) continue;
    for (const Slot& slot : op.inputs) live.insert(slot.variables.begin(), slot.variables.end());
    kept.push_back(std::move(op));
  }
  std::ranges::reverse(kept);
  block = std::move(kept);
  return live;
}

}  // namespace ferrule::paddle
