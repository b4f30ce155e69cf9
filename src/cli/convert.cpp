#include "runtime/convert.h"

#include <nlohmann/json.hpp>

#include "cli/options.h"
#include "cli/report.h"
#include "formats/onnx_writer/write.h"

namespace ferrule::cli {
namespace {

class Convert final : public Command {
 public:
  Convert() : Command("convert", "Write a model out as simplified, standard ONNX") {
    add({{"-o,--out", &out_, "OUT.onnx", "Where to write it", true},
         {"--opset", &opset_, "N",
          fmt::format("From {} to {}. Default: {}, or the lowest later one that the model needs", kOldestWrittenOpset,
                      kNewestWrittenOpset, kDefaultWrittenOpset)}});
    add(shared_.reading());
  }

  int run() override {
    const Options options = shared_.options();
    expect_onnx_output(out_);
    if (opset_ != kNotGiven && (opset_ < kOldestWrittenOpset || opset_ > kNewestWrittenOpset)) {
      throw UsageError(
          fmt::format("expected an --opset from {} to {}, got {}", kOldestWrittenOpset, kNewestWrittenOpset, opset_));
    }
    const Network network(shared_.model, options);
    for (const std::string& input : {network.label(), options.weights}) expect_distinct(out_, input);
    const int opset = convert_to_onnx(network, out_, opset_ == kNotGiven ? 0 : opset_);
    print(shared_.json ? to_text({{"out", out_}, {"opset", opset}}) : fmt::format("{}: ONNX, opset {}", out_, opset));
    return 0;
  }

 private:
  static constexpr int kNotGiven = INT32_MIN;

  SharedOptions shared_;
  std::string out_;
  int opset_ = kNotGiven;
};

}  // namespace

std::unique_ptr<Command> convert_command() { return std::make_unique<Convert>(); }

}  // namespace ferrule::cli
