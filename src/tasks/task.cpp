#include "tasks/task.h"

#include <algorithm>
#include <charconv>

#include "tasks/stage.h"

namespace ferrule::tasks {
namespace {

/// Some files start each line with its index, from 0, and leave out the unused ones.
std::vector<std::string> without_indices(const std::vector<std::string>& lines) {
  constexpr size_t kMostClasses = 1'000'000;
  std::vector<std::string> labels;
  for (const std::string_view line : lines) {
    size_t index = 0;
    const auto digits = static_cast<size_t>(std::from_chars(line.begin(), line.end(), index).ptr - line.begin());
    const size_t name = line.find_first_not_of(" \t:", digits);
    const bool follows = labels.empty() ? index == 0 : index >= labels.size() && index < kMostClasses;
    if (digits == 0 || name == digits || name == std::string_view::npos || !follows) return lines;
    while (labels.size() < index) labels.push_back(std::to_string(labels.size()));
    labels.emplace_back(line.substr(name));
  }
  return labels;
}

}  // namespace

std::unique_ptr<Task> open_task(std::string_view task, const std::string& model, const Settings& given,
                                const Options& options) {
  Settings settings = given;
  for (const auto& [name, value] : given.values) {
    if (std::ranges::count(known_settings(), name, &SettingInfo::name) == 0)
      throw SettingError(fmt::format("there is no setting \"{}\"", name));
    if (name != "labels") continue;
    with_context([&] { return given.text("labels"); },
                 [&] {
                   settings.labels = without_indices(split_labels(Bytes::map(given.text("labels")).view));
                   expect(!settings.labels.empty(), "the file has no labels");
                 });
  }
  if (task == "classify") return classifier({model, settings, options});
  if (task == "detect") return detector({model, settings, options});
  if (task == "segment") return segmenter({model, settings, options});
  if (task == "ocr") return text_reader(model, settings, options);
  throw SettingError(fmt::format("expected the task classify, detect, segment or ocr, got \"{}\"", task));
}

}  // namespace ferrule::tasks
