#include "pictures/resample.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace ferrule {
namespace {

// Both libraries weigh in fixed point, with this many bits after it.
constexpr int kPillowBits = 22;
constexpr int kOpenCvBits = 11;

double cubic(double x, double a) {
  x = std::abs(x);
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double weight_at(PictureFilter filter, double x) {
  if (filter == PictureFilter::bicubic) return cubic(x, -0.5);
  if (filter == PictureFilter::opencv_cubic) return cubic(x, -0.75);
  if (filter == PictureFilter::lanczos) return std::abs(x) < 3 ? sinc(x) * sinc(x / 3) : 0;
  return std::max(0.0, 1 - std::abs(x));
}

int radius_of(PictureFilter filter) {
  if (filter == PictureFilter::lanczos) return 3;
  return filter == PictureFilter::bicubic || filter == PictureFilter::opencv_cubic ? 2 : 1;
}

/// For each wanted place on an axis, `count` places of the source with their weights.
struct Taps {
  struct Tap {
    int32_t source, weight;
  };
  int64_t count;
  std::vector<Tap> list;
};

Taps pillow_taps(int64_t source, ResampledAxis axis, PictureFilter filter) {
  const double scale = static_cast<double>(source) / static_cast<double>(axis.size);
  const double widening = std::max(scale, 1.0);
  const double support = radius_of(filter) * widening;
  Taps taps{std::min(source, 2 * static_cast<int64_t>(std::ceil(support)) + 1)};
  std::vector<double> weights(taps.count);
  for (int64_t i = axis.first; i < axis.last; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale;
    const int64_t first = std::max<int64_t>(std::llround(centre - support), 0);
    const int64_t last = std::min<int64_t>(std::llround(centre + support), source);
    for (int64_t k = 0; k < taps.count; ++k) {
      weights[k] = first + k < last ? weight_at(filter, (static_cast<double>(first + k) - centre + 0.5) / widening) : 0;
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (int64_t k = 0; k < taps.count; ++k) {
      taps.list.push_back({static_cast<int32_t>(std::min(first + k, source - 1)),
                           static_cast<int32_t>(std::lround(weights[k] / sum * (1 << kPillowBits)))});
    }
  }
  return taps;
}

Taps opencv_taps(int64_t source, ResampledAxis axis, PictureFilter filter) {
  const double scale = 1 / (static_cast<double>(axis.size) / static_cast<double>(source));
  const int radius = radius_of(filter);
  Taps taps{int64_t{2} * radius};
  for (int64_t i = axis.first; i < axis.last; ++i) {
    const auto centre = static_cast<float>((static_cast<double>(i) + 0.5) * scale - 0.5);
    const float whole = std::floor(centre);
    for (int k = 1 - radius; k <= radius; ++k) {
      const auto weight = static_cast<float>(weight_at(filter, double{centre - whole} - k));
      taps.list.push_back({static_cast<int32_t>(std::clamp<int64_t>(static_cast<int64_t>(whole) + k, 0, source - 1)),
                           static_cast<int32_t>(std::lrint(weight * (1 << kOpenCvBits)))});
    }
  }
  return taps;
}

uint8_t to_byte(int32_t sum) { return std::clamp((sum + (1 << (kPillowBits - 1))) >> kPillowBits, 0, 255); }

void resample_row(const uint8_t* row, const Taps& taps, bool rounds, std::vector<int32_t>& result) {
  const Taps::Tap* tap = taps.list.data();
  const int64_t count = taps.count;
  for (int32_t *to = result.data(), *end = to + result.size(); to < end; to += 3, tap += count) {
    int32_t red = 0;
    int32_t green = 0;
    int32_t blue = 0;
    const auto add = [&](const uint8_t* pixel, int32_t weight) {
      red += pixel[0] * weight;
      green += pixel[1] * weight;
      blue += pixel[2] * weight;
    };
    // Away from the edges the pixels are adjacent, and need not be looked up.
    int64_t k = 0;
    if (tap[count - 1].source - tap->source == count - 1) {
      for (const uint8_t* pixel = row + int64_t{3} * tap->source; k + 4 <= count; k += 4, pixel += 12) {
        add(pixel, tap[k].weight);
        add(pixel + 3, tap[k + 1].weight);
        add(pixel + 6, tap[k + 2].weight);
        add(pixel + 9, tap[k + 3].weight);
      }
    }
    for (; k < count; ++k) add(row + int64_t{3} * tap[k].source, tap[k].weight);
    to[0] = red;
    to[1] = green;
    to[2] = blue;
  }
  if (rounds) std::ranges::transform(result, result.begin(), to_byte);
}

void across_then_down(const Picture& picture, ResampledAxis columns, ResampledAxis rows, PictureFilter filter,
                      const std::function<void(int64_t, const uint8_t*)>& take) {
  const bool is_pillow = filter < PictureFilter::opencv_linear;
  const auto taps_of = is_pillow ? pillow_taps : opencv_taps;
  const Taps across = taps_of(picture.width, columns, filter);
  const Taps down = taps_of(picture.height, rows, filter);
  const size_t length = 3 * (columns.last - columns.first);

  // The source rows that an output row reads are adjacent, so a ring holds them all, each resampled once.
  struct Row {
    int64_t source = -1;
    std::vector<int32_t> values;
  };
  std::vector<Row> ring(std::min<int64_t>(down.count, 1024), {-1, std::vector<int32_t>(length)});
  std::vector<int32_t> sums(length);
  std::vector<uint8_t> bytes(length);
  const Taps::Tap* tap = down.list.data();
  for (int64_t y = rows.first; y < rows.last; ++y) {
    std::ranges::fill(sums, 0);
    for (int64_t k = 0; k < down.count; ++k, ++tap) {
      Row& row = ring[tap->source % ring.size()];
      if (row.source != tap->source) resample_row(picture.at(0, tap->source), across, is_pillow, row.values);
      row.source = tap->source;
      const int32_t weight = tap->weight;
      if (filter == PictureFilter::opencv_linear) {
        // OpenCV multiplies in 16 bits here, and keeps two bits after the point.
        for (size_t i = 0; i < length; ++i) sums[i] += ((row.values[i] >> 4) * weight) >> 16 << (kPillowBits - 2);
      } else {
        for (size_t i = 0; i < length; ++i) sums[i] += row.values[i] * weight;
      }
    }
    std::ranges::transform(sums, bytes.begin(), to_byte);
    take(y, bytes.data());
  }
}

/// Reads a picture between its pixels, as OpenCV's bicubic filter does with a replicated border.
class CubicSampler {
 public:
  explicit CubicSampler(const Picture& picture) : picture_(picture) {
    for (int step = 0; step < kSteps; ++step) {
      for (int i = 0; i < 4; ++i)
        weights_[step][i] = static_cast<float>(cubic(static_cast<double>(step) / kSteps + 1 - i, -0.75));
    }
    for (int level = 0; level < 256; ++level) levels_[level] = static_cast<float>(level);
  }

  void read(Point place, uint8_t* result) const {
    const Nearby across = near(place.x, picture_.width);
    const Nearby down = near(place.y, picture_.height);
    float red = 0;
    float green = 0;
    float blue = 0;
    for (int j = 0; j < 4; ++j) {
      const uint8_t* row = picture_.at(0, down.pixels[j]);
      const auto along_row = [&](int channel) {
        const auto term = [&](int i) { return across.weights[i] * levels_[row[3 * across.pixels[i] + channel]]; };
        return (term(0) + term(1)) + (term(2) + term(3));
      };
      red += down.weights[j] * along_row(0);
      green += down.weights[j] * along_row(1);
      blue += down.weights[j] * along_row(2);
    }
    for (const float sum : {red, green, blue}) *result++ = std::clamp<int64_t>(std::lrint(sum), 0, 255);
  }

 private:
  static constexpr int kSteps = 32;  ///< OpenCV rounds places to this fraction of a pixel.

  /// The four pixels around a place on an axis, and their weights.
  struct Nearby {
    std::array<int64_t, 4> pixels;
    const float* weights;
  };

  Nearby near(double place, int64_t size) const {
    const int64_t steps = std::llrint((place > -2 ? std::min(place, 1e9) : -2) * kSteps);
    const auto pixel = [&](int offset) { return std::clamp<int64_t>((steps >> 5) + offset, 0, size - 1); };
    return {{pixel(-1), pixel(0), pixel(1), pixel(2)}, weights_[steps & (kSteps - 1)]};
  }

  const Picture& picture_;
  float weights_[kSteps][4];
  float levels_[256];  ///< Looking a byte up is quicker than converting it.
};

}  // namespace

void resample(const Picture& picture, ResampledAxis columns, ResampledAxis rows, PictureFilter filter,
              const std::function<void(int64_t, const uint8_t*)>& take) {
  // Pillow rounds between its passes, so their order shows. It starts downward if that axis shrinks much more.
  const int64_t rows_lost = picture.height - rows.size;
  if (filter >= PictureFilter::opencv_linear || rows_lost <= std::max<int64_t>(0, 2 * (picture.width - columns.size)))
    return across_then_down(picture, columns, rows, filter, take);
  const Taps across = pillow_taps(picture.width, columns, filter);
  std::vector<int32_t> values(3 * (columns.last - columns.first));
  std::vector<uint8_t> bytes(values.size());
  across_then_down(picture, {picture.width, 0, picture.width}, rows, filter, [&](int64_t y, const uint8_t* row) {
    resample_row(row, across, true, values);
    std::ranges::copy(values, bytes.begin());
    take(y, bytes.data());
  });
}

Picture rectify(const Picture& picture, const Quad& quad, Extent extent) {
  // The projection from the unit square is (a + u * across + v * down) / (1 + g * u + h * v).
  const auto& [a, b, c, d] = quad;
  const Point skew{a.x - b.x + c.x - d.x, a.y - b.y + c.y - d.y};
  const double area = (b.x - c.x) * (d.y - c.y) - (d.x - c.x) * (b.y - c.y);
  const double g = area == 0 ? 0 : (skew.x * (d.y - c.y) - (d.x - c.x) * skew.y) / area;
  const double h = area == 0 ? 0 : ((b.x - c.x) * skew.y - skew.x * (b.y - c.y)) / area;
  const Point across{b.x - a.x + g * b.x, b.y - a.y + g * b.y};
  const Point down{d.x - a.x + h * d.x, d.y - a.y + h * d.y};

  const CubicSampler sampler(picture);
  Picture result(extent);
  for (int64_t y = 0; y < extent.height; ++y) {
    for (int64_t x = 0; x < extent.width; ++x) {
      const double u = static_cast<double>(x) / static_cast<double>(extent.width);
      const double v = static_cast<double>(y) / static_cast<double>(extent.height);
      const double scale = 1 + g * u + h * v;
      sampler.read({(a.x + u * across.x + v * down.x) / scale, (a.y + u * across.y + v * down.y) / scale},
                   result.at(x, y));
    }
  }
  return result;
}

}  // namespace ferrule
