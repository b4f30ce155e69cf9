#include "ir/builder.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <unordered_map>

#include "core/allowance.h"
#include "core/elements.h"
#include "core/memory.h"
#include "ir/eval.h"

namespace ferrule {
namespace {

// Larger constants stay formulas, so that a broadcast or a transposed weight matrix takes no memory while loading.
constexpr int64_t kMostFolded = 4096;
constexpr size_t kMaxNesting = 64;

bool is_within(const Type& type, int64_t elements) {
  return is_constant(type.shape) && product(type.shape).value() <= elements && !is_container(type.dtype);
}

/// Nested loops and functions multiply: a few bytes can ask for any number of nodes.
void expect_few_enough(size_t nodes) {
  constexpr size_t kAlwaysFine = 4096;
  if (nodes < kAlwaysFine) return;
  MemoryBudget::expect_within(static_cast<double>(nodes * sizeof(Node)));
  const Allowance* allowance = Allowance::current();
  expect(allowance == nullptr || static_cast<double>(nodes) * Allowance::kNodeCost <= allowance->size(),
         "the graph unfolds into more than {} nodes, the limit for a file of this size", nodes - 1);
}

size_t hash_of(const Op& op, const Values& inputs) {
  size_t hash = std::hash<std::string_view>()(op->name);
  if (const auto* check = op.as<Check>()) hash += check->left.hash() * 31 + check->right.hash();
  for (const Value input : inputs) hash = hash * 31 + input.node->id + input.index;
  return hash;
}

}  // namespace

struct Builder::Scope {
  Graph graph;
  Values captures;
  std::map<std::pair<const Node*, int>, Value> localized;
  std::unordered_multimap<size_t, Node*> mergeable;
  std::map<std::pair<DType, uint64_t>, Value> numbers;
  size_t appended = 0;  ///< The outermost scope counts for all.
};

Builder::Builder() { scopes_.push_back(std::make_unique<Scope>()); }
Builder::~Builder() = default;

std::span<const std::unique_ptr<Node>> Builder::nodes() const { return scopes_.back()->graph.nodes; }

Value Builder::input(std::string name, Type type) {
  const Value value = append(Input{type}, {}, {type})[0];
  result_of(value).name = std::move(name);
  scopes_.back()->graph.inputs.push_back(value);
  return value;
}

Value Builder::constant(Tensor tensor) {
  Type type = type_of(tensor);
  return append(Constant{std::move(tensor)}, {}, {std::move(type)})[0];
}

Value Builder::scalar(DType dtype, double value) { return constant(make_tensor<double>(dtype, {}, {value})); }

Value Builder::sizes(const Shape& elements, Sizes shape, DType dtype) {
  if (is_constant(elements)) return constant(make_tensor(dtype, std::move(shape), to_sizes(elements)));
  return append(SizeValues{dtype, shape, elements}, {}, {Type{dtype, to_shape(shape)}})[0];
}

Shape Builder::read_sizes(Value value) {
  expect(is_integer(value.dtype()) || value.dtype() == DType::boolean, "expected integers, got {}", value.type());
  if (const auto* sizes = value.as<SizeValues>()) return sizes->elements;
  if (const Tensor* tensor = constant_of(value)) return to_shape(widen<int64_t>(*tensor));
  const int64_t count = product(value.shape()).value();
  expect(count <= kMostFolded, "expected a list of sizes, got {}", value.type());
  Shape symbols(count);
  std::ranges::generate(symbols, Dim::signed_symbol);
  if (count > 0) append(ReadSizes{symbols}, {localize(value)}, {});
  return symbols;
}

Values Builder::add_node(const Op& op, Values inputs, const std::vector<Closure>& bodies) {
  std::vector<Body> attached;
  for (const Closure& body : bodies) {
    attached.push_back({body.graph, inputs.size(), body.captures.size()});
    inputs.insert(inputs.end(), body.captures.begin(), body.captures.end());
  }
  for (Value& input : inputs) {
    expect(static_cast<bool>(input), "a required input is missing");
    input = localize(input);
  }
  Types types = op->infer(*this, inputs);
  return place(op, std::move(inputs), std::move(types), std::move(attached), false);
}

Values Builder::copy(const Node& node, Values inputs, std::vector<Body> bodies) {
  // Files repeat a number for each use. Once those are one value, the nodes that read them can be merged too.
  if (const auto* number = node.op.as<Constant>();
      number != nullptr && number->tensor.rank() == 0 && is_numeric(node.type().dtype)) {
    uint64_t bits = 0;
    std::memcpy(&bits, number->tensor.data(), number->tensor.bytes());
    Value& known = scopes_.back()->numbers[{node.type().dtype, bits}];
    return {known ? known : known = constant(number->tensor)};
  }
  Types types;
  types.reserve(node.results.size());
  for (const Result& result : node.results) types.push_back(result.type);
  return place(node.op, std::move(inputs), std::move(types), std::move(bodies), true);
}

/// With `keep_symbols`, later nodes may already use the symbols that this one defines, so it is never folded away.
Values Builder::place(const Op& op, Values inputs, Types types, std::vector<Body> bodies, bool keep_symbols) {
  if (!inputs.empty() && bodies.empty() && !op->is_random && !(keep_symbols && !op->defines().empty())) {
    if (auto folded = fold(op, inputs, types)) return std::move(*folded);
    if (const Value simpler = types.size() == 1 ? op->simplify(*this, inputs, types[0]) : Value()) return {simpler};
  }
  if (!op->is_comparable || !bodies.empty() || inputs.empty() != types.empty()) {
    return append(op, std::move(inputs), std::move(types), std::move(bodies));
  }
  auto& mergeable = scopes_.back()->mergeable;
  const size_t hash = hash_of(op, inputs);
  for (auto [same, end] = mergeable.equal_range(hash); same != end; ++same) {
    if (same->second->inputs == inputs && op->equals(same->second->op)) return same->second->outputs();
  }
  Values outputs = append(op, std::move(inputs), std::move(types));
  mergeable.emplace(hash, nodes().back().get());
  return outputs;
}

std::optional<Values> Builder::fold(const Op& op, const Values& inputs, const Types& types) {
  if (op->stays_formula) return std::nullopt;
  const auto all_inputs = [&](const auto& condition) { return std::ranges::all_of(inputs, condition); };
  const auto results_within = [&](int64_t elements) {
    return std::ranges::all_of(types, [&](const Type& type) { return is_within(type, elements); });
  };
  if (!all_inputs([](Value input) { return input.as<Constant>() || input.as<SizeValues>(); })) return std::nullopt;
  if (!all_inputs([](Value input) { return is_within(input.type(), kMostFolded); })) return std::nullopt;
  if (!all_inputs(constant_of)) {
    // Primitives do shape arithmetic in `simplify`.
    if (op->is_primitive || !results_within(kMostSizeValues)) return std::nullopt;
    return op->lower(*this, inputs);
  }
  if (op->defines().empty() && !results_within(kMostFolded)) return std::nullopt;
  if (!op->is_primitive) return op->lower(*this, inputs);

  Node node{op, inputs, {}, {}, {}};
  for (const Type& type : types) node.results.push_back({type});
  Tensors arguments;
  for (const Value input : inputs) arguments.push_back(*constant_of(input));
  Tensors results;
  try {
    Context context;
    Eval::run(node, arguments, results, context);
  } catch (const NeedsInputs&) {
    return std::nullopt;  // An attribute is symbolic.
  }
  Values values;
  for (Tensor& result : results) values.push_back(constant(std::move(result)));
  return values;
}

Values Builder::append(const Op& op, Values inputs, Types types, std::vector<Body> bodies) {
  expect_few_enough(++scopes_[0]->appended);
  // A source is paid for once, when hardly anything else holds it.
  if (sources.size() == 1 && sources[0].use_count() <= 2) Allowance::spend_on_copy(sources[0]->name.size());
  auto node = std::make_unique<Node>(Node{op, std::move(inputs), {}, std::move(bodies), sources});
  node->is_constant = op.as<Constant>() != nullptr ||
                      (!node->inputs.empty() && node->bodies.empty() && !op->is_random && !op->uses_symbols() &&
                       std::ranges::all_of(node->inputs, [](Value input) { return input.node->is_constant; }));
  for (Type& type : types) {
    expect(type.rank() <= kMaxRank, "the rank {} is over the limit of {}", type.rank(), kMaxRank);
    expect(std::ranges::none_of(type.shape, [](const Dim& dim) { return dim.highest() < 0; }),
           "the shape {} has a negative size", type.shape);
    if (is_constant(type.shape)) {
      product(to_sizes(type.shape));  // Fails on overflow.
    } else {
      node->is_constant = false;
    }
    node->results.push_back({std::move(type)});
  }
  node->is_constant &= !node->has_effects();
  node->builder = this;
  node->depth = scopes_.size();
  node->id = nodes().size();
  return scopes_.back()->graph.nodes.emplace_back(std::move(node))->outputs();
}

/// Brings an outer value into the current body: constants and sizes are repeated there, and the rest are captured.
Value Builder::localize(Value value) {
  const Node& node = *value.node;
  if (node.depth == scopes_.size()) return value;
  Scope& scope = *scopes_.back();
  Value& local = scope.localized[{&node, value.index}];
  if (local) return local;
  if (node.is_constant || value.as<SizeValues>()) {
    // A formula may be a chain too long to recurse over, so its inputs come first.
    const auto is_outside = [&](Value input) { return !scope.localized[{input.node, input.index}]; };
    for (Values open = {value}; !open.empty();) {
      const Value next = open.back();
      const size_t waiting = open.size();
      if (is_outside(next)) std::ranges::copy_if(next.node->inputs, std::back_inserter(open), is_outside);
      if (open.size() > waiting) continue;
      open.pop_back();
      if (!is_outside(next)) continue;
      Values inputs = next.node->inputs;
      for (Value& input : inputs) input = localize(input);
      scope.localized[{next.node, next.index}] = copy(*next.node, std::move(inputs), {})[next.index];
    }
    return local;
  }
  scope.captures.push_back(value);
  return local = input(name_of(value), value.type());
}

Closure Builder::body(const Types& parameters, const std::function<Values(const Values&)>& build) {
  expect(scopes_.size() <= kMaxNesting, "subgraphs are nested more than {} deep", kMaxNesting);
  scopes_.push_back(std::make_unique<Scope>());
  const std::unique_ptr<Builder, void (*)(Builder*)> leave(this, [](Builder* self) { self->scopes_.pop_back(); });
  Values arguments;
  for (const Type& type : parameters) arguments.push_back(input({}, type));
  auto graph = std::make_shared<const Graph>(close(build(arguments)));
  return {std::move(graph), scopes_.back()->captures};
}

void Builder::require_equal(const Dim& a, const Dim& b, std::string_view complaint) {
  if (a == b) return;
  const Dim difference = a - b;
  expect(difference.lowest() <= 0 && difference.highest() >= 0, "{} ({} against {})", complaint, a, b);
  add_node(Check{a, b, Check::Relation::equal, std::string(complaint)}, {});
}

void Builder::require_at_least(const Dim& a, const Dim& b, std::string_view complaint) {
  const Dim difference = a - b;
  expect(difference.highest() >= 0, "{} ({} against {})", complaint, a, b);
  if (difference.lowest() < 0) add_node(Check{a, b, Check::Relation::at_least, std::string(complaint)}, {});
}

void Builder::require_equal_or_one(const Dim& a, const Dim& b, std::string_view complaint) {
  if (a == 1 || a == b) return;
  if (a.is_constant()) return require_equal(a, b, complaint);
  add_node(Check{a, b, Check::Relation::equal_or_one, std::string(complaint)}, {});
}

void Builder::name(Value value, std::string_view name) {
  if (!name_of(value).empty()) return;
  Allowance::spend_on_copy(name.size());
  result_of(value).name = name;
}

Graph Builder::close(Values outputs) {
  for (Value& output : outputs) output = localize(output);
  Graph graph = std::move(scopes_.back()->graph);
  graph.outputs = std::move(outputs);
  for (const auto& node : graph.nodes) {
    for (Result& result : node->results) result.readers = 0;
  }
  for (const Value output : graph.outputs) ++result_of(output).readers;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = *graph.nodes[i];
    if (std::ranges::any_of(node.results, &Result::readers) || node.has_effects() || node.op.as<Input>()) {
      for (const Value input : node.inputs) ++result_of(input).readers;
    } else {
      graph.nodes[i].reset();
    }
  }
  std::erase(graph.nodes, nullptr);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    graph.nodes[i]->id = i;
    graph.nodes[i]->builder = nullptr;
  }
  return graph;
}

Graph Builder::finish(const Values& outputs, std::vector<std::string> output_names) {
  Graph graph = close(outputs);
  graph.output_names = std::move(output_names);
  return graph;
}

}  // namespace ferrule
