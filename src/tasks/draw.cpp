#include <stb_easy_font.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.h"
#include "tasks/task.h"

namespace ferrule::tasks {
namespace {

using Colour = std::array<uint8_t, 3>;

/// Light enough for black text.
Colour colour_of(int64_t index) {
  constexpr Colour kColours[] = {{64, 224, 96},  {255, 112, 96}, {96, 176, 255},  {255, 208, 48}, {224, 128, 255},
                                 {48, 224, 224}, {255, 160, 48}, {255, 144, 192}, {184, 224, 48}, {168, 160, 255}};
  return kColours[std::max<int64_t>(index, 0) % std::ssize(kColours)];
}

class Canvas {
 public:
  explicit Canvas(Picture& picture)
      : picture_(picture), pen_(std::ceil(static_cast<double>(std::max(picture.width, picture.height)) / 640)) {}

  void dot(Point at, Colour colour, double radius = 1) {
    fill({at.x - radius * pen_, at.y - radius * pen_, at.x + radius * pen_, at.y + radius * pen_}, colour);
  }

  void outline(const std::vector<Point>& corners, Colour colour) {
    for (size_t i = 0; i < corners.size(); ++i) {
      const Point from = corners[i];
      const Point to = corners[(i + 1) % corners.size()];
      const int steps = 1 + static_cast<int>(std::hypot(to.x - from.x, to.y - from.y) / pen_);
      for (int k = 0; k < steps; ++k)
        dot({from.x + (to.x - from.x) * k / steps, from.y + (to.y - from.y) * k / steps}, colour);
    }
  }

  double line_height() const { return 12 * pen_; }

  /// Black text on a coloured strip. The font has only ASCII.
  void caption(Point at, std::string text, Colour colour) {
    text.resize(std::min<size_t>(text.size(), 100));
    std::ranges::replace_if(text, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
    fill({at.x, at.y, at.x + (stb_easy_font_width(text.data()) + 4) * pen_, at.y + line_height()}, colour);
    // Each stroke is four vertices of four floats, of which the first two are the place.
    std::vector<std::array<float, 16>> strokes(16 * text.size());
    strokes.resize(stb_easy_font_print(2, 2, text.data(), nullptr, strokes.data(),
                                       static_cast<int>(strokes.size() * sizeof strokes[0])));
    for (const auto& s : strokes)
      fill({at.x + s[0] * pen_, at.y + s[1] * pen_, at.x + s[8] * pen_, at.y + s[9] * pen_}, {0, 0, 0});
  }

 private:
  void fill(const Box& box, Colour colour) {
    const auto within = [](double place, int64_t size) {
      return std::clamp<int64_t>(std::llrint(std::floor(place)), 0, size);
    };
    for (int64_t y = within(box.top, picture_.height); y < within(box.bottom, picture_.height); ++y) {
      for (int64_t x = within(box.left, picture_.width); x < within(box.right, picture_.width); ++x)
        std::ranges::copy(colour, picture_.at(x, y));
    }
  }

  Picture& picture_;
  double pen_;
};

}  // namespace

Picture draw(Picture picture, const Prediction& prediction) {
  for (int64_t i = 0; i < prediction.mask.size(); ++i) {
    const int32_t index = prediction.mask.elements<int32_t>()[i];
    for (int c = 0; c < 3 && index >= 0; ++c)
      picture.pixels[3 * i + c] = (picture.pixels[3 * i + c] + colour_of(index)[c]) / 2;
  }
  Canvas canvas(picture);
  Point legend;
  for (const Finding& finding : prediction.findings) {
    const Colour colour = colour_of(finding.index);
    const std::string text = fmt::format("{} {:.2f}", finding.label, finding.score);
    if (finding.index < 0) {
      canvas.outline(finding.points, colour);
    } else if (finding.box && !prediction.mask) {
      const auto [left, top, right, bottom] = *finding.box;
      canvas.outline({{left, top}, {right, top}, {right, bottom}, {left, bottom}}, colour);
      for (const Point point : finding.points) canvas.dot(point, colour, 2);
      canvas.caption({left, std::max(0.0, top - canvas.line_height())}, text, colour);
    } else {
      canvas.caption(legend, text, colour);
      legend.y += canvas.line_height();
    }
  }
  return picture;
}

}  // namespace ferrule::tasks
