#include <nlohmann/json.hpp>
#include <set>

#include "backends/cuda/host/plugin.h"
#include "cli/commands.h"
#include "cli/common/options.h"
#include "cli/common/report.h"
#include "core/text.h"
#include "ir/rewriter.h"
#include "runtime/network.h"

namespace ferrule::cli {
namespace {

/// What one run takes. A figure is missing if it depends on open sizes.
struct Cost {
  std::optional<int64_t> weights;
  std::optional<int64_t> weight_bytes;
  std::optional<int64_t> work;
  std::optional<int64_t> activation_bytes;
};

std::optional<int64_t> if_constant(const Dim& dim) {
  return dim.is_constant() ? std::optional(dim.value()) : std::nullopt;
}

/// The most bytes that are alive at once if the nodes run one by one, unfused.
std::optional<int64_t> peak_bytes(const Graph& graph) {
  const auto bytes_of = [](Value value) {
    return value.node->is_constant ? 0 : product(value.shape()) * static_cast<int64_t>(size_of(value.dtype()));
  };
  ValueMap<int> reads(graph);
  Dim alive = 0;
  int64_t peak = 0;
  for (const auto& node : graph.nodes) {
    for (const Value output : node->outputs()) alive = alive + bytes_of(output);
    if (!alive.is_constant()) return std::nullopt;
    peak = std::max(peak, alive.value());
    for (const Value input : node->inputs) {
      if (++reads[input] == result_of(input).readers) alive = alive - bytes_of(input);
    }
  }
  return peak;
}

Cost cost_of(const Graph& graph) {
  Cost cost = {0, 0, 0, peak_bytes(graph)};
  std::set<const void*> counted;
  all_nodes(graph, [&](const Node& node) {
    const auto* constant = node.op.as<Constant>();
    if (constant != nullptr && counted.insert(constant->tensor.data()).second) {
      *cost.weights += constant->tensor.size();
      *cost.weight_bytes += static_cast<int64_t>(constant->tensor.bytes());
    }
    return true;
  });
  all_nodes(lower(graph), [&](const Node& node) {
    const std::optional<int64_t> work = node.is_constant ? 0 : if_constant(node.op->work(node));
    cost.work = work ? std::optional(checked_add(*cost.work, *work)) : std::nullopt;
    return work.has_value();
  });
  return cost;
}

/// What `inspect` finds out. A model that cannot be built still has most of it.
struct Summary {
  const ModelFile& file;
  std::vector<std::pair<std::string, std::vector<TensorInfo>>> tensors = {
      {"inputs", {}}, {"optional_inputs", {}}, {"outputs", {}}, {"state", {}}};
  Cost cost;
  std::optional<std::vector<std::string>> host_steps;  ///< With --device cuda.
  std::string problem;

  Summary(const Network& network, const Options& options) : file(network.file()) {
    std::optional<Graph> graph;
    try {
      if (file.unsupported.empty()) graph = network.guarded([&] { return network.build(); });
      if (graph) cost = network.guarded([&] { return cost_of(*graph); });
      if (options.device == "cuda" && file.unsupported.empty()) {
        expect(graph.has_value(), "what runs on the host depends on the inputs; --shape sets an input's shape");
        host_steps = network.guarded([&] { return cuda::host_steps(*graph, {options.precision == "fast"}); });
      }
    } catch (const Error& error) {
      problem = error.what();
    } catch (const NeedsInputs&) {
      cost = {};
    }
    for (size_t i = 0; i < network.parameters().size(); ++i) {
      const InputSpec& parameter = network.parameters()[i];
      tensors[i >= file.inputs.size() ? 3 : parameter.fallback ? 1 : 0].second.push_back(describe(parameter));
    }
    for (size_t i = 0; i < file.outputs.size(); ++i) {
      tensors[2].second.push_back(describe(file.outputs[i], graph ? &graph->outputs[i].type() : nullptr));
    }
  }
};

void print_json(const Summary& summary) {
  const auto figure = [](std::optional<int64_t> value) { return value ? Json(*value) : Json(); };
  Json json = {{"format", summary.file.format}};
  for (const auto& [title, infos] : summary.tensors) {
    json[title] = Json::array();
    for (const TensorInfo& info : infos) json[title].push_back(to_json(info));
  }
  json["operators"] = summary.file.operators;
  json["unsupported"] = summary.file.unsupported;
  if (summary.host_steps) json["host_steps"] = *summary.host_steps;
  json["weights"] = figure(summary.cost.weights);
  json["weight_bytes"] = figure(summary.cost.weight_bytes);
  json["operations"] = figure(summary.cost.work);
  json["activation_bytes"] = figure(summary.cost.activation_bytes);
  json["metadata"] = summary.file.metadata;
  print(to_text(json));
}

void print_section(std::string title, const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  if (rows.empty()) return;
  std::ranges::replace(title, '_', ' ');
  print(title);
  print_table(rows, alignment, "  ");
}

/// The start of a text, on one line.
std::string excerpt(std::string text) {
  constexpr size_t kLongest = 100;
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' '; }, ' ');
  size_t end = kLongest;
  while (end < text.size() && (text[end] & 0xc0) == 0x80) ++end;
  return end < text.size() ? text.substr(0, end) + "..." : text;
}

void print_text(const Summary& summary) {
  const ModelFile& file = summary.file;
  print(fmt::format("{} model", file.format));
  for (const auto& [title, infos] : summary.tensors) {
    std::vector<std::vector<std::string>> rows;
    for (const TensorInfo& info : infos) rows.push_back({info.name, to_string(info)});
    print_section(title, rows, "ll");
  }
  std::vector<std::vector<std::string>> operators;
  for (const auto& [name, count] : file.operators) operators.push_back({std::to_string(count), name});
  print_section("operators", operators, "rl");
  std::vector<std::vector<std::string>> unsupported;
  for (const std::string& name : file.unsupported) unsupported.push_back({name});
  print_section("unsupported", unsupported, "l");
  if (summary.host_steps) {
    print("steps on the host\n  " + (summary.host_steps->empty() ? "none" : join(*summary.host_steps, "\n  ")));
  }

  const auto figure = [](std::optional<int64_t> value, std::string_view unit) {
    return value ? with_unit(static_cast<double>(*value), unit) : "depends on open sizes; --shape sets an input's";
  };
  const Cost& cost = summary.cost;
  if (cost.weights) {
    print_section("cost",
                  {{"work", figure(cost.work, "FLOP")},
                   {"weights", fmt::format("{} in {} numbers", figure(cost.weight_bytes, "B"), *cost.weights)},
                   {"activations", figure(cost.activation_bytes, "B")}},
                  "ll");
  }
  std::vector<std::vector<std::string>> metadata;
  for (const auto& [key, value] : file.metadata) metadata.push_back({excerpt(key), excerpt(value)});
  print_section("metadata", metadata, "ll");
}

class Inspect final : public Command {
 public:
  Inspect() : Command("inspect", "Show a model's inputs, outputs, operators, work and memory") {
    add(shared_.reading());
    add(shared_.running());
  }

  int run() override {
    const Network network(shared_.model, shared_.options());
    const Summary summary(network, shared_.options());
    (shared_.json ? print_json : print_text)(summary);
    expect(summary.problem.empty(), "{}", summary.problem);
    return 0;
  }

 private:
  SharedOptions shared_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace ferrule::cli
