#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tasks/stage.h"
#include "tasks/text_boxes.h"

// PP-OCR's three stages: find the lines of a page, turn those that are upside down, and read each.
namespace ferrule::tasks {
namespace {

constexpr int64_t kNarrowestLine = 320;  ///< Readers are trained on lines that are padded to this width.
constexpr int64_t kWidestLine = 1 << 14;
constexpr size_t kLinesOfOneWidth = 6;  ///< PP-OCR pads each such group to its widest, which the text can depend on.
constexpr double kSureOfTurn = 0.9;

double aspect_of(Extent extent) { return static_cast<double>(extent.width) / static_cast<double>(extent.height); }

/// A line at the left of an input, scaled from -1 to 1 and padded with 0, as all of PP-OCR's readers take it.
Tensor prepare_line(const Stage& stage, const Picture& line, Extent input) {
  Preparation how = stage.layout();
  how.filter = PictureFilter::opencv_linear;
  how.is_bgr = true;
  how.mean = how.deviation = {127.5};
  how.fill = 127.5;
  const auto width = static_cast<int64_t>(std::ceil(static_cast<double>(input.height) * aspect_of(line)));
  return how.apply(line, {line, {std::min(width, input.width), input.height}, input});
}

/// A box that is much higher than wide holds text that runs down the page.
Picture cut_line(const Picture& page, const Quad& box) {
  const Extent extent{static_cast<int64_t>(std::max(distance(box[0], box[1]), distance(box[2], box[3]))),
                      static_cast<int64_t>(std::max(distance(box[0], box[3]), distance(box[1], box[2])))};
  return orient(rectify(page, box, extent), 2 * extent.height >= 3 * extent.width ? 8 : 1);
}

/// The options that name parts of one file are for the first model alone.
Options for_other_model(const Options& options) {
  return {.threads = options.threads,
          .precision = options.precision,
          .device = options.device,
          .backend = options.backend,
          .max_memory = options.max_memory};
}

class TextReader final : public Task {
 public:
  TextReader(const std::string& finder, const Settings& given, const Options& options)
      : finder_(finder, given, options, true),
        reader_(given.text("reader"), {.labels = given.labels}, for_other_model(options), true) {
    if (given.has("turner"))
      turner_ = std::make_unique<Stage>(given.text("turner"), Settings(), for_other_model(options), true);
    if (reader_.settings.labels.empty())
      throw SettingError(
          fmt::format("{}: the reader does not list its characters: give --labels", given.text("reader")));
    const Settings& source = given.has("line-height") ? given : reader_.settings;
    const bool is_open = reader_.declared.height < 0;
    if (is_open && !source.has("line-height")) {
      throw SettingError(
          fmt::format("{}: the reader leaves its height open: give --line-height, which is 48 from "
                      "PP-OCRv3 on and 32 before",
                      given.text("reader")));
    }
    line_height_ =
        static_cast<int64_t>(source.number("line-height", static_cast<double>(reader_.declared.height), 8, 1024));
  }

  Tensor prepare(const Picture& page) const override {
    Extent size = finder_.fixed_size();
    if (size.width < 0 || size.height < 0) size = finder_.settings.has("size") ? finder_.size() : size_for(page);
    return preparation_.apply(page, {page, size, size});
  }

  Prediction predict(const Picture& page) const override {
    const Outputs found = finder_.run(prepare(page));
    const Output& map = found[0];
    const bool is_last = map.size(-1) == 1;
    const Extent extent{map.size(is_last ? -2 : -1), map.size(is_last ? -3 : -2)};
    expect(map.tensor.rank() == 4 && map.tensor.size() == extent.width * extent.height,
           "expected a map of where text is, got {}", to_string(found));
    const std::vector<Quad> boxes = find_text_boxes(map.values(), extent, page, rules_);

    std::vector<Picture> lines;
    lines.reserve(boxes.size());
    for (const Quad& box : boxes) lines.push_back(turn_upright(cut_line(page, box)));
    const std::vector<int64_t> widths = padded_widths(lines);
    Prediction prediction;
    for (size_t i = 0; i < lines.size(); ++i) {
      Finding text = read(lines[i], widths[i]);
      if (text.score < threshold_ || text.label.find_first_not_of(' ') == std::string::npos) continue;
      const auto& [a, b, c, d] = boxes[i];
      text.box = Box{std::min(a.x, d.x), std::min(a.y, b.y), std::max(b.x, c.x), std::max(c.y, d.y)};
      text.points = {a, b, c, d};
      prediction.findings.push_back(std::move(text));
    }
    return prediction;
  }

 private:
  /// Within the limits, and in multiples of 32.
  Extent size_for(Extent page) const {
    const double enlarged = std::max(1.0, shortest_ / static_cast<double>(std::min(page.width, page.height)));
    const double scale = std::min(enlarged, longest_ / static_cast<double>(std::max(page.width, page.height)));
    const auto side = [&](int64_t size) {
      return 32 * std::max<int64_t>(1, std::llrint(std::floor(static_cast<double>(size) * scale) / 32));
    };
    return {side(page.width), side(page.height)};
  }

  Picture turn_upright(Picture line) const {
    if (!turner_) return line;
    Tensor input;
    if (turner_->settings.has("size")) {  // The later turners are ordinary classifiers, and say so.
      const Preparation how = turner_->preparation();
      input = how.apply(line, how.place(line, turner_->size()));
    } else {
      const Extent fixed = turner_->fixed_size();
      input = prepare_line(*turner_, line, {fixed.width < 0 ? 192 : fixed.width, fixed.height < 0 ? 48 : fixed.height});
    }
    const Outputs scores = turner_->run(input);
    expect(scores[0].tensor.size() == 2, "expected the turner's scores for 0 and 180 degrees, got {}",
           to_string(scores));
    return orient(std::move(line), scores[0].values()[1] > kSureOfTurn ? 3 : 1);
  }

  std::vector<int64_t> padded_widths(const std::vector<Picture>& lines) const {
    std::vector<size_t> order(lines.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t i) { return aspect_of(lines[i]); });
    std::vector<int64_t> widths(lines.size(), reader_.fixed_size().width);
    for (size_t i = 0; i < order.size() && reader_.fixed_size().width < 0; ++i) {
      const Picture& widest = lines[order[std::min(order.size(), (i / kLinesOfOneWidth + 1) * kLinesOfOneWidth) - 1]];
      const auto width = static_cast<int64_t>(static_cast<double>(line_height_) * aspect_of(widest));
      widths[order[i]] = std::clamp(width, kNarrowestLine, kWidestLine);
    }
    return widths;
  }

  /// The best class at each step, without blanks and repeats. Class 0 is the blank, and a last extra one is a space.
  Finding read(const Picture& line, int64_t width) const {
    const Outputs outputs = reader_.run(prepare_line(reader_, line, {width, line_height_}));
    const Output& scores = outputs[0];
    const std::vector<std::string>& characters = reader_.settings.labels;
    const int64_t classes = scores.size(-1);
    expect(classes == std::ssize(characters) + 1 || classes == std::ssize(characters) + 2,
           "the reader gives {}, which does not fit {} characters and a blank", to_string(outputs), characters.size());
    Finding text;
    int64_t previous = 0;
    int count = 0;
    for (const float* step = scores.values(); step < scores.values() + scores.tensor.size(); step += classes) {
      // The scores sum to 1, so a blank of over a half needs no search.
      const int64_t best = step[0] > 0.5F ? 0 : std::max_element(step, step + classes) - step;
      if (std::exchange(previous, best) == best || best == 0) continue;
      text.label += best > std::ssize(characters) ? " " : characters[best - 1];
      text.score += (step[best] - text.score) / ++count;
    }
    return text;
  }

  Stage finder_;
  Preparation preparation_ = finder_.preparation();
  Stage reader_;
  std::unique_ptr<Stage> turner_;
  int64_t line_height_ = 0;
  double shortest_ = finder_.settings.number("shortest", 0, 0, 8192);
  double longest_ = finder_.settings.number("longest", 4000, 32, 8192);
  double threshold_ = finder_.settings.number("threshold", 0.5, 0, 1);
  TextBoxRules rules_ = {
      finder_.settings.number("ink-threshold", 0.3, 0, 1), finder_.settings.number("box-threshold", 0.6, 0, 1),
      finder_.settings.number("unclip", 1.5, 0.1, 10), finder_.settings.choice("dilate", {"no", "yes"}) == 1};
};

}  // namespace

std::unique_ptr<Task> text_reader(const std::string& finder, const Settings& given, const Options& options) {
  if (!given.has("reader"))
    throw SettingError("MODEL finds the lines of text: give the model that reads them with --reader");
  return std::make_unique<TextReader>(finder, given, options);
}

}  // namespace ferrule::tasks
