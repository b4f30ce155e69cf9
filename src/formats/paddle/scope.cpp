#include "formats/paddle/scope.h"

#include <algorithm>

#include "formats/paddle/table.h"
#include "ops/control_flow.h"
#include "ops/movement.h"
#include "ops/sequence.h"

namespace ferrule::paddle {
namespace {

/// Paddle's tracer gives this number, with any type, to a Python variable that has not been assigned yet.
constexpr float kUnassigned = 1.77113e27F;

bool is_unassigned(Value value) { return !value || static_cast<float>(scalar_of(value).value_or(0)) == kUnassigned; }

/// A node is known by the first variable that it writes.
std::string label_of(const Operation& op) {
  for (const Slot& slot : op.outputs) {
    const auto named = std::ranges::find_if_not(slot.variables, &std::string::empty);
    if (named != slot.variables.end()) return *named;
  }
  return {};
}

}  // namespace

void Scope::set(const std::string& variable, Value value) {
  if (variable.empty() || fixed_.contains(variable)) return;
  values_[variable] = value;
  if (value) Builder::name(value, variable);
}

void Scope::set(const Names& variables, const Values& values) {
  for (size_t i = 0; i < variables.size(); ++i) set(variables[i], values[i]);
}

Value Scope::find(const std::string& variable) const {
  const auto found = values_.find(variable);
  return found != values_.end() ? found->second : outer_ != nullptr ? outer_->find(variable) : Value();
}

Values Scope::find(const Names& variables) const {
  Values values;
  for (const std::string& variable : variables) values.push_back(find(variable));
  return values;
}

Value Scope::operator[](const std::string& variable) const {
  const Value value = find(variable);
  expect(static_cast<bool>(value), "the variable \"{}\" is read before anything writes it", variable);
  return value;
}

Values Scope::operator[](const Names& variables) const {
  Values values;
  for (const std::string& variable : variables) values.push_back((*this)[variable]);
  return values;
}

Scope Scope::after(const Block& body, const Names& variables, const Values& values) const {
  Scope inner(b_, program_);
  inner.outer_ = this;
  inner.set(variables, values);
  inner.run(body);
  return inner;
}

/// Zeros of about the type that a body gives a variable, for the paths on which nothing assigns or reads it.
Value Scope::stand_in(const Block& body, const std::string& variable) const {
  const Sources sources = b_.sources;
  const Closure trial = b_.body({}, [&](const Values&) { return Values{after(body)[variable]}; });
  b_.sources = sources;
  Type type = trial.graph->outputs[0].type();
  if (is_container(type.dtype)) return pack(b_, {});
  for (Dim& size : type.shape) {
    const auto has_size = [&](Value outer) { return std::ranges::count(outer.shape(), size) > 0; };
    if (!size.is_constant() && std::ranges::none_of(trial.captures, has_size)) size = 0;
  }
  return full(b_, type.dtype, type.shape, 0);
}

void Scope::run(const Block& block) {
  for (const Operation& op : block) {
    translate_node(b_, {label_of(op), op.type}, [&] {
      switch (op.kind) {
        case Operation::Kind::plain: return run_row(op);
        case Operation::Kind::move: return set(op.outputs[0].variables, find(op.inputs[0].variables));
        case Operation::Kind::branch: return run_branch(op);
        case Operation::Kind::loop: return run_loop(op);
      }
    });
  }
}

void Scope::run_row(const Operation& op) {
  std::vector<NodeReader::Argument> arguments;
  for (const Slot& slot : op.inputs) arguments.push_back({slot.name, (*this)[slot.variables]});
  NodeReader n(b_, program_, op, std::move(arguments));
  const Row& row = *find_row(op.type, program_.is_pir);
  if (const Value first = row.translate(n)) n.set(first_output(row), first);
  for (const auto& [variable, value] : n.finish()) {
    // Before version 2.5 Paddle had no scalars: such a file declares a vector of one element, and goes on with that.
    const auto declared = program_.declarations.find(variable);
    const bool is_vector = declared != program_.declarations.end() && declared->second.shape == Sizes{1};
    set(variable, value.rank() == 0 && is_vector && !program_.is_pir ? with_rank(value, 1) : value);
  }
}

void Scope::run_branch(const Operation& op) {
  const Names& results = op.outputs[0].variables;
  const auto side = [&](size_t taken) {
    Values values = after(op.blocks[taken]).find(results);
    for (size_t i = 0; i < values.size(); ++i) {
      if (is_unassigned(values[i])) values[i] = stand_in(op.blocks[1 - taken], results[i]);
    }
    return values;
  };
  set(results, branch((*this)[op.inputs[0].variables[0]], [&] { return side(0); }, [&] { return side(1); }));
}

void Scope::run_loop(const Operation& op) {
  const std::string& condition = op.inputs[0].variables[0];
  const Names& carried = op.outputs[0].variables;
  const Names& read = op.inputs[1].variables;
  for (const std::string& variable : carried) {
    if (variable == condition || std::ranges::count(read, variable) > 0) continue;
    // The body does not read the first value, which may be missing, or a number that the tracer made up.
    const Value first = find(variable);
    const Value fitting = stand_in(op.blocks[0], variable);
    if (!first || first.dtype() != fitting.dtype() || first.rank() != fitting.rank()) set(variable, fitting);
  }
  set(carried, loop(b_, {}, (*this)[condition], (*this)[carried], [&](Value, const Values& values) {
        const Scope inner = after(op.blocks[0], carried, values);
        return Trip{inner[carried], {}, inner[condition]};
      }));
}

}  // namespace ferrule::paddle
