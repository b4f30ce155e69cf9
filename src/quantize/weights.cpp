#include "quantize/weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/weight_store.h"
#include "quantize/floats.h"

namespace ferrule {
namespace {

/// The weights that share a scale, with an output channel in each lane.
using Group = std::vector<Floats>;

Floats nearest(Floats steps, float limit) {
  constexpr float kWhole = 0x1.8p23F;  // Floats of this size have no fraction.
  return greater(lesser(steps, Floats{} + limit), Floats{} - limit) + kWhole - kWhole;
}

/// The scales with the least squared error, of a few that cut off more and more of the largest weights.
Floats choose_scales(const Group& group, float limit, Floats floors) {
  Floats largest = {};
  for (const Floats weights : group) largest = greater(largest, greater(weights, -weights));
  const Floats whole = greater(largest / limit, floors);
  Floats chosen = whole;
  Floats least = Floats{} + HUGE_VALF;
  for (const float share : {1.0F, 0.98F, 0.95F, 0.9F, 0.85F}) {
    const Floats scales = greater(largest * share / limit, floors);
    const Floats per_unit = 1 / scales;
    Floats error = {};
    for (const Floats weights : group) {
      const Floats miss = nearest(weights * per_unit, limit) - weights * per_unit;
      error += miss * miss;
    }
    error *= scales / whole * (scales / whole);
    chosen = error < least ? scales : chosen;
    least = lesser(error, least);
  }
  return chosen;
}

/// Rounds groups, and adds up their squares and those of their errors.
struct Rounder {
  float limit;
  double error = 0;
  double size = 0;

  /// Turns the weights into whole steps, and returns the scales.
  Floats round(Group& group, Floats floors) {
    const Floats scales = choose_scales(group, limit, floors);
    Floats misses = {};
    Floats squares = {};
    for (Floats& weights : group) {
      const Floats steps = weights / scales;
      weights = nearest(steps, limit);
      misses += (weights - steps) * (weights - steps);
      squares += steps * steps;
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      const double scale = scales[lane];
      error += scale * scale * misses[lane];
      size += scale * scale * squares[lane];
    }
    expect(std::isfinite(size), "the weights are not all finite");
    return scales;
  }
};

/// A constant where it lies, which may be transposed and unaligned.
class Stored {
 public:
  Stored(Value weights, int output_axis) {
    Sizes shape = to_sizes(weights.shape());
    plan::Layout layout;
    std::tie(tensor_, layout) = cpu::locate(weights);
    const Sizes strides = *strides_for(layout, shape);
    output_step_ = strides[output_axis];
    shape[output_axis] = 1;
    offsets_ = offsets(shape, strides);
    start_ = tensor_.data() + layout.offset * sizeof(float);
  }

  int64_t depth() const { return std::ssize(offsets_); }

  /// Fills `lanes` of a group, from the weight `start` of the channel `first` on. The other lanes are zero.
  void read(int64_t first, int64_t lanes, int64_t start, Group& group) const {
    const std::byte* channel = start_ + first * output_step_ * sizeof(float);
    const int64_t* offset = &offsets_[start];
    for (Floats& weights : group) {
      const auto at = [&](int lane) {
        float weight = 0;
        if (lane < lanes)
          std::memcpy(&weight, channel + (*offset + lane * output_step_) * sizeof weight, sizeof weight);
        return weight;
      };
      weights = Floats{at(0), at(1), at(2), at(3)};
      ++offset;
    }
  }

 private:
  Tensor tensor_;
  const std::byte* start_;
  int64_t output_step_;
  Sizes offsets_;  ///< Of the weights of the first channel.
};

}  // namespace

QuantizedWeights quantize_weights(Value weights, int output_axis, DType to, int64_t block,
                                  std::span<const double> floors) {
  const Stored stored(weights, output_axis);
  const Tensor codes(to, to_sizes(weights.shape()));
  const int64_t outputs = codes.shape()[output_axis];
  const int64_t depth = stored.depth();
  const int64_t output_step = output_axis == 0 ? depth : 1;
  const int64_t depth_step = output_axis == 0 ? 1 : outputs;
  const int64_t length = block > 0 ? block : depth;
  const Tensor scales(DType::f32, block > 0 ? Sizes{ceil_div(depth, block), outputs} : Sizes{outputs});
  float* next_scale = scales.elements<float>().data();
  const int mask = (1 << bits_of(to)) - 1;
  Rounder rounder = {static_cast<float>(highest_of(to))};
  Group group;
  for (int64_t start = 0; start < depth; start += length) {
    group.resize(std::min(length, depth - start));
    for (int64_t first = 0; first < outputs; first += kLanes) {
      const int64_t lanes = std::min<int64_t>(kLanes, outputs - first);
      Floats least = Floats{} + static_cast<float>(kLeastScale);
      for (int lane = 0; lane < lanes && !floors.empty(); ++lane)
        least[lane] = static_cast<float>(std::max(kLeastScale, floors[first + lane]));
      stored.read(first, lanes, start, group);
      const Floats chosen = rounder.round(group, least);
      for (int lane = 0; lane < lanes; ++lane) *next_scale++ = chosen[lane];
      uint8_t* row = codes.elements<uint8_t>().data() + first * output_step + start * depth_step;
      for (const Floats steps : group) {
        const Integers whole = __builtin_convertvector(steps, Integers) & mask;
#pragma GCC unroll kLanes
        for (int lane = 0; lane < kLanes; ++lane) {
          if (lane < lanes) row[lane * output_step] = whole[lane];
        }
        row += depth_step;
      }
    }
  }
  return {codes,
          scales,
          {block > 0 ? 1 - output_axis : output_axis, block},
          rounder.size > 0 ? std::sqrt(rounder.error / rounder.size) : 0};
}

}  // namespace ferrule
