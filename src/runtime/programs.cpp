#include "runtime/programs.h"

#include <algorithm>

#include "ir/rewriter.h"
#include "runtime/arguments.h"

namespace ferrule {
namespace {

constexpr size_t kMostCached = 16;

bool is_small_integer(const Type& type) {
  const bool is_whole = is_integer(type.dtype) || type.dtype == DType::boolean;
  return is_whole && is_constant(type.shape) && product(type.shape).value() <= kMostSizeValues;
}

Tensor readable(const Tensor& tensor, cuda::Backend* gpu) { return gpu != nullptr ? gpu->to_host(tensor) : tensor; }

bool matches(const std::optional<Argument>& assumed, const Tensor& tensor, cuda::Backend* gpu) {
  if (!assumed || !tensor) return !assumed && !tensor;
  const auto& [type, value] = *assumed;
  if (is_container(type.dtype)) return concrete_type(tensor, type.item) == type;
  return std::ranges::equal(type.shape, tensor.shape(), {}, &Dim::value) &&
         (!value || same_elements(value, readable(tensor, gpu)));
}

std::optional<Specialization> fallback_for(const Graph& graph, const Types& inputs) {
  if (!std::ranges::all_of(inputs, [](const Type& type) { return is_constant(type.shape); })) {
    return Specialization::shapes;
  }
  const bool reads_sizes = !all_nodes(graph, [](const Node& node) { return node.op.as<ReadSizes>() == nullptr; });
  if (reads_sizes && std::ranges::any_of(inputs, is_small_integer)) return Specialization::small_integers;
  return std::nullopt;
}

}  // namespace

Programs::Programs(const Network& network, const Options& options) : network_(network), compiler_(options) {
  const std::optional<Graph> graph = network.build();
  if (!graph) return;
  for (size_t i = 0; i < network.parameters().size(); ++i) {
    if (!network.parameters()[i].fallback) general_.parameters.push_back(i);
  }
  try {
    compile(*graph, general_);
  } catch (const NeedsInputs&) {
    general_ = {};  // A lowering needs sizes that are open.
  }
}

void Programs::compile(const Graph& graph, Program& program) {
  program.inputs = types_of(graph.inputs);
  program.outputs = types_of(graph.outputs);
  program.fallback = fallback_for(graph, program.inputs);
  program.executable = compiler_.compile(graph, program.level != Specialization::none);
}

std::shared_ptr<const Program> Programs::find(std::span<const Tensor> call, Specialization level) {
  if (is_cache_empty_) return nullptr;
  const std::scoped_lock lock(cache_mutex_);
  auto best = cache_.end();
  for (auto entry = cache_.begin(); entry != cache_.end(); ++entry) {
    const Program& program = **entry;
    if (program.level < level || (best != cache_.end() && program.level <= (*best)->level)) continue;
    const auto holds = [&](const auto& assumed, const Tensor& tensor) { return matches(assumed, tensor, gpu()); };
    if (std::ranges::equal(program.assumed, call, holds)) best = entry;
  }
  if (best == cache_.end()) return nullptr;
  cache_.splice(cache_.begin(), cache_, best);
  return cache_.front();
}

std::shared_ptr<const Program> Programs::specialize(std::span<const Tensor> call, Specialization level) {
  if (auto found = find(call, level)) return found;
  const std::scoped_lock building(building_);
  if (auto found = find(call, level)) return found;  // Another thread may have built it meanwhile.

  const auto program = std::make_shared<Program>();
  program->level = level;
  std::vector<Argument> arguments;
  const Graph graph = build(call, level, arguments);
  for (size_t i = 0; i < call.size(); ++i) {
    if (!arguments[i].value) program->parameters.push_back(i);
    program->assumed.push_back(call[i] ? std::optional(arguments[i]) : std::nullopt);
  }
  compile(graph, *program);

  const std::scoped_lock lock(cache_mutex_);
  cache_.push_front(program);
  if (cache_.size() > kMostCached) cache_.pop_back();
  is_cache_empty_ = false;
  return program;
}

/// Builds with the call's shapes, and with as few of its values as the importer turns out to need.
Graph Programs::build(std::span<const Tensor> call, Specialization level, std::vector<Argument>& arguments) const {
  const std::vector<InputSpec>& parameters = network_.parameters();
  for (size_t i = 0; i < call.size(); ++i) {
    const Tensor& tensor = call[i] ? call[i] : parameters[i].fallback;
    arguments.push_back({concrete_type(tensor, parameters[i].item), call[i] ? Tensor() : tensor});
  }
  const auto fix = [&](const std::function<bool(size_t)>& wanted) {
    bool any = false;
    for (size_t i = 0; i < call.size(); ++i) {
      if (arguments[i].value || is_container(call[i].dtype()) || !wanted(i)) continue;
      arguments[i].value = readable(call[i], gpu()).clone();
      any = true;
    }
    return any;
  };
  const auto small_integers = [&](size_t i) { return is_small_integer(arguments[i].type); };
  if (level == Specialization::small_integers) fix(small_integers);
  while (true) {
    try {
      return network_.build(arguments);
    } catch (const NeedsInputs& needs) {
      const auto named = [&](size_t i) { return std::ranges::count(needs.values, parameters[i].name) > 0; };
      if (!fix(named) && !fix(small_integers) && !fix([](size_t) { return true; })) throw;
    }
  }
}

void Programs::forget(const std::shared_ptr<const Program>& program) {
  const std::scoped_lock lock(cache_mutex_);
  cache_.remove(program);
  is_cache_empty_ = cache_.empty();
}

Graph Programs::graph_of(const Program& program, std::span<const Tensor> call) const {
  std::vector<Argument> arguments;
  return &program == &general_ ? *network_.build() : build(call, program.level, arguments);
}

size_t Programs::arena_bytes() {
  size_t bytes = general() != nullptr ? general_.executable->arena_bytes() : 0;
  const std::scoped_lock lock(cache_mutex_);
  for (const auto& program : cache_) bytes = std::max(bytes, program->executable->arena_bytes());
  return bytes;
}

}  // namespace ferrule
