#include "ops/roi.h"

#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/elementwise.h"

namespace ferrule {
namespace {

constexpr int64_t kMostSamples = 1024;
constexpr float kFarthest = 1e15F;

using Cell = RoiPool::Cell;

// Positions are computed in float32, as the formats' runtimes do, so that they round alike.

std::vector<Cell> whole_pixel_cells(float start, float end, int64_t count, int64_t size) {
  start = std::round(start);
  const float width = std::max(std::round(end) - start + 1, 1.0F) / static_cast<float>(count);
  const auto inside = [&](float place) { return std::clamp<int64_t>(std::llround(place + start), 0, size); };
  std::vector<Cell> cells(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t stop = inside(std::ceil(static_cast<float>(i + 1) * width));
    for (int64_t at = inside(std::floor(static_cast<float>(i) * width)); at < stop; ++at)
      cells[i].taps.emplace_back(at, 1);
  }
  return cells;
}

std::vector<Cell> aligned_cells(const RoiPool& op, float start, float end, int64_t count, int64_t size) {
  if (op.half_pixel) std::tie(start, end) = std::pair(start - 0.5F, end - 0.5F);
  const float width = (op.half_pixel ? end - start : std::max(end - start, 1.0F)) / static_cast<float>(count);
  const int64_t points = op.samples > 0 ? op.samples : std::llround(std::ceil(width));
  const auto limit = static_cast<float>(size);
  std::vector<Cell> cells(count);
  for (int64_t i = 0; i < count && points > 0 && size > 0; ++i) {
    Cell& cell = cells[i];
    const float origin = start + static_cast<float>(i) * width;
    // A huge region has many points, about a pixel apart, but only those near the picture are visited.
    const float spacing = width / static_cast<float>(points);
    const int64_t first = points > kMostSamples ? std::max<int64_t>(std::llround(-origin / spacing) - 4, 0) : 0;
    for (int64_t j = first; j < std::min(points, first + kMostSamples + 2 * size); ++j) {
      float at = origin + (static_cast<float>(j) + 0.5F) * width / static_cast<float>(points);
      if (at < -1 || at > limit) continue;
      at = std::clamp(at, 0.0F, limit - 1);
      const int64_t below = std::min(static_cast<int64_t>(at), size - 1);
      const double fraction = at - static_cast<float>(below);
      cell.taps.insert(cell.taps.end(), {{below, 1 - fraction}, {std::min(below + 1, size - 1), fraction}});
    }
    cell.points = static_cast<double>(points);
    cell.has_outside = std::ssize(cell.taps) < 2 * points;
  }
  return cells;
}

double pool_cell(bool takes_mean, std::span<const double> pixels, int64_t plane, const Sizes& strides, const Cell& row,
                 const Cell& column) {
  if (row.taps.empty() || column.taps.empty()) return 0;
  double total = takes_mean || row.has_outside || column.has_outside ? 0 : -HUGE_VAL;
  for (const auto& [y, y_weight] : row.taps) {
    for (const auto& [x, x_weight] : column.taps) {
      const double term = pixels[plane + y * strides[2] + x * strides[3]] * y_weight * x_weight;
      total = takes_mean ? total + term : std::max(total, term);
    }
  }
  return takes_mean ? total / (row.points * column.points) : total;
}

}  // namespace

Type RoiPool::infer(Builder& b, const Values& in) const {
  expect_float(in[0]);
  const std::string complaint =
      fmt::format("cannot pool the regions {} of the images {} of {}", in[1].type(), in[2].type(), in[0].type());
  expect(in[0].rank() == 4 && in[1].rank() == 2 && in[2].rank() == 1, "{}", complaint);
  b.require_equal(in[1].dim(1), 4, complaint);
  b.require_equal(in[1].dim(0), in[2].dim(0), complaint);
  expect(rows > 0 && columns > 0, "cannot pool to {} by {} cells", rows, columns);
  expect(samples <= kMostSamples, "the sampling ratio {} is over the limit of {}", samples, kMostSamples);
  if (channels_last) return {in[0].dtype(), {in[1].dim(0), rows, columns, in[0].dim(3)}};
  return {in[0].dtype(), {in[1].dim(0), in[0].dim(1), rows, columns}};
}

std::vector<Cell> RoiPool::cells(float start, float end, int64_t count, int64_t size) const {
  start *= static_cast<float>(scale);
  end *= static_cast<float>(scale);
  expect(std::abs(start) < kFarthest && std::abs(end) < kFarthest, "a region runs from {} to {}", start, end);
  return kind == Kind::max ? whole_pixel_cells(start, end, count, size) : aligned_cells(*this, start, end, count, size);
}

int64_t RoiPool::checked_image(int64_t image, int64_t batch) {
  expect(image >= 0 && image < batch, "there is no image {} in a batch of {}", image, batch);
  return image;
}

void RoiPool::eval(Eval& e) const {
  if (e.output().size() == 0) return;
  const Axes order = channels_last ? Axes{0, 3, 1, 2} : Axes{0, 1, 2, 3};
  const Sizes shape = permute(e.input(0).shape(), order);
  const Sizes strides = permute(dense_strides(e.input(0).shape()), order);
  const Sizes out_strides = permute(dense_strides(e.output().shape()), order);
  const std::vector<double> x = widen<double>(e.input(0));
  const std::vector<double> corners = widen<double>(e.input(1));
  const Sizes images = widen<int64_t>(e.input(2));
  std::vector<double> results(e.output().size());
  for (int64_t region = 0; region < std::ssize(images); ++region) {
    const int64_t picture = checked_image(images[region], shape[0]) * strides[0];
    const auto corner = [&](int i) { return static_cast<float>(corners[4 * region + i]); };
    const std::vector<Cell> down = cells(corner(1), corner(3), rows, shape[2]);
    const std::vector<Cell> across = cells(corner(0), corner(2), columns, shape[3]);
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      for (int64_t cell = 0; cell < rows * columns; ++cell) {
        results[region * out_strides[0] + channel * out_strides[1] + cell * out_strides[3]] =
            pool_cell(kind == Kind::align_mean, x, picture + channel * strides[1], strides, down[cell / columns],
                      across[cell % columns]);
      }
    }
  }
  narrow(results, e.output());
}

}  // namespace ferrule
