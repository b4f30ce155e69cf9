#include "verify/verify.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "core/elements.h"
#include "core/text.h"
#include "ir/builder.h"
#include "ir/rewriter.h"

namespace ferrule {
namespace {

constexpr double kExact = 1e-4;
constexpr double kHalfPrecision = 1e-2;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double default_tolerance(const Graph& graph) {
  const bool is_wide = all_nodes(graph, [](const Node& node) {
    return node.is_constant || std::ranges::none_of(node.results, [](const Result& result) {
             return is_float(result.type.dtype) && bits_of(result.type.dtype) < 32;
           });
  });
  return is_wide ? kExact : kHalfPrecision;
}

/// The sums behind one `Difference`, over a tensor or over all the items of a sequence.
struct Distance {
  long double error = 0;  // Wide enough for the squares of float64.
  long double norm = 0;
  bool has_nan = false;
  bool integers_differ = false;
  std::string mismatch;

  void add(const Tensor& actual, const Tensor& expected) {
    if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
      mismatch = fmt::format("{} against {}", type_of(actual), type_of(expected));
    } else if (is_container(actual.dtype())) {
      for (int64_t i = 0; i < actual.size(); ++i) add(actual.elements<Tensor>()[i], expected.elements<Tensor>()[i]);
    } else if (actual.dtype() == DType::string) {
      if (!std::ranges::equal(actual.elements<std::string>(), expected.elements<std::string>()))
        mismatch = "other text";
    } else {
      integers_differ |= !is_float(actual.dtype()) && widen<int64_t>(actual) != widen<int64_t>(expected);
      add(widen<double>(actual), widen<double>(expected));
    }
  }

  void add(const std::vector<double>& actual, const std::vector<double>& expected) {
    for (size_t i = 0; i < actual.size(); ++i) {
      const long double a = actual[i];
      const long double b = expected[i];
      has_nan |= std::isnan(a) || std::isnan(b);
      if (std::isfinite(a) && std::isfinite(b)) {
        error += (a - b) * (a - b);
        norm += b * b;
      } else if (a != b && std::isnan(a) + std::isnan(b) < 2 && mismatch.empty()) {
        mismatch = fmt::format("{:g} against {:g} at element {}", actual[i], expected[i], i);
      }
    }
  }
};

/// The named tensors of a graph that depend on its inputs, in the order in which they are computed.
Values layers_of(const Graph& graph) {
  Values layers;
  for (const auto& node : graph.nodes) {
    for (const Value value : node->outputs()) {
      if (!node->is_constant && !name_of(value).empty()) layers.push_back(value);
    }
  }
  return layers;
}

/// Runs a trial with more outputs after its own. A tensor that is an output is computed whole, and so is not fused.
Tensors run(const Trial& trial, std::span<const Value> exposed = {}, std::vector<StepTime>* profile = nullptr) {
  Builder b;
  ValueMap<Value> copies(trial.graph);
  for (const auto& node : trial.graph.nodes) {
    b.sources = node->sources;
    const Values made = node->op.as<Input>() ? Values{b.input(node->results[0].name, node->type())}
                                             : b.copy(*node, std::as_const(copies)[node->inputs], node->bodies);
    for (const Value value : node->outputs()) Builder::name(copies[value] = made[value.index], name_of(value));
  }
  Values outputs = std::as_const(copies)[trial.graph.outputs];
  std::vector<std::string> names = trial.graph.output_names;
  for (const Value value : exposed) {
    outputs.push_back(copies[value]);
    names.push_back(name_of(value));
  }
  Context context{.profile = profile};
  Tensors results;
  trial.compile(b.finish(outputs, std::move(names)))->run(trial.inputs, results, context);
  return results;
}

class Verifier {
 public:
  Verifier(const Trial& subject, const Trial& judge, std::optional<double> tolerance)
      : subject_(subject), judge_(judge), is_strict_(!tolerance) {
    verdict_.tolerance = tolerance.value_or(std::max(default_tolerance(subject.graph), default_tolerance(judge.graph)));
    pair_outputs();
  }

  Verdict finish() {
    std::map<std::string_view, Value> judged;
    for (const Value value : layers_of(judge_.graph)) judged.emplace(name_of(value), value);
    // A layer that only the subject has can still be where a NaN appears.
    const Values layers = layers_of(subject_.graph);
    Values counterparts;
    for (const Value layer : layers) {
      if (judged.contains(name_of(layer))) counterparts.push_back(judged[name_of(layer)]);
    }
    verdict_.layers = counterparts.size();
    expected_ = run(judge_, counterparts);
    verdict_.outputs = compare_outputs(run(subject_));

    const Tensors unfused = run(subject_, layers);
    size_t next = judge_.graph.outputs.size();
    for (size_t i = 0; i < layers.size(); ++i) {
      const Tensor& actual = unfused[subject_.graph.outputs.size() + i];
      const Difference difference =
          compare(layers[i], actual, judged.contains(name_of(layers[i])) ? expected_[next++] : actual);
      if (!difference.agrees && !verdict_.first_parted) verdict_.first_parted = difference;
      if (difference.has_nan && !verdict_.first_nan) verdict_.first_nan = difference;
    }
    if (!agree(verdict_.outputs) && agree(compare_outputs(unfused))) blame_fusion(layers);
    return verdict_;
  }

 private:
  /// Outputs are paired by name, or by position if the two files have no name in common.
  void pair_outputs() {
    const std::vector<std::string>& ours = subject_.graph.output_names;
    const std::vector<std::string>& theirs = judge_.graph.output_names;
    std::map<std::string_view, size_t> places;
    for (size_t i = 0; i < theirs.size(); ++i) places.emplace(theirs[i], i);
    for (size_t i = 0; i < ours.size(); ++i) {
      if (places.contains(ours[i])) pairs_.emplace_back(i, places[ours[i]]);
    }
    if (pairs_.empty() && ours.size() == theirs.size()) {
      for (size_t i = 0; i < ours.size(); ++i) pairs_.emplace_back(i, i);
    }
    expect(pairs_.size() == std::min(ours.size(), theirs.size()), "the outputs cannot be paired: {} against {}",
           join(ours), join(theirs));
  }

  Difference compare(Value value, const Tensor& actual, const Tensor& expected) const {
    Distance distance;
    distance.add(actual, expected);
    double error = distance.error == 0 ? 0 : static_cast<double>(std::sqrt(distance.error / distance.norm));
    if (!distance.mismatch.empty()) error = kInfinity;
    const bool agrees = error <= verdict_.tolerance && !(is_strict_ && distance.integers_differ);
    return {name_of(value), value.node->describe(), error, distance.mismatch, agrees, distance.has_nan};
  }

  std::vector<Difference> compare_outputs(const Tensors& actual) const {
    std::vector<Difference> differences;
    for (const auto& [ours, theirs] : pairs_) {
      differences.push_back(compare(subject_.graph.outputs[ours], actual[ours], expected_[theirs]));
      differences.back().tensor = subject_.graph.output_names[ours];
    }
    return differences;
  }

  static bool agree(const std::vector<Difference>& differences) {
    return std::ranges::all_of(differences, &Difference::agrees);
  }

  /// Bisects for the fewest leading layers that hide the fault when they are asked for: it lies where the last is
  /// fused.
  void blame_fusion(std::span<const Value> layers) {
    size_t faulty = 0;
    size_t sound = layers.size();
    if (sound == 0) return;
    while (sound - faulty > 1) {
      const size_t middle = (faulty + sound) / 2;
      (agree(compare_outputs(run(subject_, layers.first(middle)))) ? sound : faulty) = middle;
    }
    const Node& node = *layers[faulty].node;
    verdict_.fused_tensor = name_of(layers[faulty]);
    verdict_.fused_nodes = {node.describe()};
    std::vector<StepTime> steps;
    run(subject_, layers.first(faulty), &steps);
    for (const StepTime& step : steps) {
      if (node.sources.empty() || std::ranges::count(step.sources, node.sources[0]) == 0) continue;
      for (const auto& source : step.sources) {
        const std::string name = fmt::format("node \"{}\" ({})", source->name, source->kind);
        if (std::ranges::count(verdict_.fused_nodes, name) == 0) verdict_.fused_nodes.push_back(name);
      }
    }
  }

  const Trial& subject_;
  const Trial& judge_;
  bool is_strict_;
  std::vector<std::pair<size_t, size_t>> pairs_;
  Tensors expected_;
  Verdict verdict_;
};

}  // namespace

bool Verdict::passes() const {
  return std::ranges::all_of(outputs, [](const Difference& output) { return output.agrees && !output.has_nan; });
}

Verdict verify(const Trial& subject, const Trial& judge, std::optional<double> tolerance) {
  return Verifier(subject, judge, tolerance).finish();
}

}  // namespace ferrule
