#include "tasks/carried.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "core/text.h"
#include "formats/npy/npy.h"
#include "formats/tflite/flat_table.h"
#include "tasks/document.h"

namespace ferrule::tasks {
namespace {

using Numbers = std::vector<double>;
using tflite::FlatTable;

constexpr size_t kMostLabelBytes = size_t{1} << 24;

/// Gathers settings from each place that may have some.
class Reader {
 public:
  Settings settings;
  std::string unknown;

  void read_onnx(const std::map<std::string, std::string>& metadata) {
    const auto entry = [&](const std::string& key) { return metadata.contains(key) ? metadata.at(key) : ""; };
    const std::string range = lowercase(entry("Image.NominalPixelRange"));
    if (range == "nominalrange_0_255") add("mean=0 std=1");
    if (range == "normalized_0_1") add("mean=0 std=255");
    if (range == "normalized_1_1") add("mean=127.5 std=127.5");
    if (lowercase(entry("Image.BitmapPixelFormat")) == "bgr8") add("channels=bgr");
    if (entry("author") == "Ultralytics") {
      if (entry("task") == "detect") settings = Settings::preset("yolov8");
      if (entry("task") == "classify") add("mean=0 std=255 resize=crop");
      if (metadata.contains("imgsz")) set_size(Document::parse(entry("imgsz")).numbers());
    }
    if (entry("names").starts_with('{') || entry("names").starts_with('[')) set_labels(Document::parse(entry("names")));
    if (metadata.contains("character")) settings.labels = split_labels(entry("character"));
  }

  /// The slots are those of TensorFlow Lite's metadata schema.
  void read_tflite(const Bytes& file, bool takes_pixels) {
    const FlatTable model = FlatTable::root(file.view);
    const std::vector<FlatTable> buffers = model.tables(4);
    for (const FlatTable& entry : model.tables(6)) {
      const auto buffer = entry.scalar<uint32_t>(1);
      if (entry.bytes(0) != "TFLITE_METADATA" || buffer >= buffers.size()) continue;
      const std::string content(buffers[buffer].bytes(0));  // A copy is aligned.
      const std::vector<FlatTable> graphs = FlatTable::root(content).tables(3);
      if (graphs.empty()) return;
      for (const FlatTable& input : graphs[0].tables(2)) {
        for (const FlatTable& unit : input.tables(4)) {
          constexpr uint8_t kNormalization = 1;
          if (unit.scalar<uint8_t>(0) != kNormalization || takes_pixels) continue;
          set_scaling(unit.table(1).list<float, double>(0), unit.table(1).list<float, double>(1), 1);
        }
      }
      for (const FlatTable& output : graphs[0].tables(3)) {
        for (const FlatTable& attached : output.tables(6)) {
          const auto type = attached.scalar<uint8_t>(2);  // 2 labels an axis, and 3 the values.
          if ((type != 2 && type != 3) || !settings.labels.empty()) continue;
          settings.labels = split_labels(npy::read_member(file, std::string(attached.bytes(0)), kMostLabelBytes).view);
        }
      }
      return;
    }
  }

  /// The `preprocessor_config.json` of Hugging Face's image processors.
  void read_transformers(const Document& config) {
    add("rounding=transformers");
    const double rescale = !config["do_rescale"].flag(true) ? 1
                           : config["rescale_factor"]       ? config["rescale_factor"].number()
                                                            : 1.0 / 255;
    const bool normalizes = config["do_normalize"].flag(static_cast<bool>(config["image_mean"]));
    if (normalizes && !(config["image_mean"] && config["image_std"])) unknown = "do_normalize without image_mean";
    if (!unknown.empty()) return;
    set_scaling(normalizes ? config["image_mean"].numbers() : Numbers{0},
                normalizes ? config["image_std"].numbers() : Numbers{1}, rescale);
    if (config["do_flip_channel_order"].flag(config["do_flip_channels"].flag(false))) add("channels=bgr");
    set_filter(config["resample"].text("2"), {{"1", "lanczos"}, {"2", "bilinear"}, {"3", "bicubic"}});
    for (const char* key : {"do_pad", "keep_aspect_ratio", "rescale_offset", "include_top"}) {
      if (config[key].flag(false)) unknown = key;
    }
    const Document size = config["size"];
    if (!config["do_resize"].flag(true) || !size || size["longest_edge"]) unknown = "its way of resizing";
    if (!unknown.empty()) return;

    const auto sides = [](const Document& node) {
      if (node["height"]) return Numbers{node["height"].number(), node["width"].number()};
      return (node["shortest_edge"] ? node["shortest_edge"] : node).numbers();
    };
    const Numbers resized = sides(size);
    set_size(resized);
    if (config["crop_pct"] && !config["crop_size"]) {  // ConvNeXt's processor, which from 384 on does not crop.
      if (resized[0] < 384) set_crop("crop", resized[0], std::floor(resized[0] / config["crop_pct"].number()));
    } else if (config["do_center_crop"].flag(false)) {
      if (config["crop_pct"]) unknown = "crop_pct with crop_size";
      const std::string kind = config["image_processor_type"].text(config["feature_extractor_type"].text());
      const bool stretches =
          size["height"] || (!size["shortest_edge"] && (kind.starts_with("DeiT") || kind.starts_with("Beit")));
      set_size(sides(config["crop_size"]));
      set_crop(stretches ? "stretch" : "crop", sides(config["crop_size"])[0], resized[0]);
    } else if (size["shortest_edge"]) {
      unknown = "shortest_edge without a crop";
    }
  }

  /// The `inference.yml` of PaddleOCR, PaddleClas and PaddleDetection.
  void read_paddle(const Document& config) {
    add("mean=0 std=1 filter=opencv-linear rounding=paddle");
    for (const Document& step : config["PreProcess"]["transform_ops"].items()) {
      for (const Document& name : step.keys()) read_paddle_step(name.text(), step[name.text()]);
    }
    for (const Document& step : config["Preprocess"].items()) read_paddle_step(step["type"].text(), step);
    if (!config["PreProcess"] && !config["Preprocess"]) unknown = "its list of steps";

    const Document after = config["PostProcess"];
    copy(after["thresh"], "ink-threshold");
    copy(after["box_thresh"], "box-threshold");
    copy(after["unclip_ratio"], "unclip");
    if (after["use_dilation"].flag(false)) add("dilate=yes");
    copy(config["draw_threshold"], "threshold");
    copy(config["NMS"]["nms_threshold"], "overlap");
    if (config["arch"]) add("head=picodet");
    for (const Document& list : {config["label_list"], after["character_dict"], after["Topk"]["label_list"]}) {
      if (list) set_labels(list);
    }
  }

  /// A list of names, or a mapping from each index to its name.
  void set_labels(const Document& list) {
    const std::vector<Document> keys = list.keys();
    const std::vector<Document> names = list.items();
    settings.labels.assign(names.size(), "");
    for (size_t i = 0; i < names.size(); ++i) {
      const double index = keys.empty() ? static_cast<double>(i) : keys[i].number();
      expect(index >= 0 && index < 1e6, "a label has the index {}", index);
      settings.labels.resize(std::max(settings.labels.size(), static_cast<size_t>(index) + 1));
      settings.labels[static_cast<size_t>(index)] = names[i].text();
    }
  }

 private:
  void read_paddle_step(const std::string& name, const Document& step) {
    if (name == "DecodeImage") {
      if (step["img_mode"].text() == "BGR") add("channels=bgr");
    } else if (name == "NormalizeImage") {
      const bool only_scales = step["norm_type"].text() == "none";
      set_scaling(only_scales ? Numbers{0} : step["mean"].numbers(), only_scales ? Numbers{1} : step["std"].numbers(),
                  step["scale"]                 ? step["scale"].number()
                  : step["is_scale"].flag(true) ? 1.0 / 255
                                                : 1);
    } else if (name == "DetResizeForTest" && !step["image_shape"]) {
      const bool shrinks = step["resize_long"] || step["limit_type"].text() == "max";
      settings.values[shrinks ? "longest" : "shortest"] = step["resize_long"].text(step["limit_side_len"].text("736"));
    } else if (name == "RecResizeImg" && step["image_shape"].items().size() == 3) {
      copy(step["image_shape"].items()[1], "line-height");
    } else if (name == "Resize" && !step["keep_ratio"].flag(false)) {
      set_size(step["target_size"].numbers());
      set_filter(step["interp"].text("1"), {{"1", "opencv-linear"}, {"2", "opencv-cubic"}});
    } else if (name == "ResizeImage" && !step["backend"] && !step["interpolation"]) {
      Numbers sides = (step["size"] ? step["size"] : step["resize_short"]).numbers();
      std::ranges::reverse(sides);  // The width comes first here.
      set_size(sides);
      resized_ = sides[0];
      add(step["size"] ? "resize=stretch" : "resize=crop");
    } else if (name == "CropImage" && resized_ > 0) {
      set_size({step["size"].number()});
      set_crop(settings.text("resize"), step["size"].number(), resized_);
    } else if (name != "ToCHWImage" && name != "Permute" && name != "KeepKeys" && !name.ends_with("LabelEncode")) {
      unknown = name;
    }
  }

  void add(std::string_view text) { settings.override_with(Settings::parse(text)); }

  void copy(const Document& value, const std::string& name) {
    if (value) settings.values[name] = value.text();
  }

  /// For (pixel * rescale - mean) / deviation.
  void set_scaling(const Numbers& mean, const Numbers& deviation, double rescale) {
    const auto in_pixels = [&](const Numbers& numbers) {
      std::vector<std::string> texts;
      for (const double number : numbers) texts.push_back(fmt::format("{}", number / rescale));
      return join(texts);
    };
    settings.values["mean"] = in_pixels(mean);
    settings.values["std"] = in_pixels(deviation);
  }

  /// The height and the width, or one number for both.
  void set_size(const Numbers& sides) { add(fmt::format("size={}x{}", sides.back(), sides.front())); }

  void set_crop(std::string_view fit, double kept, double resized) {
    add(fmt::format("resize={} crop={}", fit, kept / resized));
  }

  void set_filter(const std::string& code, const std::map<std::string, std::string>& filters) {
    filters.contains(code) ? add("filter=" + filters.at(code)) : void(unknown = "the filter " + code);
  }

  double resized_ = 0;
};

}  // namespace

Settings carried_settings(const Network& network, std::string& unknown) {
  namespace fs = std::filesystem;
  Reader reader;
  const ModelFile& file = network.file();
  const fs::path path = fs::absolute(network.label());
  fs::path folder = fs::is_directory(path) ? path : path.parent_path();
  const auto beside = [&](const char* name, const auto& read) {
    if (!fs::is_regular_file(folder / name)) return false;
    with_context([&] { return name; }, [&] { read(Document::parse(Bytes::map(folder / name).view)); });
    if (!reader.unknown.empty() && unknown.empty()) unknown = fmt::format("{} in {}", reader.unknown, name);
    return true;
  };
  const auto paddle = [&](const Document& config) { reader.read_paddle(config); };
  const bool is_paddle = beside("inference.yml", paddle) || beside("infer_cfg.yml", paddle);
  // Hugging Face's repositories keep their exports in a folder below the configuration.
  if (folder.filename() == "onnx" && !fs::exists(folder / "preprocessor_config.json")) folder = folder.parent_path();
  if (!is_paddle && beside("preprocessor_config.json", [&](const Document& d) { reader.read_transformers(d); }))
    beside("config.json", [&](const Document& config) { reader.set_labels(config["id2label"]); });
  if (!unknown.empty()) reader.settings.values.erase("mean");

  if (file.format == "TFLite") reader.read_tflite(Bytes::map(path), network.inputs()[0].dtype == DType::u8);
  reader.read_onnx(file.metadata);
  for (const SettingInfo& setting : known_settings()) {
    const auto found = file.metadata.find(fmt::format("ferrule.{}", setting.name));
    if (found == file.metadata.end()) continue;
    if (setting.name == "labels") reader.settings.labels = split_labels(found->second);
    if (setting.name == "preset") reader.settings.override_with(Settings::preset(found->second));
    reader.settings.values[std::string(setting.name)] = found->second;
  }
  return reader.settings;
}

}  // namespace ferrule::tasks
