#pragma once

#include "cli/common/report.h"
#include "ir/eval.h"

namespace ferrule::cli {

/// The time of each layer over several runs. Steps of one kernel for the same nodes of the file are one layer.
class Profile {
 public:
  /// `peak` is what the machine can do, in operations a second.
  explicit Profile(double peak) : peak_(peak) {}

  void add(const std::vector<StepTime>& run);

  /// A row for each layer in the order in which they run, with its median time, and then a row for each kernel.
  void print() const;
  Json to_json() const;

 private:
  struct Layer {
    StepTime total;  ///< Of the first run.
    std::vector<double> seconds;

    double median() const;
  };

  double share_of_peak(double work, double seconds) const {
    return seconds > 0 && peak_ > 0 ? work / seconds / peak_ : 0;
  }

  double peak_;
  size_t runs_ = 0;
  std::vector<Layer> layers_;
  std::map<std::pair<std::string, Sources>, size_t> places_;
};

/// One run in the trace event format, which Perfetto and Chrome open.
Json to_trace(const std::vector<StepTime>& run);

}  // namespace ferrule::cli
