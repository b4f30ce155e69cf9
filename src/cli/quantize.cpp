#include "quantize/quantize.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/common/options.h"
#include "cli/common/report.h"
#include "cli/progress.h"
#include "core/numbers.h"

namespace ferrule::cli {
namespace {

std::vector<double> numbers_after(std::string_view option, const std::string& text) {
  if (const auto numbers = parse_numbers(text)) return *numbers;
  throw UsageError(fmt::format("expected numbers with commas between them after {}", option));
}

class Quantize final : public Command {
 public:
  Quantize() : Command("quantize", "Write a model out as ONNX with 8-bit layers") {
    add({{"-o,--out", &out_, "OUT.onnx", "Where to write it", true},
         {"--calibration", &settings_.calibration, "FOLDER", "Real inputs, as .npy, .npz or picture files"},
         {"--weights-only", &weights_only_, "", "Quantise only the weights, which needs no data"},
         {"--bits", &settings_.weight_bits, "N", "Of a matmul's weights, with --weights-only: 8 or 4"},
         {"--max-error", &max_error_, "E",
          "Leave the worst layers in float until no output's relative error is over E"},
         {"--mean", &mean_, "R,G,B", "For pictures: what is taken from each pixel, which runs from 0 to 255"},
         {"--std", &deviation_, "R,G,B", "For pictures: what each pixel is then divided by"},
         {"--bgr", &settings_.pictures.is_bgr, "", "For pictures: the model takes blue first, as do --mean and --std"},
         {"--opset", &settings_.opset, "N", "Default: the lowest from 17 on that the model needs"}});
    add(shared_.reading());
  }

  int run() override {
    const Options options = shared_.options();
    if (weights_only_ != settings_.calibration.empty())
      throw UsageError("expected either --calibration FOLDER or --weights-only");
    expect_onnx_output(out_);
    settings_.pictures.mean = numbers_after("--mean", mean_);
    settings_.pictures.deviation = numbers_after("--std", deviation_);
    if (max_error_ != HUGE_VAL) settings_.max_error = max_error_;
    settings_.threads = options.threads;
    settings_.progress = show_progress;
    const Network network(shared_.model, options);
    for (const std::string& input : {network.label(), options.weights}) expect_distinct(out_, input);
    const QuantizeReport report = quantize_to_onnx(network, out_, settings_);
    shared_.json ? print_json(report) : print_text(report);
    return 0;
  }

 private:
  void print_json(const QuantizeReport& report) const {
    Json layers = Json::array();
    for (const LayerReport& layer : report.layers) {
      layers.push_back({{"name", layer.name},
                        {"kind", layer.kind},
                        {"error", json_number(layer.error)},
                        {"quantized", layer.is_quantized}});
    }
    print(to_text({{"out", out_},
                   {"opset", report.opset},
                   {"error", report.error ? json_number(*report.error) : Json()},
                   {"layers", layers}}));
  }

  void print_text(const QuantizeReport& report) const {
    std::vector<std::vector<std::string>> rows = {{"layer", "kind", "error", ""}};
    for (const LayerReport& layer : report.layers) {
      rows.push_back(
          {layer.name, layer.kind, fmt::format("{:.1e}", layer.error), layer.is_quantized ? "" : "left in float"});
    }
    print_table(rows, "llrl");
    print(fmt::format(
        "{}: ONNX, opset {}{}", out_, report.opset,
        report.error ? fmt::format("; its outputs' relative error on the calibration data is {:.1e}", *report.error)
                     : ""));
  }

  SharedOptions shared_;
  QuantizeOptions settings_;
  std::string out_;
  std::string mean_;
  std::string deviation_;
  double max_error_ = HUGE_VAL;
  bool weights_only_ = false;
};

}  // namespace

std::unique_ptr<Command> quantize_command() { return std::make_unique<Quantize>(); }

}  // namespace ferrule::cli
