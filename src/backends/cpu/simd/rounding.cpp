// Rounds floats to 16-bit integers whose dot products cannot overflow. Each run of a row is scaled so that its length,
// as a vector, is under 2^15, and each run of a column so that its length is under 2^16. By the Cauchy-Schwarz
// inequality their dot product is then under 2^31, whatever the data, so no calibration is needed.
#include <algorithm>
#include <limits>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/rounding.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

// Rounding adds at most √512 / 2 to a length, and with a tilt √512.
constexpr float kRowLength = 32740;
constexpr float kColumnLength = 65480;
constexpr float kLargest = 32760;
constexpr float kTiniest = std::numeric_limits<float>::denorm_min();

/// Adding this leaves the nearest whole number in a float's low bits.
constexpr float kRounder = 0x1.8p23F;

constexpr hn::Repartition<int16_t, Floats> kShorts;

HWY_INLINE Vec pack(Vec first, Vec second) {
  return hn::BitCast(kFloats, hn::ConcatEven(kShorts, hn::BitCast(kShorts, second), hn::BitCast(kShorts, first)));
}

/// `round(x)` must give x over the step, plus `kRounder`.
template <class Round>
HWY_INLINE void round_run(const float* x, int64_t count, float* out, const Round& round) {
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes)
    store(pack(round(load(x + i)), round(load(x + i + kLanes))), out + i / 2);
  if (const int64_t rest = count - i; rest > 0) {
    const Vec first = Part(std::min(rest, kLanes)).load(x + i);
    const Vec second = Part(std::max<int64_t>(rest - kLanes, 0)).load(x + i + kLanes);
    Part((rest + 1) / 2).store(pack(round(first), round(second)), out + i / 2);
  }
}

/// For a run whose squares overflow or vanish. It returns the step, which is NaN if any element is not finite.
HWY_NOINLINE float round_extreme_run(const float* x, int64_t count, float* out) {
  Vec largest = zero();
  for_each_vector({0, count},
                  [&](int64_t i, auto at) FERRULE_LAMBDA { largest = maximum(hn::Abs(at.load(x + i)), largest); });
  double squares = 0;
  for (int64_t i = 0; i < count && sum_of(largest) != 0; ++i) squares += static_cast<double>(x[i]) * x[i];
  const float step = std::isfinite(squares) ? static_cast<float>(std::sqrt(squares) / kRowLength) + kTiniest : NAN;
  round_run(x, count, out,
            [by = splat(squares == 0 ? 1 : step)](Vec v) FERRULE_LAMBDA { return v / by + splat(kRounder); });
  return squares == 0 ? 0 : step;
}

/// Rounds one run of up to `kLanes` rows, whose lengths are then found all at once.
void round_runs(const float* in, int64_t pitch, int64_t rows, int64_t count, float* out, int64_t out_pitch) {
  Vec squares[kLanes];
  for (int64_t r = 0; r < kLanes; r += 4) {
    const float* x[4];
    Vec sums[4];
    FERRULE_UNROLL
    for (int j = 0; j < 4; ++j) std::tie(x[j], sums[j]) = std::tuple(in + std::min(r + j, rows - 1) * pitch, zero());
    for_each_vector({0, r < rows ? count : 0}, [&](int64_t i, auto at) FERRULE_LAMBDA {
      FERRULE_UNROLL
      for (int j = 0; j < 4; ++j) {
        const Vec v = in_register(at.load(x[j] + i));
        sums[j] = hn::MulAdd(v, v, sums[j]);
      }
    });
    FERRULE_UNROLL
    for (int j = 0; j < 4; ++j) squares[r + j] = sums[j];
  }
  FERRULE_UNROLL
  for (int64_t left = kLanes / 2; left > 0; left /= 2) {
    FERRULE_UNROLL
    for (int64_t i = 0; i < left; ++i) squares[i] = add_pairs(squares[2 * i], squares[2 * i + 1]);
  }
  const Vec step = hn::Sqrt(squares[0]) * splat(1 / kRowLength);
  const auto is_ordinary = hn::And(hn::Gt(squares[0], splat(1e-28F)), hn::Lt(squares[0], splat(1e36F)));
  float steps[kLanes];
  float scales[kLanes];
  store(step, steps);
  store(hn::IfThenElseZero(is_ordinary, splat(1) / step), scales);
  for (int64_t r = 0; r < rows; ++r, in += pitch, out += out_pitch) {
    if (scales[r] == 0) [[unlikely]] {
      steps[r] = round_extreme_run(in, count, out);
    } else {
      round_run(in, count, out,
                [scale = splat(scales[r])](Vec v) FERRULE_LAMBDA { return hn::MulAdd(v, scale, splat(kRounder)); });
    }
    out[(count + 1) / 2] = steps[r];
  }
}

/// What to add to some numbers so that rounding them leaves their sum nearly as it was. Inputs are mostly of one sign,
/// so an error in the sum of a column's weights would push every row the same way, and no pooling would average it out.
template <class Numbers>
HWY_INLINE Vec find_tilt(int64_t count, const Numbers& at) {
  Vec tilt = zero();
  for (int round = 0; round < 2; ++round) {
    Vec lost = zero();
    for (int64_t k = 0; k < count; ++k) lost += at(k) - hn::Round(at(k) + tilt);
    tilt = clamp(tilt + lost / splat(static_cast<float>(count)), splat(-0.4F), splat(0.4F));
  }
  return tilt;
}

}  // namespace

void round_rows(const Source& in, int64_t rows, int64_t depth, float* out) {
  const int64_t pitch = rounded_length(depth);
  for (int64_t row = 0; row < rows; row += kLanes) {
    for (int64_t k = 0; k < depth; k += kRoundedRun) {
      round_runs(in.data + row * in.pitch + k, in.pitch, std::min(kLanes, rows - row), std::min(kRoundedRun, depth - k),
                 out + row * pitch + rounded_length(k), pitch);
    }
  }
}

void round_columns(const float* in, int64_t depth, int64_t width, bool keeps_sums, float* out) {
  for (int64_t first = 0; first < depth; first += kRoundedRun) {
    const int64_t count = std::min(kRoundedRun, depth - first);
    for (int64_t column = 0; column < width; column += kLanes) {
      const float* x = in + first * width + column;
      float* to = out + rounded_length(first) * width + column;
      Vec largest = zero();
      for (int64_t k = 0; k < count; ++k) largest = hn::Max(hn::Abs(load(x + k * width)), largest);
      // Over the largest, squares neither overflow nor vanish. What is not finite makes the step NaN here.
      const Vec shrink = splat(1) / hn::Max(largest, splat(std::numeric_limits<float>::min()));
      Vec squares = zero();
      for (int64_t k = 0; k < count; ++k) {
        const Vec v = load(x + k * width) * shrink;
        squares = hn::MulAdd(v, v, squares);
      }
      const Vec step = at_least(largest * splat(1 / kLargest), hn::Sqrt(squares) * splat(1 / kColumnLength) / shrink) +
                       splat(kTiniest);
      const Vec grow = splat(1) / (step * shrink);
      const auto steps = [&](int64_t k) FERRULE_LAMBDA { return load(x + k * width) * shrink * grow; };
      const Vec tilt = keeps_sums ? find_tilt(count, steps) : zero();
      const auto whole = [&](int64_t k) FERRULE_LAMBDA {
        return as_ints((k < count ? steps(k) + tilt : zero()) + splat(kRounder));
      };
      for (int64_t k = 0; k < count; k += 2, to += width) {
        store(hn::BitCast(kFloats, hn::Or(hn::And(whole(k), hn::Set(kInts, 0xFFFF)), hn::ShiftLeft<16>(whole(k + 1)))),
              to);
      }
      store(hn::IfThenZeroElse(hn::Eq(squares, zero()), step), to);
    }
  }
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, round_rows, (const Source& in, int64_t rows, int64_t depth, float* out), (in, rows, depth, out))
FERRULE_DISPATCH(void, round_columns, (const float* in, int64_t depth, int64_t width, bool keeps_sums, float* out),
                 (in, depth, width, keeps_sums, out))

}  // namespace ferrule::cpu::simd
#endif
