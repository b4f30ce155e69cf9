#include "verify/verify.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/common/options.h"
#include "cli/common/report.h"
#include "cli/feeds.h"
#include "core/text.h"
#include "runtime/session.h"

namespace ferrule::cli {
namespace {

/// The same inputs for another file: by name, and in order for those whose names it lacks.
Feeds rename(const Feeds& feeds, const Network& from, const Network& to) {
  Feeds renamed;
  std::vector<Tensor> spare;
  for (const InputSpec& input : from.inputs()) {
    if (!feeds.contains(input.name)) continue;
    const bool is_shared = std::ranges::count(to.inputs(), input.name, &InputSpec::name) > 0;
    (is_shared ? renamed[input.name] : spare.emplace_back()) = feeds.at(input.name);
  }
  auto next = spare.begin();
  for (const InputSpec& input : to.inputs().first(to.required_inputs())) {
    if (!renamed.contains(input.name) && next != spare.end()) renamed[input.name] = *next++;
  }
  return renamed;
}

Json to_json(const std::optional<Difference>& difference) {
  if (!difference) return nullptr;
  return {{"tensor", difference->tensor},
          {"node", difference->node},
          {"error", json_number(difference->error)},
          {"agrees", difference->agrees},
          {"has_nan", difference->has_nan}};
}

void print_json(const Verdict& verdict) {
  Json json = {{"passed", verdict.passes()},
               {"tolerance", verdict.tolerance},
               {"outputs", Json::array()},
               {"layers", verdict.layers},
               {"first_difference", to_json(verdict.first_parted)},
               {"first_nan", to_json(verdict.first_nan)},
               {"fused_step", nullptr}};
  for (const Difference& output : verdict.outputs) json["outputs"].push_back(to_json(output));
  if (!verdict.fused_nodes.empty())
    json["fused_step"] = {{"nodes", verdict.fused_nodes}, {"tensor", verdict.fused_tensor}};
  print(to_text(json));
}

std::string measure(const Difference& difference) {
  return difference.mismatch.empty() ? fmt::format("relative error {:.2g}", difference.error) : difference.mismatch;
}

void print_text(const Verdict& verdict) {
  std::vector<std::vector<std::string>> rows;
  for (const Difference& output : verdict.outputs) {
    rows.push_back({output.tensor, measure(output), !output.agrees ? "differs" : output.has_nan ? "has a NaN" : "ok"});
  }
  print_table(rows, "lll");
  if (const auto& layer = verdict.first_parted) {
    print(fmt::format("The runs first part at {}, in \"{}\": {}.", layer->node, layer->tensor, measure(*layer)));
  }
  if (const auto& layer = verdict.first_nan) {
    print(fmt::format("A NaN first appears at {}, in \"{}\".", layer->node, layer->tensor));
  }
  if (!verdict.fused_nodes.empty()) {
    print(fmt::format("The outputs part only when layers are fused, in the step for {}: asking for \"{}\" hides it.",
                      join(verdict.fused_nodes), verdict.fused_tensor));
  }
  print(fmt::format("{}, at a tolerance of {:g}; {} tensors were compared.", verdict.passes() ? "Passed" : "Failed",
                    verdict.tolerance, verdict.layers));
}

class Verify final : public Command {
 public:
  Verify() : Command("verify", "Hold the tuned kernels to the reference, or one file to another") {
    add(shared_.reading());
    add({{"OTHER", &other_, "", "A second model, which should give the same answers"},
         feeds_.input(),
         feeds_.seeding(),
         {"--tolerance", &tolerance_, "ERROR",
          "The relative L2 error to allow. Default: 1e-4, and none for integers"}});
    add(shared_.running());
  }

  int run() override {
    const Options options = shared_.options();
    if (tolerance_ < 0) throw UsageError("--tolerance must not be negative");
    const Session session(Network(shared_.model, options), options);
    const Feeds feeds = feeds_.read_or_invent(session.network());
    const auto [graph, inputs] = session.graph_for(session.arrange(feeds));
    const Trial subject = trial(graph, inputs, options);

    Verdict verdict;
    if (other_.empty()) {
      verdict = judge(session.network(), subject, trial(graph, inputs, {.backend = "reference"}));
    } else {
      const Session other(open_other(options), options);
      const auto [other_graph, other_inputs] =
          other.graph_for(other.arrange(rename(feeds, session.network(), other.network())));
      verdict = judge(session.network(), subject, trial(other_graph, other_inputs, options));
    }
    (shared_.json ? print_json : print_text)(verdict);
    return verdict.passes() ? 0 : 1;
  }

 private:
  static Trial trial(const Graph& graph, const Tensors& inputs, const Options& options) {
    return {graph, inputs, [compiler = std::make_shared<Compiler>(options)](const Graph& variant) {
              return compiler->compile(variant, false);
            }};
  }

  Verdict judge(const Network& network, const Trial& subject, const Trial& expected) const {
    const Options options = shared_.options();
    std::optional<double> tolerance;
    if (options.precision == "fast") tolerance = options.device == "cuda" ? 1e-2 : 2e-3;
    if (!std::isnan(tolerance_)) tolerance = tolerance_;
    return network.guarded([&] { return verify(subject, expected, tolerance); });
  }

  /// The weights are the first file's, and so are the shapes of any inputs that the other names differently.
  Network open_other(Options options) const {
    const std::map<std::string, Sizes> shapes = std::exchange(options.shapes, {});
    options.weights.clear();
    Network network(other_, options);
    for (const InputSpec& input : network.inputs()) {
      if (shapes.contains(input.name)) options.shapes[input.name] = shapes.at(input.name);
    }
    return options.shapes.empty() ? std::move(network) : Network(other_, options);
  }

  SharedOptions shared_;
  FeedOptions feeds_;
  std::string other_;
  double tolerance_ = NAN;
};

}  // namespace

std::unique_ptr<Command> verify_command() { return std::make_unique<Verify>(); }

}  // namespace ferrule::cli
