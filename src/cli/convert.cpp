#include "runtime/convert.h"

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/common/options.h"
#include "cli/common/report.h"
#include "core/text.h"
#include "firmware/convert.h"
#include "formats/onnx_writer/write.h"

namespace ferrule::cli {
namespace {

std::string report_of(const Footprint& needs) {
  std::string floats = needs.uses_floats ? "with floating point" : "without floating point";
  if (needs.uses_floats && needs.has_integer_layers) {
    floats += needs.float_layer.empty() ? " only before the first integers and after the last"
                                        : fmt::format(", as in {}", needs.float_layer);
  }
  const std::string flash =
      needs.flash ? fmt::format("{} bytes: constants {}, code with its library {}", *needs.flash, needs.constants,
                                std::max<int64_t>(*needs.flash - needs.constants, 0))
                  : fmt::format("{} bytes of constants; give --cc to count the code too", needs.constants);
  return fmt::format("{}\nRAM    {} bytes: arena {}, state {}, inputs {}, outputs {}, stack at most {}\nflash  {}",
                     floats, needs.ram(), needs.arena, needs.state, needs.inputs, needs.outputs, needs.stack, flash);
}

class Convert final : public Command {
 public:
  Convert() : Command("convert", "Write a model out as simplified, standard ONNX, or as C for a microcontroller") {
    add({{"-o,--out", &out_, "OUT.onnx|OUT.c", "Where to write it", true},
         {"--max-ram", &max_ram_, "SIZE", "For C: fail if it needs more RAM than this, such as 64K"},
         {"--cc", &compiler_, "COMMAND", "For C: your compiler with its options, to measure the code and the stack"},
         {"--opset", &opset_, "N",
          fmt::format("From {} to {}. Default: {}, or the lowest later one that the model needs", kOldestWrittenOpset,
                      kNewestWrittenOpset, kDefaultWrittenOpset)}});
    add(shared_.reading());
  }

  int run() override {
    const Options options = shared_.options();
    if (names_c_file(out_)) return write_c(options);
    if (!lowercase(out_).ends_with(".onnx"))
      throw UsageError(fmt::format("expected an output that ends in .onnx or .c, got {}", out_));
    if (!max_ram_.empty()) throw UsageError("--max-ram is only for an output that ends in .c");
    if (!compiler_.empty()) throw UsageError("--cc is only for an output that ends in .c");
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

  int write_c(const Options& options) const {
    if (opset_ != kNotGiven) throw UsageError("--opset is only for an output that ends in .onnx");
    const auto max_ram = max_ram_.empty() ? INT64_MAX : static_cast<int64_t>(parse_bytes("--max-ram", max_ram_));
    const Network network(shared_.model, options);
    const std::string header = header_path(out_);
    for (const std::string& input : {network.label(), options.weights}) {
      for (const std::string& output : {out_, header}) expect_distinct(output, input);
    }
    const Footprint needs = convert_to_c(network, out_, {max_ram, compiler_});
    if (shared_.json) {
      print(to_text({{"out", out_},
                     {"header", header},
                     {"ram", needs.ram()},
                     {"arena", needs.arena},
                     {"state", needs.state},
                     {"inputs", needs.inputs},
                     {"outputs", needs.outputs},
                     {"stack", needs.stack},
                     {"constants", needs.constants},
                     {"flash", needs.flash ? nlohmann::ordered_json(*needs.flash) : nullptr},
                     {"uses_floats", needs.uses_floats}}));
    } else {
      print(fmt::format("{} and {}: C99, {}", out_, header, report_of(needs)));
    }
    return 0;
  }

  SharedOptions shared_;
  std::string max_ram_;
  std::string compiler_;
  std::string out_;
  int opset_ = kNotGiven;
};

}  // namespace

std::unique_ptr<Command> convert_command() { return std::make_unique<Convert>(); }

}  // namespace ferrule::cli
