#include "tasks/text_boxes.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ferrule::tasks {
namespace {

using Points = std::vector<Point>;

constexpr double kThinnest = 3;  ///< Of a region that counts as text, in cells of the map.
constexpr double kLineGap = 10;  ///< Boxes whose tops are closer, in pixels, are on one line.

double turn(Point from, Point a, Point b) { return (a.x - from.x) * (b.y - from.y) - (a.y - from.y) * (b.x - from.x); }

std::vector<uint8_t> binarize(const float* map, Extent extent, const TextBoxRules& rules) {
  const int64_t width = extent.width;
  std::vector<uint8_t> ink(width * extent.height);
  const auto threshold = static_cast<float>(rules.ink_threshold);
  for (int64_t y = 0; y < extent.height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      if (!(map[y * width + x] > threshold)) continue;
      const int64_t right = rules.dilates && x + 1 < width ? 1 : 0;
      const int64_t below = rules.dilates && y + 1 < extent.height ? width : 0;
      for (const int64_t step : {int64_t{0}, right, below, below + right}) ink[y * width + x + step] = 1;
    }
  }
  return ink;
}

/// Erases the region that touches a cell, also at corners, and returns both ends of each of its runs.
Points take_region(std::vector<uint8_t>& ink, Extent extent, int64_t start) {
  Points ends;
  for (std::vector<int64_t> seeds = {start}; !seeds.empty();) {
    const int64_t y = seeds.back() / extent.width;
    int64_t first = seeds.back() % extent.width;
    int64_t last = first;
    seeds.pop_back();
    uint8_t* row = &ink[y * extent.width];
    if (row[first] == 0) continue;
    while (first > 0 && row[first - 1] != 0) --first;
    while (last + 1 < extent.width && row[last + 1] != 0) ++last;
    std::fill(row + first, row + last + 1, 0);
    for (const int64_t x : {first, last}) ends.push_back({static_cast<double>(x), static_cast<double>(y)});
    for (const int64_t next : {y - 1, y + 1}) {
      if (next < 0 || next == extent.height) continue;
      const int64_t from = next * extent.width + std::max<int64_t>(first - 1, 0);
      for (int64_t i = from; i <= next * extent.width + std::min(last + 1, extent.width - 1); ++i) {
        if (ink[i] != 0 && (i == from || ink[i - 1] == 0)) seeds.push_back(i);
      }
    }
  }
  return ends;
}

/// Andrew's monotone chain.
Points convex_hull(Points points) {
  std::ranges::sort(points, [](Point a, Point b) { return a.x != b.x ? a.x < b.x : a.y < b.y; });
  Points hull;
  for (int half = 0; half < 2; ++half) {
    const size_t start = hull.size();
    for (const Point point : points) {
      while (hull.size() >= start + 2 && turn(hull[hull.size() - 2], hull.back(), point) <= 0) hull.pop_back();
      hull.push_back(point);
    }
    hull.pop_back();
    std::ranges::reverse(points);
  }
  return hull;
}

Quad clockwise(Quad quad) {
  std::ranges::stable_sort(quad, {}, &Point::x);
  if (quad[0].y > quad[1].y) std::swap(quad[0], quad[1]);
  if (quad[2].y > quad[3].y) std::swap(quad[2], quad[3]);
  return {quad[0], quad[2], quad[3], quad[1]};
}

/// The smallest rectangle around some points lies along an edge of their hull.
Quad smallest_rectangle(const Points& points) {
  const Points hull = convex_hull(points);
  Quad best;
  double least = HUGE_VAL;
  for (size_t i = 0; i < hull.size(); ++i) {
    const Point next = hull[(i + 1) % hull.size()];
    const double length = distance(hull[i], next);
    if (length == 0) continue;
    const Point axis{(next.x - hull[i].x) / length, (next.y - hull[i].y) / length};
    Point low{HUGE_VAL, HUGE_VAL};
    Point high{-HUGE_VAL, -HUGE_VAL};
    for (const Point point : hull) {
      const Point turned{point.x * axis.x + point.y * axis.y, point.y * axis.x - point.x * axis.y};
      low = {std::min(low.x, turned.x), std::min(low.y, turned.y)};
      high = {std::max(high.x, turned.x), std::max(high.y, turned.y)};
    }
    const double area = (high.x - low.x) * (high.y - low.y);
    if (area >= least) continue;
    least = area;
    best = {low, Point{high.x, low.y}, high, Point{low.x, high.y}};
    for (Point& p : best) p = {p.x * axis.x - p.y * axis.y, p.x * axis.y + p.y * axis.x};
  }
  return clockwise(best);
}

double shorter_side(const Quad& quad) { return std::min(distance(quad[0], quad[1]), distance(quad[0], quad[3])); }

/// Corners that are whole numbers but for rounding error stay those numbers.
Quad truncated(Quad quad) {
  for (Point& point : quad) point = {std::trunc(point.x + 1e-6), std::trunc(point.y + 1e-6)};
  return quad;
}

double mean_within(const float* map, Extent extent, const Quad& quad) {
  const auto [top, bottom] = std::minmax({quad[0].y, quad[1].y, quad[2].y, quad[3].y});
  double sum = 0;
  double count = 0;
  for (int64_t y = std::max<int64_t>(std::llrint(top), 0); y <= std::llrint(bottom) && y < extent.height; ++y) {
    double left = HUGE_VAL;
    double right = -HUGE_VAL;
    for (int i = 0; i < 4; ++i) {  // Where each edge lies within this row of cells.
      const Point a = quad[i];
      const Point b = quad[(i + 1) % 4];
      const auto row = static_cast<double>(y);
      if (row < std::min(a.y, b.y) || row > std::max(a.y, b.y)) continue;
      for (const double side : {-0.5, 0.5}) {
        const double along = a.y == b.y ? side + 0.5 : std::clamp((row + side - a.y) / (b.y - a.y), 0.0, 1.0);
        left = std::min(left, std::lerp(a.x, b.x, along));
        right = std::max(right, std::lerp(a.x, b.x, along));
      }
    }
    for (int64_t x = std::max<int64_t>(std::llrint(left), 0); x <= std::llrint(right) && x < extent.width; ++x) {
      sum += map[y * extent.width + x];
      ++count;
    }
  }
  return count > 0 ? sum / count : 0;
}

/// The outline at a distance around a box. Its round corners are whole points within a quarter cell of the true arc,
/// as in the polygon library that PP-OCR uses, since they decide the box to the pixel.
Points grow(const Quad& quad, double margin) {
  const double step = 2 * std::acos(1 - std::min(0.25 / margin, 0.25));
  const auto normal = [](Point a, Point b) { return std::atan2(a.x - b.x, b.y - a.y); };
  Points outline;
  for (int i = 0; i < 4; ++i) {
    const Point corner = quad[i];
    const double from = normal(quad[(i + 3) % 4], corner);
    const double angle = std::remainder(normal(corner, quad[(i + 1) % 4]) - from, 2 * std::numbers::pi);
    const int64_t steps = std::max<int64_t>(std::llround(std::abs(angle) / step), 1);
    for (int64_t k = 0; k <= steps; ++k) {
      const double direction = from + (k < steps ? static_cast<double>(k) * step : angle);
      outline.push_back(
          {std::round(corner.x + margin * std::cos(direction)), std::round(corner.y + margin * std::sin(direction))});
    }
  }
  return outline;
}

void sort_for_reading(std::vector<Quad>& boxes) {
  std::ranges::stable_sort(boxes, {}, [](const Quad& quad) { return quad[0].y; });
  for (auto first = boxes.begin(); first != boxes.end();) {
    auto last = first + 1;
    while (last != boxes.end() && (*last)[0].y - last[-1][0].y < kLineGap) ++last;
    std::ranges::stable_sort(first, last, {}, [](const Quad& quad) { return quad[0].x; });
    first = last;
  }
}

}  // namespace

double distance(Point a, Point b) { return std::hypot(a.x - b.x, a.y - b.y); }

std::vector<Quad> find_text_boxes(const float* map, Extent extent, Extent page, const TextBoxRules& rules) {
  const auto on_page = [](double place, int64_t from, int64_t to) {
    const auto size = static_cast<double>(to);
    return std::clamp(std::nearbyint(place / static_cast<double>(from) * size), 0.0, size - 1);
  };
  std::vector<uint8_t> ink = binarize(map, extent, rules);
  std::vector<Quad> boxes;
  for (int64_t start = 0; start < std::ssize(ink); ++start) {
    if (ink[start] == 0) continue;
    const Quad core = smallest_rectangle(take_region(ink, extent, start));
    if (shorter_side(core) < kThinnest || mean_within(map, extent, truncated(core)) < rules.box_threshold) continue;
    const double width = distance(core[0], core[1]);
    const double height = distance(core[0], core[3]);
    Quad box = smallest_rectangle(grow(truncated(core), rules.unclip * width * height / (2 * (width + height))));
    if (shorter_side(box) < kThinnest + 2) continue;
    for (Point& p : box) p = {on_page(p.x, extent.width, page.width), on_page(p.y, extent.height, page.height)};
    box = clockwise(box);
    if (shorter_side(box) >= kThinnest + 1) boxes.push_back(box);
  }
  sort_for_reading(boxes);
  return boxes;
}

}  // namespace ferrule::tasks
