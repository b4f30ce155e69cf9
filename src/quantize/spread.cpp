#include "quantize/spread.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "quantize/floats.h"

namespace ferrule {
namespace {

constexpr int kVectors = 4;
using Chunk = std::array<Floats, kVectors>;

/// The last chunk is filled up with zeros, which are in every range and are not counted.
template <class Visit>
void for_each_chunk(std::span<const float> values, const Visit& visit) {
  constexpr size_t kLength = sizeof(Chunk) / sizeof(float);
  for (size_t i = 0; i < values.size(); i += kLength) {
    Chunk chunk;
    if (i + kLength <= values.size()) {
      std::memcpy(chunk.data(), &values[i], sizeof chunk);
    } else {
      chunk = {};
      std::memcpy(chunk.data(), &values[i], values.subspan(i).size_bytes());
    }
    visit(chunk);
  }
}

Quantization between(double low, double high) {
  const double scale = high > low ? std::max((high - low) / 255, kLeastScale) : 1;
  return {{static_cast<float>(scale)}, {std::llround(-low / scale)}};
}

/// Of some values: their number, their sum and the sum of their squares.
struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;

  double squares_about(double point) const { return squares - point * (2 * sum - point * count); }
};

}  // namespace

void Spread::add(std::span<const float> values) {
  widen(values);
  if (!std::isfinite(high_)) return;
  // The margin keeps rounding from taking a value past the last bin.
  if (const double extent = std::max(-low_, high_) * 1.0001; extent >= std::ldexp(1.0, exponent_))
    reach(std::ilogb(extent) + 1);
  count(values);
}

void Spread::expect_finite() const { expect(std::isfinite(high_), "the model computes {} from this sample", high_); }

void Spread::widen(std::span<const float> values) {
  Floats low = {};
  Floats high = {};
  Floats zero = {};  // Unless a value is not finite.
  for_each_chunk(values, [&](const Chunk& c) {
    low = lesser(low, lesser(lesser(c[0], c[1]), lesser(c[2], c[3])));
    high = greater(high, greater(greater(c[0], c[1]), greater(c[2], c[3])));
    zero += (c[0] * 0 + c[1] * 0) + (c[2] * 0 + c[3] * 0);
  });
  for (int lane = 0; lane < kLanes; ++lane) {
    if (zero[lane] != 0) {
      high_ = *std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
      return;
    }
    low_ = std::min(low_, float{low[lane]});
    high_ = std::max(high_, float{high[lane]});
  }
}

void Spread::reach(int exponent) {
  std::vector<int64_t> merged(counts_.size());
  const int shift = std::min(exponent - exponent_, 31);
  for (int bin = -kSide; bin < kSide; ++bin) merged[kSide + (bin >> shift)] += counts_[kSide + bin];
  counts_ = std::move(merged);
  exponent_ = exponent;
}

void Spread::count(std::span<const float> values) {
  const float per_unit = std::ldexp(float{kSide}, -exponent_);
  for_each_chunk(values, [per_unit, counts = counts_.data()](const Chunk& chunk) {
#pragma GCC unroll kVectors
    for (int i = 0; i < kVectors; ++i) {
      // Zero is exact in every range. It goes to spare bins in turn, since a branch or one bin would be a bottleneck.
      const Integers spare = Integers{0, 1, 2, 3} + (2 * kSide + kLanes * i);
      const Integers bins = chunk[i] != 0 ? __builtin_convertvector(chunk[i] * per_unit + kSide, Integers) : spare;
#pragma GCC unroll kLanes
      for (int lane = 0; lane < kLanes; ++lane) ++counts[static_cast<uint32_t>(bins[lane])];
    }
  });
}

Quantization Spread::whole() const { return between(low_, high_); }

Quantization Spread::best() const {
  const double width = std::ldexp(1.0 / kSide, exponent_);
  std::vector<Moments> below(2 * kSide + 1);
  for (int bin = 0; bin < 2 * kSide; ++bin) {
    const double value = std::clamp<double>((bin - kSide + 0.5) * width, low_, high_);
    const auto count = static_cast<double>(counts_[bin]);
    below[bin + 1] = {below[bin].count + count, below[bin].sum + count * value,
                      below[bin].squares + count * value * value};
  }
  const auto squares_below = [&](double end, double point) {
    return below[std::llround(std::clamp(end / width + kSide, 0.0, 2.0 * kSide))].squares_about(point);
  };
  const auto squared_error = [&](const Quantization& range) {
    const double step = range.scales[0];
    const double low = -static_cast<double>(range.zero_points[0]) * step;
    const double high = low + 255 * step;
    return squares_below(low, low) + (squares_below(HUGE_VAL, high) - squares_below(high, high)) +
           below.back().count * step * step / 12;
  };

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

}  // namespace ferrule
