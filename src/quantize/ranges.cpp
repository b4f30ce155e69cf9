#include "quantize/ranges.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/elements.h"

namespace ferrule {
namespace {

constexpr double kLeastScale = 1e-18;  // The product of two such is still a normal float.

/// Quicker than the library's call, for numbers that are well within the range of int32.
double nearest(double x) { return x + 0x1.8p52 - 0x1.8p52; }

double rounding_error(std::span<const double> values, double scale, double limit) {
  double error = 0;
  for (const double value : values) {
    const double miss = nearest(std::clamp(value / scale, -limit, limit)) * scale - value;
    error += miss * miss;
  }
  return error;
}

}  // namespace

void Spread::widen(std::span<const float> values) {
  // As integers, floats that have one sign are in order, with those that are not finite beyond the rest.
  int32_t highest = std::bit_cast<int32_t>(high_);
  uint32_t lowest = std::bit_cast<uint32_t>(-std::abs(low_));
  for (const float value : values) {
    highest = std::max(highest, std::bit_cast<int32_t>(value));
    lowest = std::max(lowest, std::bit_cast<uint32_t>(value));
  }
  std::tie(low_, high_) = std::tuple(std::bit_cast<float>(lowest) + 0.0F, std::bit_cast<float>(highest));
  for (const float end : {low_, high_}) expect(std::isfinite(end), "the model computes {} from this sample", end);
}

void Spread::count(std::span<const float> values) {
  const double per_unit = high_ > low_ ? kBins / (static_cast<double>(high_) - low_) : 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto bin = static_cast<int64_t>((values[i] - static_cast<double>(low_)) * per_unit);
    // Zero is exact in every range. It goes to spare bins in turn, since a branch or one bin would be a bottleneck.
    const std::array<size_t, 2> choices = {kBins + i % kSpareBins, std::min<size_t>(bin, kBins - 1)};
    ++counts_[choices[values[i] != 0 ? 1 : 0]];
  }
}

Quantization Spread::between(double low, double high) {
  const double scale = high > low ? std::max((high - low) / 255, kLeastScale) : 1;
  return {{static_cast<float>(scale)}, {std::llround(-low / scale)}};
}

double Spread::squared_error(const Quantization& range) const {
  const double step = range.scales[0];
  const double low = -static_cast<double>(range.zero_points[0]) * step;
  double error = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    const double value = low_ + (bin + 0.5) * (static_cast<double>(high_) - low_) / kBins;
    const double cut = value - std::clamp(value, low, low + 255 * step);
    error += static_cast<double>(counts_[bin]) * (cut * cut + step * step / 12);
  }
  return error;
}

Quantization Spread::best() const {
  // Each end in turn moves to where the error is least.
  std::array<double, 2> ends = {low_, high_};
  double least = squared_error(whole());
  for (int turn = 0; turn < 4; ++turn) {
    std::array<double, 2> tried = ends;
    const double farthest = turn % 2 == 0 ? low_ : high_;
    for (int percent = 100; percent > 2 && farthest != 0; --percent) {
      tried[turn % 2] = farthest * percent / 100;
      if (const double error = squared_error(between(tried[0], tried[1])); error < least)
        std::tie(least, ends) = std::tuple(error, tried);
    }
  }
  return between(ends[0], ends[1]);
}

QuantizedWeights quantize_weights(const Tensor& weights, int output_axis, DType to, int64_t block,
                                  std::span<const double> floors) {
  std::vector<double> values = widen<double>(weights);
  const int64_t outputs = weights.shape()[output_axis];
  const int64_t depth = weights.size() / outputs;
  const auto [output_step, depth_step] =
      output_axis == 0 ? std::pair(depth, int64_t{1}) : std::pair(int64_t{1}, outputs);
  const int64_t length = block > 0 ? block : depth;
  const double limit = highest_of(to);
  std::vector<double> scales(ceil_div(depth, length) * outputs);
  std::vector<double> group;
  double error = 0;
  double size = 0;
  for (int64_t i = 0; i < std::ssize(scales); ++i) {
    const int64_t start = i / outputs * length;
    double* first = &values[i % outputs * output_step + start * depth_step];
    group.resize(std::min(length, depth - start));
    double largest = 0;
    for (int64_t k = 0; k < std::ssize(group); ++k) {
      group[k] = first[k * depth_step];
      largest = std::max(largest, std::abs(group[k]));
      size += group[k] * group[k];
    }
    expect(std::isfinite(size), "the weights are not all finite");
    double least = std::numeric_limits<double>::infinity();
    for (const double share : {1.0, 0.98, 0.95, 0.9, 0.85}) {
      const double scale = static_cast<float>(
          std::max({largest * share / limit, kLeastScale, floors.empty() ? 0 : floors[i % outputs]}));
      if (const double miss = rounding_error(group, scale, limit); miss < least)
        std::tie(least, scales[i]) = std::tuple(miss, scale);
    }
    error += least;
    for (int64_t k = 0; k < std::ssize(group); ++k)
      first[k * depth_step] = nearest(std::clamp(group[k] / scales[i], -limit, limit));
  }
  const Sizes scale_shape = block > 0 ? Sizes{ceil_div(depth, block), outputs} : Sizes{outputs};
  return {make_tensor(to, weights.shape(), values),
          make_tensor(DType::f32, scale_shape, scales),
          {block > 0 ? 1 - output_axis : output_axis, block},
          size > 0 ? std::sqrt(error / size) : 0};
}

}  // namespace ferrule
