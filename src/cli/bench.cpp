#include <sys/resource.h>

#include <nlohmann/json.hpp>

#include "backends/cpu/backend.h"
#include "cli/commands.h"
#include "cli/common/options.h"
#include "cli/common/report.h"
#include "cli/feeds.h"
#include "cli/profile.h"
#include "core/clock.h"
#include "core/output_file.h"
#include "runtime/session.h"

namespace ferrule::cli {
namespace {

template <class Work>
double seconds_of(const Work& work) {
  const auto start = now();
  work();
  return now() - start;
}

int64_t peak_resident_bytes() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

class Bench final : public Command {
 public:
  Bench() : Command("bench", "Time a model, as a whole or layer by layer") {
    add({feeds_.input(),
         {"--profile", &profile_, "", "Show each layer's time, and its share of the machine's peak"},
         {"--trace", &trace_, "FILE", "Write the steps of one run as a trace that Perfetto opens"},
         {"--runs", &runs_, "N", "How many runs to time. Default: as many as --seconds allows"},
         {"--seconds", &seconds_, "S", "How long to go on. Default: 1"},
         feeds_.seeding()});
    add(shared_.reading());
    add(shared_.running());
  }

  int run() override {
    const Options options = shared_.options();
    if (runs_ < 0 || !(seconds_ > 0)) throw UsageError("--runs and --seconds must be positive");
    if ((profile_ || !trace_.empty()) && options.backend == "reference") {
      throw UsageError("--profile and --trace time the tuned kernels, not the reference back end");
    }
    const double load = seconds_of([&] { session_.emplace(Network(shared_.model, options), options); });
    feeds_.expect_unread(trace_, session_->network());
    inputs_ = session_->arrange(feeds_.read_or_invent(session_->network()));
    const double first = seconds_of([&] { run_once(); });
    const std::vector<double> times = time_runs();
    const int64_t memory = peak_resident_bytes();
    const auto quantile = [&](size_t percent) { return times[times.size() * percent / 100]; };

    std::string kernels(options.backend == "tuned" ? cpu::instruction_set() : "reference");
    if (session_->gpu() != nullptr) kernels = session_->gpu()->card_name();
    Json json = {
        {"threads", session_->threads()},  {"instruction_set", kernels},   {"runs", times.size()},
        {"load_ms", load * 1e3},           {"first_run_ms", first * 1e3},  {"min_ms", quantile(0) * 1e3},
        {"median_ms", quantile(50) * 1e3}, {"p90_ms", quantile(90) * 1e3}, {"arena_bytes", session_->arena_bytes()},
        {"peak_resident_bytes", memory}};
    if (profile_ || !trace_.empty()) profile(std::min<size_t>(times.size(), kMostProfiled), json);
    if (shared_.json) {
      print(to_text(json));
      return 0;
    }
    print_table({{"latency", fmt::format("{} (median of {} runs; best {}, 90% within {})", with_unit(quantile(50), "s"),
                                         times.size(), with_unit(quantile(0), "s"), with_unit(quantile(90), "s"))},
                 {"first answer", fmt::format("{} ({} to load)", with_unit(load + first, "s"), with_unit(load, "s"))},
                 {"memory", with_unit(static_cast<double>(memory), "B") + " resident at the peak"},
                 {"threads", fmt::format("{} ({})", session_->threads(), kernels)}},
                "ll");
    return 0;
  }

 private:
  static constexpr size_t kFewestRuns = 3;
  static constexpr size_t kMostRuns = 100'000;
  static constexpr size_t kMostProfiled = 50;

  void run_once(std::vector<StepTime>* steps = nullptr) const {
    Tensors outputs;
    session_->run(inputs_, outputs, {}, steps);
  }

  /// The times of the runs, in rising order.
  std::vector<double> time_runs() const {
    std::vector<double> times;
    double total = 0;
    while (runs_ > 0 ? std::ssize(times) < runs_
                     : times.size() < kFewestRuns || (total < seconds_ && times.size() < kMostRuns)) {
      total += times.emplace_back(seconds_of([&] { run_once(); }));
    }
    std::ranges::sort(times);
    return times;
  }

  /// These runs are apart from the timed ones, since timing each step slows a run.
  void profile(size_t runs, Json& json) const {
    Profile profile(cpu::peak_flops() * session_->threads());
    std::vector<StepTime> steps;
    for (size_t i = 0; i < runs; ++i) {
      steps.clear();
      run_once(&steps);
      profile.add(steps);
    }
    if (!trace_.empty()) write_file(trace_, {to_text(to_trace(steps))});
    if (!profile_) return;
    if (shared_.json) return json.update(profile.to_json());
    profile.print();
    print("");
  }

  SharedOptions shared_;
  FeedOptions feeds_;
  bool profile_ = false;
  std::string trace_;
  int runs_ = 0;
  double seconds_ = 1;
  std::optional<Session> session_;
  Tensors inputs_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace ferrule::cli
