#include "backends/c/function.h"

#include <algorithm>
#include <cmath>

#include "backends/c/nest.h"
#include "backends/c/sequence.h"
#include "backends/c/soft.h"
#include "core/text.h"
#include "ir/interpreter.h"
#include "ops/control_flow.h"
#include "ops/conv.h"
#include "ops/copy.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/pool.h"
#include "ops/sort.h"

namespace ferrule::c {
namespace {

bool is_uniform(const Tensor& tensor) {
  return tensor.size() > 0 &&
         std::equal(tensor.data() + size_of(tensor.dtype()), tensor.data() + tensor.bytes(), tensor.data());
}

/// Places in the padded input are counted in an `int`, as are twice their distances.
void check_reach(const Window& window, const Shape& shape, const Symbols& symbols) {
  for (int i = 0; i < window.rank(); ++i) {
    const Dim reach = shape[window.spatial_axis(i)] + max(window.before[i], 0) + max(window.after[i], 0) +
                      window.extent(i) + window.strides[i] + window.dilations[i];
    expect(symbols.range(reach * max(shape[window.channel_axis()], 1)).high <= 0x1p30,
           "the window reaches too far for generated C");
  }
}

}  // namespace

Function::Function(Unit& unit, const Graph& graph, Symbols known)
    : unit(unit), fusion(graph), symbols(std::move(known)), graph_(graph), places_(graph) {}

Place Function::allocate(DType dtype, int64_t count, std::string address) {
  buffers_.push_back({count * static_cast<int64_t>(size_of(dtype)), std::move(address)});
  return {buffers_.size() - 1, dtype, plan::Layout::dense(count)};
}

Place Function::constant(std::string_view role, const Tensor& tensor) {
  Place place = allocate(tensor.dtype(), tensor.size(), unit.constant(role, tensor));
  place.role = role;
  return place;
}

std::string Function::result(Code& code, Value value) {
  return code.write(places_[value].emplace(allocate(value.dtype(), capacity_of(value))));
}

std::string Function::scratch(Code& code, std::string_view role, DType dtype, int64_t count) {
  Place place = allocate(dtype, count * code.step.rows);
  place.role = role;
  buffers_.back().is_scratch = true;
  return code.write(place);
}

std::string Function::variable(Code& code, const Node& source, const Dim& symbol, Range range) {
  Place place = allocate(DType::i64, 1);
  place.role = "count";
  symbols.define(symbol, {place.buffer, &source});
  symbols.limit(symbol, range);
  return code.write(place) + "[0]";
}

std::string Function::counters(Code& code) {
  is_random_ = true;
  Place place = allocate(DType::u64, 1, "counters");
  place.role = "counters";
  return code.write(place);
}

void Function::add(Code code) {
  code.close();
  codes_.push_back(std::move(code));
}

void Function::require(const Node& node, const Check& check) {
  const auto& [left, right, relation, complaint] = check;
  const bool is_order = relation == Check::Relation::at_least;
  const bool allows_one = relation == Check::Relation::equal_or_one;
  const Range gap = symbols.range(left - right);
  if ((gap.low >= 0 && (is_order || gap.high <= 0)) || (allows_one && symbols.resolve(left) == 1)) return;
  expect(!is_constant(symbols.resolve(Shape{left, right})), "{}", complaint);
  Code code(node, symbols);
  code.stem = "check";
  const std::string first = code.size(left);
  code.require(fmt::format("{} {} {}{}", first, is_order ? ">=" : "==", code.size(right),
                           allows_one ? fmt::format(" || {} == 1", first) : ""));
  add(std::move(code));
  if (allows_one) return;
  symbols.limit(left - right, {0, is_order ? HUGE_VAL : 0});
  symbols.limit(left, {symbols.range(right).low, is_order ? HUGE_VAL : symbols.range(right).high});
  symbols.limit(right, {is_order ? -HUGE_VAL : symbols.range(left).low, symbols.range(left).high});
}

Place Function::place(Value value, std::string_view role) {
  if (!places_[value] && value.node->is_constant) {
    type_name(value.dtype());
    const int64_t count = capacity_of(value);
    const Tensor tensor = narrowest(evaluate(value));
    const bool repeats = is_uniform(tensor);
    places_[value] = constant(role, repeats ? Tensor::borrow(tensor.dtype(), {}, tensor.data()) : tensor);
    if (repeats) places_[value]->layout = {0, {count}, {0}};
  }
  if (!places_[value]) Nest(*this, value).write();
  return *places_[value];
}

Place Function::copied(Value value, const Place& from) {
  Nest(*this, value).write_copy(from);
  return *places_[value];
}

Place Function::dense(Value value) {
  if (value.node->is_constant) return constant("constant", evaluate(value));
  Place found = place(value);
  const bool is_whole = !is_constant(shape_of(value)) ||
                        buffers_[found.buffer].bytes == capacity_of(value) * static_cast<int64_t>(size_of(found.dtype));
  return is_whole && found.layout.offset == 0 && found.layout.is_dense() ? found : copied(value, found);
}

bool Function::add_view(Node& node) {
  const Value result = {&node};
  const bool is_fixed = is_constant(shape_of(result));
  if (node.op.as<Reshape>()) {
    const bool was_fixed = is_constant(shape_of(node.inputs[0]));
    Place& found = places_[result].emplace(is_fixed ? place(node.inputs[0]) : dense(node.inputs[0]));
    if (is_fixed && !was_fixed) found.layout = plan::Layout::dense(capacity_of(result));
    return true;
  }
  const auto* copy = node.op.as<Copy>();
  if (copy == nullptr || copy->regions.size() != 1 || !is_fixed || !is_constant(shape_of(node.inputs[0]))) return false;
  const auto& [sizes, from, to] = copy->regions[0];
  const auto numbers = [&](const Shape& shape) { return to_sizes(symbols.resolve(shape)); };
  if (!plan::are_dense(numbers(sizes), numbers(to.strides))) return false;
  Place source = place(node.inputs[0]);
  const auto layout = plan::compose(source.layout, {numbers({from.offset})[0], numbers(sizes), numbers(from.strides)});
  if (layout) places_[result] = Place{source.buffer, source.dtype, *layout, source.role};
  return layout.has_value();
}

// The formula of a size may not show that movement makes no more than it is given.
void Function::bound_sizes(const Node& node) {
  if (node.results.size() != 1 || node.has_effects() || is_constant(node.type().shape)) return;
  const Shape& shape = node.type().shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    require(node, {shape[axis], 0, Check::Relation::at_least, "a size is negative"});
    double total = 0;
    if (!node.op.as<Slice>() && !node.op.as<Concat>()) continue;
    for (const Value input : node.inputs) total += symbols.range(input.shape()[axis]).high;
    symbols.limit(shape[axis], {0, total});
  }
  if (node.op.as<Reshape>()) symbols.limit(product(shape), {0, static_cast<double>(capacity_of(node.inputs[0]))});
}

void Function::add_node(Node& node) {
  const Op& op = plain(node.op);
  const Values results = node.outputs();
  for (const Values& values : {node.inputs, results}) {
    for (const Value value : values) type_name(value.dtype());
  }
  bound_sizes(node);
  if (const auto* conv = op.as<Conv>()) check_reach(conv->window, node.inputs[0].shape(), symbols);
  if (const auto* pool = op.as<Pool>()) check_reach(pool->window, node.inputs[0].shape(), symbols);
  if (const auto* check = op.as<Check>()) {
    require(node, *check);
  } else if (!node.has_effects() &&
             std::ranges::all_of(results, [&](Value value) { return capacity_of(value) == 0; })) {
    for (const Value value : results) places_[value] = allocate(value.dtype(), 0);
  } else if (op.as<Input>()) {
    const auto index = std::ranges::find(graph_.inputs, results[0]) - graph_.inputs.begin();
    places_[results[0]] = allocate(results[0].dtype(), capacity_of(results[0]), fmt::format("input{}", index));
  } else if (fits_nest(node)) {
    if (!fusion.is_inlined(results[0])) Nest(*this, results[0]).write();
  } else if (!node.bodies.empty()) {
    add_control(*this, node);
  } else if (node.has_effects() || !add_view(node)) {
    add_whole(*this, node);
  }
}

Routine::Output Function::add_output(size_t number, const Shape* wanted) {
  const Value output = graph_.outputs[number];
  const Shape shape = shape_of(output);
  const std::string address = fmt::format("output{}", number);
  Place found = output.node->is_constant ? place(output) : dense(output);
  if (is_constant(shape)) {
    if (!buffers_[found.buffer].address.empty()) found = copied(output, found);
    buffers_[found.buffer].address = address;
    return {capacity_of(output), false};
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (wanted != nullptr)
      require(*output.node, {shape[axis], (*wanted)[axis], Check::Relation::equal, "sizes differ"});
    for (const Node* source : symbols.sources(shape[axis])) {
      expect(wanted != nullptr || (!source->op.as<NonZero>() && !source->op.as<Unique>()),
             "{}: the size of an output depends on data here, and the model sets no limit to it", source->describe());
    }
  }
  const int64_t capacity = wanted != nullptr ? product(*wanted).value() : capacity_of(output);
  Code code(*output.node, symbols);
  code.stem = "copy";
  const std::string from = code.read(found);
  code.line("memcpy({}, {}, {});", code.write(allocate(output.dtype(), capacity, address)), from,
            code.size(product(shape) * static_cast<int64_t>(size_of(output.dtype()))));
  for (size_t axis = 0; wanted == nullptr && axis < shape.size(); ++axis) {
    if (axis == 0)
      code.write({allocate(DType::i32, output.rank(), address + "_shape").buffer, DType::i32, {}, "shape"});
    code.line("shape[{}] = (int32_t){};", axis, code.size(shape[axis]));
  }
  add(std::move(code));
  return {capacity, wanted == nullptr};
}

Routine Function::write(const std::vector<Shape>& output_shapes) {
  for (const auto& node : graph_.nodes) {
    if (node->is_constant && !node->has_effects()) continue;
    try {
      with_context([&] { return node->describe(); }, [&] { add_node(*node); });
    } catch (const NeedsInputs&) {
      fail("{}: a size depends on data here, and generated C needs it to be fixed", node->describe());
    }
  }
  Routine routine;
  Names parameters = {"uint8_t *arena"};
  for (size_t i = 0; i < graph_.inputs.size(); ++i)
    parameters.push_back(fmt::format("const {} *input{}", type_name(graph_.inputs[i].dtype()), i));
  for (size_t i = 0; i < graph_.outputs.size(); ++i) {
    const std::string type = with_context([&] { return graph_.outputs[i].node->describe(); },
                                          [&] { return type_name(graph_.outputs[i].dtype()); });
    parameters.push_back(fmt::format("{} *output{}", type, i));
    routine.outputs.push_back(add_output(i, output_shapes.empty() ? nullptr : &output_shapes[i]));
    if (routine.outputs.back().varies) parameters.push_back(fmt::format("int32_t *output{}_shape", i));
  }
  if ((routine.is_random = is_random_)) parameters.emplace_back("uint64_t *counters");

  std::string body = write_sequence(unit, std::move(codes_), std::move(buffers_), routine);
  const std::vector<std::string_view> used = identifiers(body);
  std::string unused;
  for (const std::string& parameter : parameters) {
    const std::string name = parameter.substr(parameter.find('*') + 1);
    if (std::ranges::count(used, name) == 0) unused += fmt::format("(void){};\n", name);
  }
  routine.name = unit.function(routine.can_fail ? "static bool" : "static void", "graph", "Runs the steps in order.",
                               join(parameters), unused + body);
  return routine;
}

Routine write_function(Unit& unit, const Graph& graph) { return Function(unit, graph).write(); }

}  // namespace ferrule::c
