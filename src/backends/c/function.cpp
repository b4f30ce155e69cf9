#include "backends/c/function.h"

#include <algorithm>

#include "backends/c/order.h"
#include "core/elements.h"
#include "core/text.h"
#include "ir/interpreter.h"
#include "ops/conv.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/pool.h"
#include "ops/quantize.h"

namespace ferrule::c {
namespace {

int64_t count_of(Value value) { return product(sizes_of(value)); }

/// Integers in the narrowest type that holds them all.
Tensor narrowest(const Tensor& tensor) {
  if (!is_integer(tensor.dtype()) || tensor.dtype() == DType::u64 || tensor.size() == 0) return tensor;
  const Sizes values = widen<int64_t>(tensor);
  const auto [low, high] = std::ranges::minmax(values);
  for (const DType dtype : {DType::i8, DType::u8, DType::i16, DType::u16, DType::i32}) {
    if (static_cast<double>(low) >= lowest_of(dtype) && static_cast<double>(high) <= highest_of(dtype))
      return make_tensor(dtype, tensor.shape(), values);
  }
  return tensor;
}

bool is_uniform(const Tensor& tensor) {
  return tensor.size() > 0 &&
         std::equal(tensor.data() + size_of(tensor.dtype()), tensor.data() + tensor.bytes(), tensor.data());
}

/// Places in the padded input are counted in an `int`, as are twice their distances.
void check_reach(const Window& window, Value x) {
  for (int i = 0; i < window.rank(); ++i) {
    const Dim reach = x.dim(window.spatial_axis(i)) + max(window.before[i], 0) + max(window.after[i], 0) +
                      window.extent(i) + window.strides[i] + window.dilations[i];
    expect((reach * max(x.dim(window.channel_axis()), 1)).value() <= INT32_MAX / 2,
           "the window reaches too far for generated C");
  }
}

}  // namespace

Sizes sizes_of(Value value) {
  expect(is_constant(value.shape()), "the size of {} depends on data, and generated C needs fixed sizes", value.type());
  Sizes sizes = to_sizes(value.shape());
  expect(product(sizes) <= INT32_MAX / static_cast<int64_t>(size_of(value.dtype())),
         "{} takes over 2 GiB, which is the limit of generated C", value.type());
  return sizes;
}

std::optional<Centered> as_centered(Value value) {
  if (value.node->is_constant || (value.dtype() != DType::i32 && value.dtype() != DType::i64)) return std::nullopt;
  const auto* binary = value.as<Binary>();
  const bool subtracts = binary != nullptr && binary->kind == Binary::Kind::sub;
  const std::optional<double> zero_point = subtracts ? scalar_of(value.operand(1)) : 0;
  const Value wide = subtracts ? value.operand(0) : value;
  if (!zero_point || !wide.as<Cast>() || wide.type() != value.type()) return std::nullopt;
  const DType narrow = wide.operand(0).dtype();
  if (!is_integer(narrow) || bits_of(narrow) > 16 || *zero_point < lowest_of(narrow) ||
      *zero_point > highest_of(narrow))
    return std::nullopt;
  return Centered{wide.operand(0), static_cast<int64_t>(*zero_point)};
}

Function::Function(Unit& unit, const Graph& graph)
    : unit(unit), graph_(graph), places_(graph), roots_(graph.nodes.size()), products_(graph.nodes.size()) {}

// A node is computed inside the step that all its readers are in, if that needs each element just once.
void Function::choose_inlined() {
  std::vector<bool> is_stored(graph_.nodes.size());
  for (const Value output : graph_.outputs) is_stored[output.node->id] = true;
  for (size_t id = graph_.nodes.size(); id-- > 0;) {
    Node& node = *graph_.nodes[id];
    const bool fits = !node.is_constant && fits_nest(node);
    const bool is_product = node.op.as<Conv>() || node.op.as<MatMul>();
    const bool is_centered = fits && as_centered({&node});
    // What is quantised is the best thing to keep: the sums before it are several times as large.
    const bool narrows = node.op.as<Requantize>() && bits_of(node.type().dtype) <= 16;
    Node*& root = roots_[id];
    if (!fits || is_stored[id] || root == nullptr || narrows || root->type().shape != node.type().shape ||
        (is_product && products_[root->id]))
      root = &node;
    if (fits && is_product) products_[root->id] = {&node};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const size_t input = node.inputs[i].node->id;
      if (!fits || is_centered || !reads_in_place(node, i) || (roots_[input] != nullptr && roots_[input] != root))
        is_stored[input] = true;
      roots_[input] = root;
    }
  }
}

bool Function::is_inlined(Value value) const { return roots_[value.node->id] != value.node || as_centered(value); }

Place Function::allocate(DType dtype, int64_t count, std::string address) {
  buffers_.push_back({count * static_cast<int64_t>(size_of(dtype)), std::move(address)});
  return {buffers_.size() - 1, dtype, plan::Layout::dense(count)};
}

Place Function::constant(const Tensor& tensor) {
  return allocate(tensor.dtype(), tensor.size(), unit.constant(tensor));
}

std::string Function::result(Code& code, Value value) {
  return code.write(places_[value].emplace(allocate(value.dtype(), count_of(value))));
}

std::string Function::scratch(Code& code, DType dtype, int64_t count) {
  const Place place = allocate(dtype, count * code.step.rows);
  buffers_.back().is_scratch = true;
  return code.write(place);
}

void Function::add(Code code) {
  code.close();
  codes_.push_back(std::move(code));
}

Place Function::place(Value value) {
  if (!places_[value] && value.node->is_constant) {
    const int64_t count = count_of(value);
    type_name(value.dtype());
    const Tensor tensor = narrowest(evaluate(value));
    const bool repeats = is_uniform(tensor);
    places_[value] = constant(repeats ? Tensor::borrow(tensor.dtype(), {}, tensor.data()) : tensor);
    if (repeats) places_[value]->layout = {0, {count}, {0}};
  }
  if (!places_[value]) add_nest(*this, value);
  return *places_[value];
}

Place Function::copied(Value value, const Place& from) {
  Code code = {value.node->describe()};
  const Place to = allocate(value.dtype(), count_of(value));
  const std::string source = code.read(from);
  copy_box(code, code.write(to), {0, from.layout.sizes, dense_strides(from.layout.sizes)}, source, from.layout);
  add(std::move(code));
  return to;
}

Place Function::dense(Value value) {
  if (value.node->is_constant) return constant(evaluate(value));
  Place found = place(value);
  const bool is_whole = buffers_[found.buffer].bytes == count_of(value) * static_cast<int64_t>(size_of(found.dtype));
  if (is_whole && found.layout.offset == 0 && found.layout.is_dense()) return found;
  return places_[value].emplace(copied(value, found));
}

bool Function::add_view(Node& node) {
  if (node.op.as<Reshape>()) {
    places_[Value{&node}] = place(node.inputs[0]);
    return true;
  }
  const auto* copy = node.op.as<Copy>();
  if (copy == nullptr || copy->regions.size() != 1) return false;
  const auto& [sizes, from, to] = copy->regions[0];
  if (!plan::Layout{0, to_sizes(sizes), to_sizes(to.strides)}.is_dense()) return false;
  const Place source = place(node.inputs[0]);
  const auto layout = plan::compose(source.layout, {from.offset.value(), to_sizes(sizes), to_sizes(from.strides)});
  if (layout) places_[Value{&node}] = Place{source.buffer, source.dtype, *layout};
  return layout.has_value();
}

void Function::add_node(Node& node) {
  expect(!node.has_effects(), "a size depends on data here, and generated C needs fixed sizes");
  if (const auto* conv = node.op.as<Conv>()) check_reach(conv->window, node.inputs[0]);
  if (const auto* pool = node.op.as<Pool>()) check_reach(pool->window, node.inputs[0]);
  const Values results = node.outputs();
  for (const Value value : results) type_name(value.dtype());
  if (std::ranges::all_of(results, [](Value value) { return count_of(value) == 0; })) {
    for (const Value value : results) places_[value] = allocate(value.dtype(), 0);
  } else if (node.op.as<Input>()) {
    const auto index = std::ranges::find(graph_.inputs, results[0]) - graph_.inputs.begin();
    places_[results[0]] = allocate(results[0].dtype(), count_of(results[0]), fmt::format("input{}", index));
  } else if (fits_nest(node)) {
    if (!is_inlined(results[0])) add_nest(*this, results[0]);
  } else if (!add_view(node)) {
    add_whole(*this, node);
  }
}

// Defines a step's function, now that its buffers are placed.
std::string Function::call_of(const Code& code, const std::string& row) {
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  std::string rings;
  for (const auto& [id, dtype, is_written] : code.parameters) {
    const Buffer& buffer = buffers_[id];
    const std::string type = fmt::format("{}{} *", is_written ? "" : "const ", type_name(dtype));
    const std::string name = fmt::format("p{}", parameters.size());
    if (code.text.find(name + "_ring") != std::string::npos)
      rings += fmt::format("enum {{ {}_ring = {} }};\n", name, buffer.ring_bytes / size_of(dtype));
    parameters.push_back(type + name);
    arguments.push_back(buffer.address.empty() ? fmt::format("({})(void *)(arena + {})", type, buffer.offset)
                                               : buffer.address);
  }
  if (code.step.rows > 1) {
    parameters.emplace_back("int row");
    arguments.push_back(row);
  }
  return fmt::format("{}({});", unit.function("step", code.label, join(parameters), rings + code.text),
                     join(arguments));
}

std::string Function::run(const Group& group) {
  if (group.first == group.last) {
    const Code& code = codes_[group.first];
    const std::string loop = fmt::format("for (int row = 0; row < {}; ++row) ", code.step.rows);
    return (code.step.rows > 1 ? loop : "") + call_of(code, "row") + "\n";
  }
  Sizes turns;
  for (const auto& [step, row] : group.calls)
    turns.insert(turns.end(), {static_cast<int64_t>(step - group.first), row});
  const std::string table = unit.constant(narrowest(make_tensor(DType::i32, {std::ssize(turns)}, turns)));
  std::string text = fmt::format(
      "for (int turn = 0; turn < {0}; turn += 2) {{\nconst int row = {1}[turn + 1];\nswitch ({1}[turn]) {{\n",
      turns.size(), table);
  for (size_t step = group.first; step <= group.last; ++step)
    text += fmt::format("case {}: {} break;\n", step - group.first, call_of(codes_[step], "row"));
  return text + "}\n}\n";
}

// The search counts whole buffers, so with rows that overlap, the file's own order may still be the better one.
Schedule Function::arrange() {
  std::vector<Step> steps;
  for (const Code& code : codes_) steps.push_back(code.step);
  std::vector<Buffer> buffers = buffers_;
  const std::vector<size_t> order = leanest_order(steps, buffers);
  Schedule schedule = plan_memory(steps, buffers_);
  if (std::ranges::is_sorted(order)) return schedule;

  std::vector<Code> codes;
  for (const size_t step : order) codes.push_back(codes_[step]);
  std::ranges::transform(codes, steps.begin(), &Code::step);
  Schedule reordered = plan_memory(steps, buffers);
  if (reordered.arena_bytes >= schedule.arena_bytes) return schedule;
  codes_ = std::move(codes);
  buffers_ = std::move(buffers);
  return reordered;
}

Routine Function::write() {
  choose_inlined();
  for (const auto& node : graph_.nodes) {
    if (!node->is_constant || node->has_effects())
      with_context([&] { return node->describe(); }, [&] { add_node(*node); });
  }
  std::vector<std::string> parameters = {"uint8_t *arena"};
  std::string body = "(void)arena;\n";
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    parameters.push_back(fmt::format("const {} *input{}", type_name(graph_.inputs[i].dtype()), i));
    body += fmt::format("(void)input{};\n", i);
  }
  for (size_t i = 0; i < graph_.outputs.size(); ++i) {
    const Value output = graph_.outputs[i];
    Place found = output.node->is_constant ? place(output) : dense(output);
    if (!buffers_[found.buffer].address.empty()) found = copied(output, found);
    buffers_[found.buffer].address = fmt::format("output{}", i);
    parameters.push_back(fmt::format("{} *output{}", type_name(output.dtype()), i));
    if (count_of(output) == 0) body += fmt::format("(void)output{};\n", i);
  }

  const Schedule schedule = arrange();
  expect(schedule.arena_bytes <= INT32_MAX, "the arena takes over 2 GiB, which is the limit of generated C");
  for (const Group& group : schedule.groups) body += run(group);
  Routine routine = {unit.function("graph", "Runs the steps in order.", join(parameters), body), schedule.arena_bytes};
  if (schedule.groups.empty()) return routine;
  const Group& fullest = schedule.groups[schedule.fullest_group];
  for (size_t step = fullest.first; step <= fullest.last; ++step) routine.peak.push_back(codes_[step].label);
  return routine;
}

Routine write_function(Unit& unit, const Graph& graph) { return Function(unit, graph).write(); }

}  // namespace ferrule::c
