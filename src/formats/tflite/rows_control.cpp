#include <algorithm>

#include "formats/tflite/survey.h"
#include "formats/tflite/table.h"
#include "formats/while_loop.h"
#include "ops/control_flow.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/sort.h"

// Subgraphs, variables and tables. A handle to a variable or a table is a constant that holds its name.
namespace ferrule::tflite {
namespace {

/// Runs subgraphs inside a body. The variables that they may change follow their arguments and their results.
class Caller {
 public:
  explicit Caller(Reader& n) : outer_(n.frame) {
    if (has_effects(outer_.file, outer_.graph, n.op)) passed_ = outer_.variables.changing;
  }

  Values with_variables(Values values) const {
    for (const std::string& name : passed_) values.push_back(outer_.variables.values.at(name));
    return values;
  }

  Values call(int64_t subgraph, const Values& arguments) const {
    return call(subgraph, arguments, outer_.file.subgraph(subgraph).outputs);
  }

  Values call(int64_t subgraph, Values arguments, const Sizes& wanted) const {
    Variables inner = outer_.variables;
    take_variables(arguments, inner);
    Values results = Frame(outer_.b, outer_.file, subgraph, inner).call(arguments, wanted);
    for (const auto& [name, value] : inner.values) {
      const auto before = outer_.variables.values.find(name);
      expect(passed_.contains(name) || (before != outer_.variables.values.end() && before->second == value),
             "\"{}\" cannot get its first value inside a branch or a loop", name);
      if (passed_.contains(name)) results.push_back(value);
    }
    return results;
  }

  /// Moves the variables from the end of a list to their places.
  void take_variables(Values& values, Variables& variables) const {
    auto next = values.end() - std::ssize(passed_);
    for (const std::string& name : passed_) variables.values[name] = *next++;
    values.resize(values.size() - passed_.size());
  }

 private:
  Frame& outer_;
  std::set<std::string> passed_;
};

Values if_row(Reader& n) {
  const Caller caller(n);
  const Value condition = n.input(0);
  Values arguments = caller.with_variables(n.inputs());
  arguments.erase(arguments.begin());
  Values results = branch(
      condition, [&, yes = n.integer(0)] { return caller.call(yes, arguments); },
      [&, no = n.integer(1)] { return caller.call(no, arguments); });
  caller.take_variables(results, n.frame.variables);
  return results;
}

/// The places of the loop's values that the body changes and that something needs. Leaving out those that it only
/// passes on keeps weights constant and handles known.
std::vector<size_t> carried_places(Reader& n, const Subgraph& test, const Subgraph& body) {
  const Cone tested(n.frame.file, test, test.outputs);
  std::vector<size_t> places;
  for (Sizes wanted;;) {
    const Cone cone(n.frame.file, body, wanted);
    const size_t before = std::exchange(places, {}).size();
    wanted.clear();
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      if (body.inputs[i] == body.outputs[i] || n.info(i).storage == Storage::resource) continue;
      if (!n.frame.needs(n.op.outputs[i]) && !tested.tensors.contains(test.inputs[i]) &&
          !cone.tensors.contains(body.inputs[i]))
        continue;
      places.push_back(i);
      wanted.push_back(body.outputs[i]);
    }
    if (places.size() == before) return places;
  }
}

Values while_row(Reader& n) {
  const Caller caller(n);
  const int64_t test = n.integer(0);
  const int64_t body = n.integer(1);
  const Subgraph& graph = n.frame.file.subgraph(body);
  const Subgraph& test_graph = n.frame.file.subgraph(test);
  const size_t count = n.op.inputs.size();
  expect(graph.inputs.size() == count && graph.outputs.size() == count && n.op.outputs.size() == count &&
             test_graph.inputs.size() == count && test_graph.outputs.size() == 1,
         "the subgraphs do not suit a loop of {} values", count);
  const std::vector<size_t> changing = carried_places(n, test_graph, graph);
  Sizes wanted;
  for (const size_t i : changing) wanted.push_back(graph.outputs[i]);
  // A test that changes variables runs as the end of a trip, and leaves its answer after the other values.
  const bool test_writes = std::ranges::any_of(
      test_graph.operators, [&](const Operator& op) { return has_effects(n.frame.file, test_graph, op); });
  const auto tested = [&](Values values) {
    if (!test_writes) return values;
    const Values results = caller.call(test, values);
    values.resize(count);
    values.insert(values.end(), results.begin() + 1, results.end());
    values.push_back(results[0]);
    return values;
  };
  const auto goes_on = [&](const Values& state) {
    return Values{reshape(test_writes ? state.back() : caller.call(test, state)[0], {})};
  };
  const auto trip = [&](Values state) {
    if (test_writes) state.pop_back();
    const Values results = caller.call(body, state, wanted);
    for (size_t i = 0; i < results.size(); ++i)
      state[i < changing.size() ? changing[i] : count + i - changing.size()] = results[i];
    return tested(state);
  };
  const Values initial = tested(caller.with_variables(n.inputs()));
  std::vector<bool> is_fixed(count, true);
  for (const size_t i : changing) is_fixed[i] = false;
  is_fixed.resize(initial.size(), false);
  Values results = while_loop(initial, is_fixed, goes_on, trip);
  if (test_writes) results.pop_back();
  caller.take_variables(results, n.frame.variables);
  return results;
}

/// Its subgraph has run when the file was opened.
Values call_once(Reader& n) {
  n.dismiss({0});
  return {};
}

Values composite(Reader& n) {
  n.dismiss({0, 2, 3, 4});  // What an accelerator would know the decomposition by.
  return Frame(n.b, n.frame.file, n.integer(1), n.frame.variables).call(n.inputs());
}

Values call_row(Reader& n) { return Frame(n.b, n.frame.file, n.integer(0), n.frame.variables).call(n.inputs()); }

Value handle(Reader& n, std::string name) {
  n.dismiss({0, 1, 2});  // The name, and a table's types.
  const Tensor tensor(DType::string, {});
  tensor.elements<std::string>()[0] = std::move(name);
  return n.b.constant(tensor);
}

std::string handle_name(Reader& n) {
  const Tensor* tensor = constant_of(n.input(0));
  expect(tensor != nullptr && tensor->dtype() == DType::string && tensor->size() == 1,
         "a handle that is chosen during the run is not supported");
  return tensor->elements<std::string>()[0];
}

Value read(Reader& n, const std::string& suffix = {}) {
  const auto found = n.frame.variables.values.find(handle_name(n) + suffix);
  expect(found != n.frame.variables.values.end(), "\"{}\" is read before it has a value", handle_name(n));
  return found->second;
}

Values assign_variable(Reader& n) {
  n.frame.variables.values[handle_name(n)] = n.input(1);
  return {};
}

/// A table that has its entries keeps them.
Values hashtable_import(Reader& n) {
  n.frame.variables.values.emplace(handle_name(n) + " keys", flatten(n.input(1), 0, n.input(1).rank()));
  n.frame.variables.values.emplace(handle_name(n) + " values", flatten(n.input(2), 0, n.input(2).rank()));
  return {};
}

/// Among the keys followed by the queries, a query that is a key first appears as that key.
Value hashtable_find(Reader& n) {
  const Value keys = read(n, " keys");
  const Value queries = flatten(n.input(1), 0, n.input(1).rank());
  const Values groups = unique(concat({keys, queries}, 0), 0, false);
  const Value first = gather(groups[1], narrow(groups[2], 0, keys.dim(0), queries.dim(0)), 0);
  const Value answers = concat({read(n, " values"), reshape(n.input(2), {1})}, 0);
  return reshape(gather(answers, minimum(first, n.b.size(keys.dim(0))), 0), n.input(1).shape());
}

constexpr Row kRows[] = {
    {"ASSIGN_VARIABLE", 0, assign_variable},
    {"CALL", 16, call_row},
    {"CALL_ONCE", 103, call_once},
    {"HASHTABLE", 107, [](Reader& n) { return handle(n, fmt::format("table {}", n.integer(0))); }},
    {"HASHTABLE_FIND", 0, hashtable_find},
    {"HASHTABLE_IMPORT", 0, hashtable_import},
    {"HASHTABLE_SIZE", 0, [](Reader& n) { return n.b.sizes(read(n, " keys").shape()); }},
    {"IF", 92, if_row},
    {"READ_VARIABLE", 0, [](Reader& n) { return read(n); }},
    {"STABLEHLO_COMPOSITE", kSecondUnion + 21, composite},
    {"VAR_HANDLE", 111, [](Reader& n) { return handle(n, variable_name(n.op)); }},
    {"WHILE", 93, while_row},
};

}  // namespace

Rows control_rows() { return kRows; }

}  // namespace ferrule::tflite
