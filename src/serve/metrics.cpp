#include "serve/metrics.h"

#include <unistd.h>

#include <fstream>

namespace ferrule::serve {
namespace {

std::string label(std::string_view model) {
  std::string text = "model=\"";
  for (const char letter : model) {
    if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text + '"';
}

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {2}\n# TYPE {0} {1}\n", name, type, help);
}

int64_t resident_bytes() {
  int64_t mapped = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

}  // namespace

void Metrics::record(const std::string& model, int status, double seconds) {
  const std::lock_guard lock(mutex_);
  ++responses_[{model, status}];
  if (model.empty() || status != 200) return;
  Histogram& histogram = latencies_[model];
  for (size_t i = 0; i < kBounds.size(); ++i) histogram.at_most[i] += seconds <= kBounds[i] ? 1 : 0;
  ++histogram.count;
  histogram.sum += seconds;
}

std::string Metrics::text(const std::map<std::string, Scheduler::Counts>& models) const {
  using Counts = Scheduler::Counts;
  std::string text = heading("process_resident_memory_bytes", "gauge", "Resident memory.");
  text += fmt::format("process_resident_memory_bytes {}\n", resident_bytes());
  const auto add = [&](std::string_view name, std::string_view type, std::string_view help, auto member) {
    text += heading(name, type, help);
    for (const auto& [model, counts] : models) text += fmt::format("{}{{{}}} {}\n", name, label(model), counts.*member);
  };
  add("ferrule_queued_requests", "gauge", "Requests that wait for a run.", &Counts::waiting);
  add("ferrule_active_runs", "gauge", "Runs under way.", &Counts::running);
  add("ferrule_runs_total", "counter", "Finished runs.", &Counts::runs);
  add("ferrule_run_seconds_total", "counter", "Time in runs.", &Counts::run_seconds);
  add("ferrule_batched_requests_total", "counter", "Requests answered from a shared run.", &Counts::batched);

  const std::lock_guard lock(mutex_);
  text += heading("ferrule_requests_total", "counter", "Responses by status. Only inference has a model.");
  for (const auto& [key, count] : responses_) {
    text += fmt::format("ferrule_requests_total{{{},code=\"{}\"}} {}\n", label(key.first), key.second, count);
  }
  constexpr std::string_view kLatency = "ferrule_request_duration_seconds";
  text += heading(kLatency, "histogram", "From the headers of a successful inference to its answer.");
  for (const auto& [model, histogram] : latencies_) {
    for (size_t i = 0; i < kBounds.size(); ++i) {
      text += fmt::format("{}_bucket{{{},le=\"{}\"}} {}\n", kLatency, label(model), kBounds[i], histogram.at_most[i]);
    }
    text += fmt::format("{0}_bucket{{{1},le=\"+Inf\"}} {2}\n{0}_sum{{{1}}} {3}\n{0}_count{{{1}}} {2}\n", kLatency,
                        label(model), histogram.count, histogram.sum);
  }
  return text;
}

}  // namespace ferrule::serve
