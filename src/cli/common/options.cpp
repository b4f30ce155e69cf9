#include "cli/common/options.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "core/check.h"
#include "core/text.h"

namespace ferrule::cli {
namespace {

[[noreturn]] void refuse(std::string_view option, std::string_view expected, std::string_view given) {
  throw UsageError(fmt::format("{}: expected {}, got \"{}\"", option, expected, given));
}

std::pair<std::string, Sizes> parse_shape(std::string_view text) {
  constexpr std::string_view kForm = "NAME=1x3x224x224, with ? for an open size";
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos || equals == 0) refuse("--shape", kForm, text);
  Sizes sizes;
  for (size_t start = equals + 1; equals + 1 < text.size() && start <= text.size();) {
    const size_t end = std::min(text.find_first_of("xX,", start), text.size());
    const std::string_view size = text.substr(start, end - start);
    const auto [stop, error] = std::from_chars(size.begin(), size.end(), sizes.emplace_back(-1));
    if (size != "?" && (error != std::errc() || stop != size.end() || sizes.back() < -1))
      refuse("--shape", kForm, text);
    start = end + 1;
  }
  return {std::string(text.substr(0, equals)), sizes};
}

void expect_either(std::string_view option, std::string_view given, std::string_view one, std::string_view other) {
  if (given != one && given != other) refuse(option, fmt::format("{} or {}", one, other), given);
}

}  // namespace

Parameters SharedOptions::reading() {
  return {
      {"MODEL", &model, "", "The graph file, or a folder that holds one", true},
      {"--weights", &options_.weights, "FILE", "The separate weights file, if it does not lie beside the model"},
      {"--shape", &shapes_, "NAME=1x3x224x224", "The shape of an input, in place of the file's"},
      {"--from", &options_.inputs, "TENSOR", "Take any tensor as an input, in place of the file's inputs"},
      {"--output", &options_.outputs, "TENSOR", "Take any tensor as an output, in place of the file's outputs"},
      {"--signature", &options_.signature, "NAME", "The entry point, for a file that has several"},
      {"--threads", &options_.threads, "N", "Default: the cores that the process may use"},
      {"--max-memory", &max_memory_, "SIZE", "Fail rather than allocate more than this, such as 512M"},
      {"--json", &json, "", "Print the results as JSON"},
  };
}

Parameters SharedOptions::running() {
  return {
      {"--precision", &options_.precision, "exact|fast", "Default: exact"},
      {"--device", &options_.device, "cpu|cuda", "Default: cpu"},
      {"--backend", &options_.backend, "tuned|reference", "Default: tuned"},
  };
}

Options SharedOptions::options() const {
  if (model.empty()) refuse("MODEL", "a path", model);
  Options options = options_;
  for (const std::string& shape : shapes_) {
    if (!options.shapes.insert(parse_shape(shape)).second) refuse("--shape", "one shape for each input", shape);
  }
  if (!max_memory_.empty()) options.max_memory = parse_bytes("--max-memory", max_memory_);
  if (options.threads < 0) refuse("--threads", "a positive number", std::to_string(options.threads));
  expect_either("--precision", options.precision, "exact", "fast");
  expect_either("--device", options.device, "cpu", "cuda");
  expect_either("--backend", options.backend, "tuned", "reference");
  return options;
}

size_t parse_bytes(std::string_view option, std::string_view text) {
  double count = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), count);
  const std::string unit = lowercase({stop, text.end()});
  bool is_known = unit.empty() || unit == "b";
  double scale = 1;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    if (is_known) break;
    scale *= 1024;
    is_known = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
  }
  if (error != std::errc() || !is_known || !(count * scale >= 1 && count * scale < 0x1p63)) {
    refuse(option, "a size such as 512M or 2G", text);
  }
  return static_cast<size_t>(count * scale);
}

void expect_onnx_output(const std::string& output) {
  if (!lowercase(output).ends_with(".onnx"))
    throw UsageError(fmt::format("expected an output that ends in .onnx, got {}", output));
}

void expect_distinct(const std::string& output, const std::string& input) {
  std::error_code missing;
  if (std::filesystem::equivalent(output, input, missing)) {
    throw UsageError(fmt::format("writing {} would overwrite {}, which this command reads", output, input));
  }
}

}  // namespace ferrule::cli
