#include <malloc.h>

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/commands.h"
#include "cli/common/options.h"
#include "cli/common/report.h"
#include "cli/progress.h"
#include "core/bytes.h"
#include "core/check.h"
#include "tasks/task.h"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;
using tasks::Finding;

/// The pictures in a folder by name, without hidden ones.
std::vector<std::string> pictures_in(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('.') && is_picture_name(name)) paths.push_back(entry.path());
  }
  expect(!error, "{}: {}", folder, error.message());
  expect(!paths.empty(), "{}: the folder has no .png, .jpg or .bmp files", folder);
  std::ranges::sort(paths);
  return paths;
}

double rounded(double value, double steps) { return std::round(value * steps) / steps; }

Json pixels(std::initializer_list<double> places) {
  Json list = Json::array();
  for (const double place : places) list.push_back(rounded(place, 100));
  return list;
}

Json to_json(const Finding& finding) {
  Json json = {{"label", finding.label}, {"score", rounded(finding.score, 1e6)}};
  if (finding.index >= 0) json["index"] = finding.index;
  if (const auto& box = finding.box) json["box"] = pixels({box->left, box->top, box->right, box->bottom});
  for (const Point point : finding.points) json["points"].push_back(pixels({point.x, point.y}));
  return json;
}

/// The C library would hand each picture's memory back to the system, and the next would spend a fifth of its time on
/// page faults.
void keep_freed_memory() {
#ifdef M_MMAP_THRESHOLD
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

class Predict final : public Command {
 public:
  Predict() : Command("predict", "Classify pictures, detect objects, segment, or read text") {
    add({{"TASK", &task_, "", "classify, detect, segment or ocr", true}});
    add(shared_.reading());
    add({{"PICTURE", &arguments_, "", "PNG, JPEG or BMP files, or folders of them", true},
         {"-o,--out", &out_, "DRAWN.png", "Where to draw the answer; for several pictures, a folder"}});
    for (const auto& [name, value, help] : tasks::known_settings()) {
      add({{fmt::format("--{}", name), &settings_.values[std::string(name)], std::string(value),
            name == "preset" ? fmt::format("{}: {}", help, tasks::preset_names()) : std::string(help)}});
    }
    add(shared_.running());
  }

  int run() override {
    try {
      return predict_all();
    } catch (const tasks::SettingError& error) {
      throw UsageError(error.what());
    }
  }

 private:
  int predict_all() {
    std::erase_if(settings_.values, [](const auto& setting) { return setting.second.empty(); });
    const auto task = tasks::open_task(task_, shared_.model, settings_, shared_.options());
    const std::vector<std::string> paths = list_pictures();
    check_drawings(paths);
    keep_freed_memory();
    Json answers = Json::array();
    size_t failures = 0;
    for (size_t i = 0; i < paths.size(); ++i) {
      Json answer = {{"picture", paths[i]}};
      try {
        predict(*task, paths[i], answer);
      } catch (const tasks::SettingError&) {
        throw;  // It would be the same for each picture.
      } catch (const Error& error) {
        clear_progress();
        note(fmt::format("ferrule: {}: {}", paths[i], error.what()));
        answer["error"] = error.what();
        ++failures;
      }
      if (shared_.json) answers.push_back(std::move(answer));
      if (is_several_) show_progress(task_, i + 1, paths.size());
    }
    if (shared_.json) print(to_text({{"pictures", std::move(answers)}}));
    return failures > 0 ? 1 : 0;
  }

  std::vector<std::string> list_pictures() {
    std::vector<std::string> paths;
    for (const std::string& argument : arguments_) {
      std::error_code missing;
      const bool is_folder = fs::is_directory(argument, missing);
      is_several_ = is_folder || arguments_.size() > 1;
      for (const std::string& path : is_folder ? pictures_in(argument) : std::vector{argument}) paths.push_back(path);
    }
    return paths;
  }

  std::string drawing_of(const std::string& path) const {
    if (!is_several_) return out_;
    const std::string name = fs::path(path).filename();
    return fs::path(out_) / (is_picture_name(name) ? name : name + ".png");
  }

  /// No drawing may replace a picture or another drawing.
  void check_drawings(const std::vector<std::string>& paths) const {
    if (out_.empty()) return;
    if (is_several_ == is_picture_name(out_)) {
      throw UsageError(fmt::format("-o: expected {}, got {}",
                                   is_several_ ? "a folder for several pictures" : "a .png, .jpg or .bmp", out_));
    }
    std::set<std::string> taken;
    for (const std::string& path : paths) {
      expect_distinct(drawing_of(path), path);
      if (!taken.insert(drawing_of(path)).second)
        throw UsageError(fmt::format("two pictures would be drawn to {}", drawing_of(path)));
    }
    if (is_several_) fs::create_directories(out_);
  }

  void predict(const tasks::Task& task, const std::string& path, Json& answer) const {
    const Picture picture = decode_picture(Bytes::map(path).view);
    const tasks::Prediction prediction = task.predict(picture);
    answer.update({{"width", picture.width}, {"height", picture.height}, {"findings", Json::array()}});
    for (const Finding& finding : prediction.findings) answer["findings"].push_back(to_json(finding));
    clear_progress();
    if (!shared_.json) print_findings(path, prediction.findings);
    if (!out_.empty()) write_picture(drawing_of(path), tasks::draw(picture, prediction));
  }

  void print_findings(const std::string& path, const std::vector<Finding>& findings) const {
    const std::string_view indent = is_several_ ? "  " : "";
    if (is_several_) print(path);
    if (findings.empty()) return print(fmt::format("{}nothing found", indent));
    std::vector<std::vector<std::string>> rows = {{task_ == "segment" ? "share" : "score"}};
    if (findings[0].box) rows[0].insert(rows[0].end(), {"left", "top", "right", "bottom"});
    rows[0].emplace_back(task_ == "ocr" ? "text" : "label");
    for (const Finding& finding : findings) {
      rows.push_back({fmt::format("{:.3f}", finding.score)});
      if (const auto& box = finding.box) {
        for (const double edge : {box->left, box->top, box->right, box->bottom})
          rows.back().push_back(fmt::format("{:.0f}", edge));
      }
      rows.back().push_back(finding.label);
    }
    print_table(rows, findings[0].box ? "rrrrrl" : "rl", indent);
  }

  SharedOptions shared_;
  tasks::Settings settings_;
  std::string task_;
  std::vector<std::string> arguments_;
  std::string out_;
  bool is_several_ = false;
};

}  // namespace

std::unique_ptr<Command> predict_command() { return std::make_unique<Predict>(); }

}  // namespace ferrule::cli
