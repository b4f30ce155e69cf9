#include "cli/profile.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.h"

namespace ferrule::cli {
namespace {

std::vector<std::string> list_sources(const StepTime& step, std::string Source::* field) {
  std::vector<std::string> list;
  for (const auto& source : step.sources) list.push_back((*source).*field);
  return list;
}

/// The nodes of a step, of which a long list is cut short.
std::string title_of(const StepTime& step) {
  constexpr size_t kMostShown = 3;
  std::vector<std::string> names = list_sources(step, &Source::name);
  if (names.size() <= kMostShown) return join(names);
  const size_t more = names.size() - kMostShown;
  names.resize(kMostShown);
  return fmt::format("{} and {} more", join(names), more);
}

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

}  // namespace

double Profile::Layer::median() const {
  std::vector<double> sorted = seconds;
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

void Profile::add(const std::vector<StepTime>& run) {
  ++runs_;
  for (const StepTime& step : run) {
    const auto [place, is_new] = places_.try_emplace({step.kernel, step.sources}, layers_.size());
    if (is_new) layers_.push_back({{step.kernel, step.sources}});
    Layer& layer = layers_[place->second];
    layer.seconds.resize(runs_);
    layer.seconds.back() += step.seconds;
    if (runs_ > 1) continue;
    layer.total.work += step.work;
    layer.total.bytes += step.bytes;
  }
}

void Profile::print() const {
  std::map<std::string, StepTime> kernels;
  StepTime whole;
  for (const Layer& layer : layers_) {
    for (StepTime* sum : {&kernels[layer.total.kernel], &whole}) {
      sum->seconds += layer.median();
      sum->work += layer.total.work;
      sum->bytes += layer.total.bytes;
    }
  }
  std::vector<std::vector<std::string>> rows = {{"time", "share", "GFLOP/s", "of peak", "GB/s", "kernel", "nodes"}};
  const auto add_row = [&](const StepTime& step, double seconds, const std::string& kernel, const std::string& nodes) {
    const auto rate = [&](double amount) { return amount > 0 ? fmt::format("{:.1f}", amount / seconds / 1e9) : ""; };
    rows.push_back({with_unit(seconds, "s"), percent(seconds / whole.seconds), rate(step.work),
                    step.work > 0 ? percent(share_of_peak(step.work, seconds)) : "", rate(step.bytes), kernel, nodes});
  };
  for (const Layer& layer : layers_) add_row(layer.total, layer.median(), layer.total.kernel, title_of(layer.total));
  rows.emplace_back();
  std::multimap<double, std::string, std::greater<>> slowest_first;
  for (const auto& [kernel, sum] : kernels) slowest_first.emplace(sum.seconds, kernel);
  for (const auto& [seconds, kernel] : slowest_first) add_row(kernels[kernel], seconds, kernel, "all");
  if (!layers_.empty())
    add_row(whole, whole.seconds, "all", fmt::format("all (the peak is {})", with_unit(peak_, "FLOP/s")));
  print_table(rows, "rrrrrll");
}

Json Profile::to_json() const {
  Json layers = Json::array();
  for (const Layer& layer : layers_) {
    const StepTime& step = layer.total;
    layers.push_back({{"nodes", list_sources(step, &Source::name)},
                      {"operators", list_sources(step, &Source::kind)},
                      {"kernel", step.kernel},
                      {"ms", layer.median() * 1e3},
                      {"operations", step.work},
                      {"bytes", step.bytes},
                      {"share_of_peak", share_of_peak(step.work, layer.median())}});
  }
  return {{"peak_flops", peak_}, {"layers", std::move(layers)}};
}

Json to_trace(const std::vector<StepTime>& run) {
  Json events = Json::array();
  const double origin = run.empty() ? 0 : std::ranges::min(run, {}, &StepTime::start).start;
  for (const StepTime& step : run) {
    events.push_back(
        {{"name", step.sources.empty() ? step.kernel : title_of(step)},
         {"cat", step.kernel},
         {"ph", "X"},
         {"ts", (step.start - origin) * 1e6},
         {"dur", step.seconds * 1e6},
         {"pid", 1},
         {"tid", 1},
         {"args", {{"nodes", list_sources(step, &Source::name)}, {"operations", step.work}, {"bytes", step.bytes}}}});
  }
  return {{"traceEvents", std::move(events)}};
}

}  // namespace ferrule::cli
