#pragma once

#include <array>
#include <map>
#include <mutex>

#include "serve/scheduler.h"

namespace ferrule::serve {

/// Counts what the server does, for Prometheus. Any number of threads may use it at once.
class Metrics {
 public:
  /// Counts a response. `model` is the served model that was asked to infer, or empty.
  void record(const std::string& model, int status, double seconds);

  /// The text exposition format, with the counts of each model's scheduler.
  std::string text(const std::map<std::string, Scheduler::Counts>& models) const;

 private:
  static constexpr std::array kBounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0};
  struct Histogram {
    std::array<uint64_t, kBounds.size()> at_most = {};
    uint64_t count = 0;
    double sum = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, uint64_t> responses_;
  std::map<std::string, Histogram> latencies_;
};

}  // namespace ferrule::serve
