#include "tasks/settings.h"

#include <algorithm>
#include <sstream>

#include "core/check.h"
#include "core/numbers.h"
#include "core/text.h"

namespace ferrule::tasks {
namespace {

constexpr SettingInfo kSettings[] = {
    {"preset", "NAME", "The settings of a family of models"},
    {"labels", "FILE", "A class's name on each line; for ocr, the reader's characters"},
    {"mean", "R,G,B", "What is taken from each pixel, which runs from 0 to 255"},
    {"std", "R,G,B", "What each pixel is then divided by"},
    {"channels", "rgb|bgr", "The model's order, which mean and std follow"},
    {"size", "WxH", "Of the input, where the model leaves it open"},
    {"resize", "stretch|crop|letterbox|corner", "How the picture comes to that size"},
    {"crop", "SHARE", "How much of the resized side is kept, such as 0.875"},
    {"rounding", "torchvision|transformers|paddle", "Whose rounding a crop follows"},
    {"filter", "NAME", "bilinear, bicubic or lanczos as in Pillow; opencv-linear or opencv-cubic"},
    {"fill", "PIXEL", "The grey of a letterbox's border"},
    {"top", "N", "The most findings to report. Default: 5 classes, or 300 objects"},
    {"threshold", "SCORE", "The least score to report. Default: 0.5 for objects and text"},
    {"head", "NAME", "detect: ssd, boxes, ultraface, picodet, yunet, yolov5, yolov8 or yolox"},
    {"overlap", "IOU", "detect: of two boxes of a class that overlap more, the weaker goes. Default: 0.45"},
    {"reader", "MODEL", "ocr: the model that reads a line"},
    {"turner", "MODEL", "ocr: the model that tells whether a line is upside down"},
    {"line-height", "PIXELS", "ocr: of the reader's input, where it leaves that open"},
    {"shortest", "PIXELS", "ocr: a page with a shorter side is enlarged"},
    {"longest", "PIXELS", "ocr: a page with a longer side is shrunk"},
    {"ink-threshold", "SCORE", "ocr: above this a pixel is text"},
    {"box-threshold", "SCORE", "ocr: the least mean score of a line's pixels"},
    {"unclip", "RATIO", "ocr: how far a line's box grows"},
    {"dilate", "no|yes", "ocr: whether text pixels grow by one first"},
};

struct Preset {
  std::string_view name, settings, labels = {};
};

constexpr Preset kPresets[] = {
    {"imagenet", "mean=123.675,116.28,103.53 std=58.395,57.12,57.375 size=224 resize=crop crop=0.875"},
    {"inception", "mean=127.5 std=127.5"},
    {"caffe", "mean=104,117,123 std=1 channels=bgr filter=opencv-linear"},
    {"unit", "mean=0 std=255"},
    {"pixels", "mean=0 std=1"},
    {"ultraface", "mean=127 std=128 filter=opencv-linear head=boxes threshold=0.7 overlap=0.3", "background\nface"},
    {"ultraface-caffe", "mean=127 std=128 filter=opencv-linear head=ultraface threshold=0.7 overlap=0.3",
     "background\nface"},
    {"yunet", "mean=0 std=1 channels=bgr size=640 resize=corner filter=opencv-linear head=yunet overlap=0.3", "face"},
    {"picodet", "mean=123.675,116.28,103.53 std=58.395,57.12,57.375 filter=opencv-cubic head=picodet overlap=0.6"},
    {"yolov5", "mean=0 std=255 size=640 resize=letterbox fill=114 filter=opencv-linear head=yolov5 threshold=0.25"},
    {"yolov8",
     "mean=0 std=255 size=640 resize=letterbox fill=114 filter=opencv-linear head=yolov8 threshold=0.25 overlap=0.7"},
    {"yolox",
     "mean=0 std=1 channels=bgr size=640 resize=corner fill=114 filter=opencv-linear head=yolox threshold=0.3"},
    {"ppocr",
     "mean=123.675,116.28,103.53 std=58.395,57.12,57.375 channels=bgr filter=opencv-linear shortest=0 longest=960 "
     "ink-threshold=0.3 box-threshold=0.6 unclip=1.5 dilate=no"},
    {"rapidocr",
     "mean=127.5 std=127.5 channels=bgr filter=opencv-linear shortest=736 longest=2000 ink-threshold=0.3 "
     "box-threshold=0.5 unclip=1.6 dilate=yes"},
};

[[noreturn]] void refuse(std::string_view name, std::string_view expected, std::string_view given) {
  throw SettingError(fmt::format("{}: expected {}, got \"{}\"", name, expected, given));
}

}  // namespace

std::span<const SettingInfo> known_settings() { return kSettings; }

std::string preset_names() {
  std::vector<std::string> names;
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return join(names);
}

Settings Settings::parse(std::string_view text) {
  Settings settings;
  std::istringstream words{std::string(text)};
  for (std::string name; std::getline(words >> std::ws, name, '=');) words >> settings.values[name];
  return settings;
}

Settings Settings::preset(std::string_view name) {
  const Preset* preset = std::ranges::find(kPresets, lowercase(name), &Preset::name);
  if (preset == std::end(kPresets)) refuse("preset", "one of " + preset_names(), name);
  // A preset is a whole preparation, so that nothing of the model's own is mixed into it.
  Settings settings = parse(fmt::format("channels=rgb resize=stretch crop=1 filter=bilinear {}", preset->settings));
  settings.labels = split_labels(preset->labels);
  return settings;
}

void Settings::override_with(const Settings& other) {
  for (const auto& [name, value] : other.values) values[name] = value;
  if (!other.labels.empty()) labels = other.labels;
}

std::vector<double> Settings::numbers(const std::string& name) const {
  std::string list = lowercase(text(name));
  if (name == "size") std::ranges::replace(list, 'x', ',');
  const auto numbers = parse_numbers(list);
  if (!numbers || numbers->empty()) refuse(name, name == "size" ? "WIDTHxHEIGHT" : "numbers", text(name));
  return *numbers;
}

double Settings::number(const std::string& name, double fallback, double least, double most) const {
  if (!has(name)) return fallback;
  const std::vector<double> list = numbers(name);
  if (list.size() != 1 || list[0] < least || list[0] > most)
    refuse(name, fmt::format("a number from {} to {}", least, most), text(name));
  return list[0];
}

size_t Settings::choice(const std::string& name, const std::vector<std::string>& choices) const {
  if (!has(name)) return 0;
  const auto found = std::ranges::find(choices, lowercase(text(name)));
  if (found == choices.end()) refuse(name, "one of " + join(choices), text(name));
  return found - choices.begin();
}

std::vector<std::string> split_labels(std::string_view text) {
  expect(text.find('\0') == std::string_view::npos, "labels must be UTF-8 text");
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<std::string> lines;
  while (!text.empty()) {
    text.remove_prefix(lines.emplace_back(text.substr(0, text.find_first_of("\r\n"))).size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

}  // namespace ferrule::tasks
