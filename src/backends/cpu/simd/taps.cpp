// Lists the taps that sample a picture at some points, in loops over the points that the compiler vectorises.
#include <algorithm>

#include "backends/cpu/simd/layers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/taps.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kPoints = TapOfPoints::kPoints;

HWY_INLINE hn::Mask<Floats> rounds_up(Filter::Rounding rounding, Vec below, Vec fraction) {
  using enum Filter::Rounding;
  if (rounding == floor || rounding == ceil) return fraction > splat(rounding == ceil ? 0 : 2);
  const Vec half = below * splat(0.5F);
  const auto tie_goes_up = rounding == half_even ? hn::Floor(half) < half : zero() < splat(rounding == half_up ? 1 : 0);
  return hn::Or(fraction > splat(0.5F), hn::And(fraction == splat(0.5F), tie_goes_up));
}

HWY_INLINE Vec cubic(Vec d, float a) {
  const Vec near = (splat(a + 2) * d - splat(a + 3)) * d * d + splat(1);
  return hn::IfThenElse(d < splat(1), near, splat(a) * (d - splat(1)) * (d - splat(2)) * (d - splat(2)));
}

int64_t folded(int64_t position, int64_t size, Border border) {
  const int64_t period =
      border == Border::wrap ? size : std::max<int64_t>(2 * size - (border == Border::reflect ? 2 : 0), 1);
  const int64_t phase = position - floor_div(position, period) * period;
  return phase < size ? phase : period - phase - (border == Border::symmetric ? 1 : 0);
}

}  // namespace

int64_t extend_taps(const SampledAxis& axis, const float* coordinates, int64_t made, TapOfPoints* taps) {
  const auto& [filter, border, size, stride] = axis;
  const int each = filter.kind == Filter::Kind::nearest ? 1 : 2 * filter.radius();
  float belows[kPoints];
  float fractions[kPoints];
  for (int64_t i = 0; i < kPoints; i += kLanes) {
    const Vec at = clamp(load(coordinates + i), splat(-Dim::kLimit), splat(Dim::kLimit));
    const Vec below = hn::IfThenZeroElse(hn::IsNaN(at), hn::Floor(at));
    store(each == 1 ? below + hn::IfThenElseZero(rounds_up(filter.rounding, below, at - below), splat(1)) : below,
          belows + i);
    store(at - below, fractions + i);
  }
  for (int tap = each; tap-- > 0;) {  // The first goes last, since it takes the place of those that were made.
    const int step = each == 1 ? 0 : tap + 1 - each / 2;
    TapOfPoints own;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (int64_t i = 0; i < kPoints; i += kLanes) {
      const Vec fraction = load(fractions + i);
      const Vec linear = tap == 0 ? splat(1) - fraction : fraction;
      const Vec distance = hn::Abs(fraction - splat(static_cast<float>(step)));
      store(each == 1   ? splat(1)
            : each == 2 ? linear
                        : cubic(distance, static_cast<float>(filter.cubic_a)),
            &own.weights[i]);
    }
    const float outside = border ? 1 : 0;
    for (int64_t i = 0, last = size - 1, pitch = stride; i < kPoints; ++i) {
      const int64_t position = static_cast<int64_t>(belows[i]) + step;
      const int64_t nearest = std::min(std::max<int64_t>(position, 0), last);
      own.offsets[i] = nearest * pitch;
      own.weights[i] *= nearest == position ? 1 : outside;
    }
    for (int64_t i = 0; i < kPoints && border && *border != Border::edge; ++i) {
      const int64_t position = static_cast<int64_t>(belows[i]) + step;
      if (position < 0 || position >= size) own.offsets[i] = folded(position, size, *border) * stride;
    }
    for (int64_t j = 0; j < made; ++j) {
      TapOfPoints& to = taps[tap * made + j];
      for (int64_t i = 0; i < kPoints; ++i) to.offsets[i] = taps[j].offsets[i] + own.offsets[i];
      for (int64_t i = 0; i < kPoints; ++i) to.weights[i] = taps[j].weights[i] * own.weights[i];
    }
  }
  return made * each;
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(int64_t, extend_taps,
                 (const SampledAxis& axis, const float* coordinates, int64_t made, TapOfPoints* taps),
                 (axis, coordinates, made, taps))

}  // namespace ferrule::cpu::simd
#endif
